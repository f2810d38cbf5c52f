"""The embeddings that the bundled models take."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from .._base import Array, StrPath
from ..execution import Speech
from ..neural import (
    SAMPLE_RATE,
    Checkpoint,
    Embedder,
    Shortcuts,
    WhisperEmbedding,
    embed_speech,
    read_config,
    read_encoder_bias,
)
from ._weights import ENCODERS, count_features, load_model, read_arrays, read_scale

# The large encoder takes eight times as long, so it runs only below this probability.
SETTLED_PROBABILITY = 0.8


class PretrainedEmbedding(WhisperEmbedding):
    """A `WhisperEmbedding` that suits the bundled model of its checkpoint, if there is one.

    With the weights of Whisper base or small and no `layers`, it runs that model's layers and the
    decoder, with its `shortcuts_` and `scale_`. Otherwise it equals a `WhisperEmbedding`.

    Parameters
    ----------
    checkpoint, revision, layers
        As in `WhisperEmbedding`.
    large_checkpoint : str or path-like, optional
        Whisper large-v3-turbo, for the model "large". Its activations precede the others, and are
        0 for a clip that the model "small" identifies with a probability of 0.8 or more.
    analysis_rate, detect_speech, precision, device, sample_rate, memory, n_jobs, verbose
        As in `WhisperEmbedding`.

    Attributes
    ----------
    model_name_ : str or None
        The bundled model that takes these embeddings.
    shortcuts_ : dict
        That model's `decimated_layers`, which halve the frame rate, and `n_pruned_layers`, from
        which unused feed-forward units are removed. It is empty for the exact network.
    large_revision_ : str or None
        The revision of `large_checkpoint`.
    revision_, layers_, decoder_, analysis_rate_, scale_
        As in `WhisperEmbedding`.

    Examples
    --------
    >>> PretrainedEmbedding("openai/whisper-base").fit_without_clips().model_name_
    'base'
    """

    runtime_parameters = (*WhisperEmbedding.runtime_parameters, "large_checkpoint")
    decoder = False

    def __init__(
        self,
        checkpoint: StrPath = "openai/whisper-small",
        *,
        revision: str | None = None,
        layers: tuple[int, int] | None = None,
        large_checkpoint: StrPath | None = None,
        analysis_rate: int = SAMPLE_RATE,
        detect_speech: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        sample_rate: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.revision = revision
        self.layers = layers
        self.large_checkpoint = large_checkpoint
        self.analysis_rate = analysis_rate
        self.detect_speech = detect_speech
        self.precision = precision
        self.device = device
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_network(self, checkpoint: Checkpoint) -> None:
        super()._fit_network(checkpoint)
        name = _identify_encoder(checkpoint) if self.layers is None else None
        # Large's own decoder fails on unpadded speech, so it has no model without small.
        self.model_name_, self.large_revision_ = None if name == "large" else name, None
        self.shortcuts_: dict[str, Any] = {}
        if self.model_name_ is not None:
            self.shortcuts_ = ENCODERS[self.model_name_].shortcuts._asdict()
            self.layers_, self.decoder_ = ENCODERS[self.model_name_].layers, True
            n_features = count_features(self.model_name_)
            scale = read_scale(self.model_name_)
            self.scale_ = np.pad(scale, (0, n_features - len(scale)), constant_values=1)
        if self.large_checkpoint is not None:
            is_hub_name = self.large_checkpoint == ENCODERS["large"].checkpoint
            revision = ENCODERS["large"].revision if is_hub_name else None
            large = self._resolve_checkpoint(self.large_checkpoint, revision)
            if (name, _identify_encoder(large)) != ("small", "large"):
                raise ValueError(
                    f"The model 'large' needs the weights of {ENCODERS['large'].checkpoint} and "
                    f"{ENCODERS['small'].checkpoint}, without layers; got {large.name!r} and "
                    f"{checkpoint.name!r}."
                )
            self.model_name_, self.large_revision_ = "large", large.revision
            self.scale_ = np.concat([read_scale("large"), self.scale_])

    def _make_embedder(self, checkpoint: Checkpoint) -> Embedder:
        embed = partial(super()._make_embedder(checkpoint), shortcuts=Shortcuts(**self.shortcuts_))
        if self.large_revision_ is None:
            return embed
        large = self._resolve_checkpoint(self.large_checkpoint, self.large_revision_)  # type: ignore[arg-type]
        return partial(embed_in_cascade, embed, large)


def embed_in_cascade(embed_small: Embedder, large: Checkpoint, clips: Sequence[Speech]) -> Array:
    """Return the large encoder's activations, or 0 where small suffices, then small's embedding."""
    vectors = embed_small(clips)
    scaled, scale = vectors.copy(), read_scale("small")
    scaled[:, : len(scale)] /= scale
    log_likelihoods = load_model("small").compute_log_likelihoods(scaled)[:, :-1]
    rows = np.flatnonzero(softmax(log_likelihoods, axis=1).max(axis=1) < SETTLED_PROBABILITY)
    activations = np.zeros((len(clips), ENCODERS["large"].n_features), np.float32)
    if len(rows):
        unsettled = [clips[row] for row in rows.tolist()]
        activations[rows] = embed_speech(large, ENCODERS["large"].layers, False, unsettled)
    return np.hstack([activations, vectors])


def _identify_encoder(checkpoint: Checkpoint) -> str | None:
    """Return the name of the bundled model with this encoder's weights, wherever they are."""
    config = read_config(checkpoint)
    name = {item.n_units: name for name, item in ENCODERS.items()}.get(config["encoder_ffn_dim"])
    if name is None or config["encoder_layers"] < ENCODERS[name].layers[1]:
        return None
    expected = read_arrays(f"{name}-encoder", "encoder_bias")["encoder_bias"]
    # The tolerance allows for a copy in bfloat16.
    actual = read_encoder_bias(checkpoint, ENCODERS[name].layers[0])
    return name if np.allclose(actual, expected, 2**-8) else None
