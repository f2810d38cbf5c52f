"""Verifiers for 130 languages that need no training."""

from pathlib import Path
from typing import Any

from sklearn.base import clone

from .._base import StrPath, check_choice
from ..calibration import BackEnd
from ..pretrained import (
    ENCODERS,
    PretrainedClassifier,
    compute_population_priors,
    get_language_names,
)
from ..verification import LanguageVerifier
from ._make import make_verifier


def load_pretrained(
    name: str = "small",
    *,
    directory: StrPath | tuple[StrPath, StrPath] | None = None,
    unknown_label: Any = None,
    detect_speech: bool = True,
    device: str = "cpu",
    sample_rate: float | None = None,
    memory: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LanguageVerifier:
    """Return a fitted, calibrated verifier for 130 languages.

    The classifier is bundled. Whisper is downloaded from the Hugging Face Hub on first use, at a
    pinned revision. By default, languages with over 50 million speakers get a higher prior, as the
    model card states; `llr`, `verify`, `select_languages` and explicit `priors` do not use it.

    Parameters
    ----------
    name : {"base", "small", "large"}, default="small"
        The size of the encoder; see the model card. "large" also runs "small".
    directory : str or path-like, or a pair of them, optional
        A local copy of that checkpoint's config.json and weights, used in place of the Hub. For
        "large", a pair gives the copies of large and of small.
    unknown_label : label, optional
        The prediction for other languages, and for a clip without speech, which otherwise raises.
    detect_speech : bool, default=True
        If False, the whole clip is scored, as songs need.
    device : str, default="cpu"
        A torch device, such as "cuda".
    sample_rate, memory, n_jobs, verbose
        As in `make_verifier`.

    Returns
    -------
    verifier : LanguageVerifier
        Its `classes_` are the codes of `get_language_table`.

    See Also
    --------
    LanguageVerifier.select_languages : Keep a few languages, and reject the others.

    Examples
    --------
    >>> from fishervoice.datasets import load_recordings
    >>> load_pretrained("base").predict_proba(load_recordings().clips[:2]).shape
    (2, 130)
    """
    check_choice("name", name, ENCODERS)
    template = make_verifier(
        "whisper",
        unknown_label=unknown_label,
        sample_rate=sample_rate,
        memory=memory,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    template.estimator["classifier"].set_params(prior=name)
    template.estimator["embedding"].set_params(
        detect_speech=detect_speech, device=device, **_locate_checkpoints(name, directory)
    )
    pipeline = clone(template.estimator)
    embedding = pipeline["embedding"].fit_without_clips()
    if embedding.model_name_ != name:
        raise ValueError(
            f"The model {name!r} needs the weights of {ENCODERS[name].checkpoint}, and "
            f"{str(embedding.checkpoint)!r} has others."
        )
    classifier = PretrainedClassifier.from_bundled(name)
    return LanguageVerifier.from_fitted(
        template,
        {"estimator": pipeline.set_params(classifier=classifier)},
        classifier.classes_.copy(),
        BackEnd.from_calibrated("estimator", len(classifier.classes_)),
        priors=compute_population_priors(),
        language_names=get_language_names(),
    )


def _locate_checkpoints(name: str, directory: Any) -> dict[str, Any]:
    """Return the parameters of a `PretrainedEmbedding` that say where its weights are."""
    names = [name, "small"] if name == "large" else [name]
    paths = list(directory) if isinstance(directory, tuple | list) else [directory]
    if len(paths) > len(names):
        raise ValueError(f"The model {name!r} has {len(names)} checkpoint(s); got {directory=}.")
    for path in paths:
        if path is not None and not Path(path).expanduser().is_dir():
            raise NotADirectoryError(f"directory={str(path)!r} is not a directory.")
    local = {key: path for key, path in zip(names, paths, strict=False) if path is not None}
    sources = {key: local.get(key, ENCODERS[key].checkpoint) for key in names}
    return {
        "checkpoint": sources[names[-1]],
        "revision": None if names[-1] in local else ENCODERS[names[-1]].revision,
        "large_checkpoint": sources.get("large"),
    }
