"""Verifiers for 116 languages that need no training."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base import StrPath
from ..calibration import BackEnd, LogisticFusion, OpenSetCalibration
from ..classifiers import PretrainedWeights, read_pretrained
from ..verification import LanguageVerifier
from ._make import make_verifier


def load_pretrained(
    name: str = "small",
    *,
    directory: StrPath | None = None,
    unknown_label: Any = None,
    device: str = "cpu",
    sample_rate: float | None = None,
    memory: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LanguageVerifier:
    """Return a fitted, calibrated verifier for 116 languages.

    The classifier is bundled. Its Whisper encoder is downloaded from the Hugging Face Hub on first
    use, at a pinned revision.

    Parameters
    ----------
    name : {"base", "small", "large"}, default="small"
        The size of the encoder; see the model card.
    directory : str or path-like, optional
        A local copy of that encoder's config.json and weights, used in place of the Hub.
    unknown_label : label, optional
        The prediction for other languages, and for a clip without speech, which otherwise raises.
    device : str, default="cpu"
        A torch device, such as "cuda".
    sample_rate, memory, n_jobs, verbose
        As in `make_verifier`.

    Returns
    -------
    verifier : LanguageVerifier
        Its `classes_` are the keys of `get_language_names`.

    See Also
    --------
    LanguageVerifier.select_languages : Keep a few languages, and reject the others.

    Examples
    --------
    >>> from fishervoice.datasets import load_sample
    >>> verifier = load_pretrained("base")
    >>> verifier.predict_proba(load_sample().clips[:2]).shape
    (2, 116)
    """
    weights = read_pretrained(name)
    verifier = make_verifier(
        "whisper",
        unknown_label=unknown_label,
        sample_rate=sample_rate,
        memory=memory,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    if directory is not None and not Path(directory).expanduser().is_dir():
        raise NotADirectoryError(f"directory={str(directory)!r} is not a directory.")
    verifier.estimator["embedding"].set_params(
        checkpoint=weights.checkpoint.item() if directory is None else directory,
        revision=weights.revision.item() if directory is None else None,
        layers=tuple(weights.layers.tolist()),
        device=device,
    )
    pipeline = clone(verifier.estimator)
    embedding = pipeline["embedding"]._fit_without_clips()
    if not weights.matches_encoder(embedding):
        raise ValueError(
            f"The model {name!r} needs the weights of {weights.checkpoint}, and "
            f"{str(embedding.checkpoint)!r} has others."
        )
    pipeline.set_params(classifier=weights.build_classifier(embedding))
    return LanguageVerifier.from_fitted(
        verifier, {"estimator": pipeline}, weights.classes, _build_back_end(weights)
    )


def get_language_names() -> dict[str, str]:
    """Return the English name of each language of `load_pretrained`, by its code.

    Examples
    --------
    >>> get_language_names()["gl"]
    'Galician'
    """
    return dict(json.loads(Path(__file__).with_name("language_names.json").read_bytes()))


def _build_back_end(weights: PretrainedWeights) -> BackEnd:
    """Return a back end that scales all languages' cosines alike, by the duration of speech."""
    n_languages = len(weights.classes)
    columns = [np.arange(n_languages)]
    fusion, open_set = LogisticFusion(columns), OpenSetCalibration()
    fusion.scales_ = weights.calibration_scales[:, None]
    fusion.coef_ = np.zeros((1 + n_languages, n_languages))
    open_set.coef_ = weights.open_set_coef
    fusion.max_duration_ = open_set.max_duration_ = weights.max_duration.item()
    standardizations = {"estimator": (np.zeros(n_languages), 1.0)}
    return BackEnd.from_steps(standardizations, columns, [fusion, open_set])
