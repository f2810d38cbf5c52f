"""Estimators from the name of a recipe and a few options."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._base import check_choice
from ..pipeline import SpeechPipeline
from ..verification import LanguageVerifier, get_subsystems
from ._fusions import build_atvs_fusion
from ._pipelines import PIPELINE_BUILDERS

_ATVS_SYSTEMS = "atvs1", "atvs2", "atvs3", "atvs4"
_EXECUTION_DEFAULTS = {
    "sample_rate": None,
    "memory": None,
    "n_jobs": None,
    "random_state": 0,
    "verbose": False,
}


def _set_options(pipelines: Iterable[SpeechPipeline], system: Any, **options: Any) -> None:
    """Set each option on the stages that have it."""
    stages = [stage for pipeline in pipelines for _, stage in pipeline.steps]
    for name, value in options.items():
        # A default value must not override a setting of the user's own tokenizers.
        if value == _EXECUTION_DEFAULTS.get(name):
            continue
        matching_stages = [stage for stage in stages if name in stage.get_params(deep=False)]
        if not matching_stages and name not in _EXECUTION_DEFAULTS:
            raise ValueError(f"The recipe {system!r} has no option {name}.")
        for stage in matching_stages:
            stage.set_params(**{name: value})


def make_pipeline(
    system: str = "fishervoice",
    *,
    published: str | bool | None = None,
    M: int | None = None,
    e1: float | None = None,
    e2: float | None = None,
    R: int | None = None,
    sample_rate: float | None = None,
    memory: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> SpeechPipeline:
    """Build a language identifier, ready to `fit` on clips and their languages.

    Parameters
    ----------
    system : str, default="fishervoice"
        ``"fishervoice"``, ``"nmfvoice"``, ``"dot-scoring"``, ``"supervector-svm"``, ``"ivector"``,
        ``"phone-svm"``, ``"whisper"`` or ``"w2v-bert"``.
    published : {"clean", "noisy", True}, optional
        Use a paper's settings in place of those that measure best: UVigo's for clean or noisy
        speech, or ATVS's. An option given beside it overrides that one setting.
    M : int, optional
        The number of Gaussians in the UBM.
    e1, e2 : float, optional
        The fractions of PCA and LDA energy that ``"fishervoice"`` keeps, in (0, 1].
    R : int, optional
        The number of basis vectors in ``"nmfvoice"``.
    sample_rate : float, optional
        The rate of clips given as bare arrays.
    memory : str, path-like or Cache, optional
        A directory in which to cache the costly stages, for searches and cross-validation.
    n_jobs : int, optional
        The number of parallel workers; -1 uses all cores.
    random_state : int, RandomState or None, default=0
        Seeds the stages that sample.
    verbose : bool, default=False
        Show progress bars.

    Returns
    -------
    pipeline : SpeechPipeline
        An unfitted scikit-learn Pipeline.

    Examples
    --------
    >>> list(make_pipeline(M=32).named_steps)
    ['mfcc', 'ubm', 'subspace', 'classifier']
    """
    if not isinstance(system, str):
        raise ValueError(
            "make_pipeline takes the name of a recipe. To chain your own stages, use "
            'SpeechPipeline([("mfcc", MFCCFeaturizer()), ...]).'
        )
    if system in _ATVS_SYSTEMS:
        raise ValueError(f"system={system!r} includes a back end: use make_verifier({system!r}).")
    check_choice("system", system, PIPELINE_BUILDERS)
    published = published or None
    check_choice("published", published, PIPELINE_BUILDERS[system])
    pipeline = PIPELINE_BUILDERS[system][published]()
    execution = {
        "memory": memory,
        "n_jobs": n_jobs,
        "random_state": random_state,
        "verbose": verbose,
    }
    _set_options([pipeline], system, M=M, e1=e1, e2=e2, R=R, sample_rate=sample_rate, **execution)
    return pipeline


def make_verifier(
    system: str | Sequence[str] = "fishervoice",
    *,
    published: str | bool | None = None,
    tokenizers: Sequence[Any] | None = None,
    unknown_label: Any = None,
    M: int | None = None,
    e1: float | None = None,
    e2: float | None = None,
    R: int | None = None,
    sample_rate: float | None = None,
    memory: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> LanguageVerifier:
    """Build a verifier: one or more subsystems, with fusion and calibration.

    Parameters
    ----------
    system : str or list of str, default="fishervoice"
        A recipe of `make_pipeline`, a list of them to fuse, or one of ATVS's four: ``"atvs3"``
        (dot scoring), ``"atvs4"`` (phonotactic), ``"atvs2"`` (both, and the supervector SVM) or
        ``"atvs1"`` (its phone SVMs only in groups, and a partner's six systems, which are built
        here unless `fit` gets `extra_scores`).
    published : {"clean", "noisy", True}, optional
        As for `make_pipeline`. True also gives ATVS's back end.
    tokenizers : list of estimators, optional
        The recognisers of ``"atvs1"``, ``"atvs2"`` and ``"atvs4"``. By default, several that
        discover their own units. Wrap a trained one in ``FrozenEstimator``.
    unknown_label : label, optional
        The prediction for out-of-set languages and non-speech; see `LanguageVerifier`.
    M, e1, e2, R, sample_rate, memory, n_jobs, random_state, verbose
        As for `make_pipeline`; each is set on every stage that has it.

    Returns
    -------
    verifier : LanguageVerifier
        An unfitted verifier.

    Examples
    --------
    >>> verifier = make_verifier(["fishervoice", "ivector"], M=32)
    >>> verifier.get_params()["ivector__ubm__M"]
    32
    """
    names = [system] if isinstance(system, str) else system
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise ValueError(
            "make_verifier takes the names of recipes. For your own pipeline, use "
            "LanguageVerifier(pipeline)."
        )
    if system in ("atvs1", "atvs2", "atvs4"):
        check_choice("published", published or None, (None, True))
        verifier = build_atvs_fusion(str(system), published or None, tokenizers)
    elif tokenizers is not None:
        raise ValueError(f"The recipe {system!r} has no option tokenizers.")
    elif isinstance(system, str):
        check_choice("system", system, [*PIPELINE_BUILDERS, *_ATVS_SYSTEMS])
        name = "dot-scoring" if system == "atvs3" else system
        verifier = LanguageVerifier(make_pipeline(name, published=published))
    else:
        verifier = LanguageVerifier(
            [(name, make_pipeline(name, published=published)) for name in system]
        )
    if published is True:
        verifier.set_params(fusion="anchor-svm", calibration="per-language", tnorm=True)
    pipelines = get_subsystems(verifier.estimator).values()
    execution = {
        "memory": memory,
        "n_jobs": n_jobs,
        "random_state": random_state,
        "verbose": verbose,
    }
    _set_options(pipelines, system, M=M, e1=e1, e2=e2, R=R, sample_rate=sample_rate, **execution)
    return verifier.set_params(unknown_label=unknown_label, **execution)
