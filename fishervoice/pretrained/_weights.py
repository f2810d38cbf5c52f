"""The bundled models' files, which the scripts in examples/reproduce write.

NAME-encoder.npz holds a classifier of one encoder's activations. NAME.npz holds the rest of a
model: a later update of that classifier, the anchor model, and the weights of the fusion.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._base import Array
from ..calibration import OpenSetCalibration
from ..classifiers import CosineClassifier
from ..neural import EXACT, Shortcuts
from ._languages import get_language_table
from ._model import LanguageModel

COMPRESSION_EXPONENT = 0.5
QUANTIZATION_STEP = np.float32(0.01)  # in units of a feature's noise std
WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
ANCHOR_KEYS = "classes", "center", "means", "mean_errors", "components", "noise_variance"
_N_TOKENS = 99
N_TRAILING_FEATURES = 2  # after the language logits: the logit of no speech, and the duration


class Encoder(NamedTuple):
    """A Whisper checkpoint with `n_units` in each feed-forward layer, and how a model runs it."""

    checkpoint: str
    revision: str
    layers: tuple[int, int]
    n_units: int
    shortcuts: Shortcuts = EXACT

    @property
    def n_features(self) -> int:
        """The number of activations in an embedding."""
        return (self.layers[1] - self.layers[0] + 1) * self.n_units


ENCODERS = {
    "base": Encoder(
        "openai/whisper-base",
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        (3, 5),
        2048,
        Shortcuts(decimated_layers=(4,)),
    ),
    "small": Encoder(
        "openai/whisper-small",
        "973afd24965f72e36ca33b3055d56a652f456b4d",
        (6, 9),
        3072,
        Shortcuts(decimated_layers=(7,), n_pruned_layers=5),
    ),
    "large": Encoder(
        "openai/whisper-large-v3-turbo", "41f01f3fe87f28c78e2fbf8b568835947dd65ed9", (21, 24), 5120
    ),
}


def count_features(name: str) -> int:
    """Return the length of the embeddings that the model `name` takes."""
    if name == "large":
        return ENCODERS[name].n_features + count_features("small")
    return ENCODERS[name].n_features + _N_TOKENS + N_TRAILING_FEATURES


def read_arrays(stem: str, *keys: str) -> dict[str, Array]:
    """Return the arrays called `keys`, or all, of a bundled file."""
    with np.load(WEIGHTS_DIRECTORY / f"{stem}.npz") as arrays:
        return {key: arrays[key] for key in keys or arrays}


@cache
def read_scale(name: str) -> Array:
    """Return the divisor of each activation that gives it a noise variance of 1, if compressed."""
    scale: Array = read_arrays(f"{name}-encoder", "noise_std")["noise_std"]
    return scale ** (1 / COMPRESSION_EXPONENT)


def build_encoder_classifier(
    arrays: Mapping[str, Array], update: Mapping[str, Array] | None = None
) -> CosineClassifier:
    """Return the classifier in NAME-encoder.npz, with any `update` from NAME.npz."""
    codes = get_language_table()["code"]
    classes = np.searchsorted(codes, arrays["classes"])
    means = np.zeros((len(codes), len(arrays["center"])), np.int16)
    means[classes] = arrays["means"]
    errors = np.full(len(classes), arrays["mean_error"])
    if update is not None:
        classes, errors = update["encoder_classes"], update["encoder_mean_errors"]
        means[classes] += update["encoder_mean_changes"]
    return CosineClassifier.from_arrays(
        classes,
        arrays["center"] / arrays["noise_std"],
        means[classes] * QUANTIZATION_STEP,
        errors,
        arrays["components"] * QUANTIZATION_STEP,
        np.ones_like(arrays["noise_std"]),
        power=COMPRESSION_EXPONENT,
    )


def build_model(name: str, arrays: Mapping[str, Array]) -> LanguageModel:
    """Return the model "base" or "small" from the `arrays` of its NAME.npz."""
    classifiers = [
        build_encoder_classifier(read_arrays(f"{name}-encoder"), arrays),
        CosineClassifier.from_arrays(*(arrays[f"anchor_{key}"] for key in ANCHOR_KEYS)),
    ]
    logits_start = -N_TRAILING_FEATURES - classifiers[1].n_features_in_
    return LanguageModel(
        get_language_table()["code"],
        classifiers,
        np.array(
            [
                [logits_start - ENCODERS[name].n_features, logits_start],
                [logits_start, -N_TRAILING_FEATURES],
            ]
        ),
        tokens=arrays["tokens"],
        token_offsets=arrays["token_offsets"],
        knots=arrays["knots"],
        weights=arrays["weights"],
        large_weights=np.empty(0),
        open_set=OpenSetCalibration.from_arrays(arrays["open_set_coef"], arrays["knots"][-1]),
    )


def append_large_encoder(small: LanguageModel, weights: Array) -> LanguageModel:
    """Return the model "large", whose encoder's activations precede the columns of `small`."""
    classifier, end = build_encoder_classifier(read_arrays("large-encoder")), small.spans.min()
    return small._replace(
        classifiers=[*small.classifiers, classifier],
        spans=np.vstack([small.spans, [end - classifier.n_features_in_, end]]),
        large_weights=weights,
    )


@cache
def load_model(name: str) -> LanguageModel:
    """Return a bundled model. Callers share it, and must not modify it."""
    if name == "large":
        return append_large_encoder(load_model("small"), read_arrays(name)["weights"])
    return build_model(name, read_arrays(name))
