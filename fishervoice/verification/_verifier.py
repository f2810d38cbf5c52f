"""The estimator that joins subsystems, fusion, calibration and decisions."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from .._base import Array, check_integer, check_number
from ..audio import Clip, list_clips
from ..calibration import BackEnd
from ..execution import CachingStage, check_clips
from ..segmentation import LanguageStream, Segment, find_segments
from ._decisions import DecisionMixin
from ._extension import add_languages
from ._identification import tabulate_batches
from ._inference import compute_log_likelihoods, make_scorer
from ._selection import select_languages
from ._subsystems import (
    Subsystems,
    check_data,
    check_inputs,
    check_subsystems,
    get_sample_rate,
    get_subsystems,
    takes_clips,
)
from ._training import fit_verifier, make_back_end


class LanguageVerifier(DecisionMixin, CachingStage):
    """Fuse and calibrate pipelines, to give each language's likelihood ratio and probability.

    Fusion and calibration are learned from held-out scores, with no speaker on both sides, and
    depend on each clip's duration of speech. Unsupervised steps are fitted once, and shared by the
    subsystems that have them. Every language has the same weight, however many clips it has.

    Parameters
    ----------
    estimator : estimator or list of (str, estimator)
        One pipeline, or several named ones, with `decision_function` or `predict_proba`. Their
        parameters are ``estimator__ubm__M``, or ``name__ubm__M``. One wrapped in
        `sklearn.frozen.FrozenEstimator` is not trained again, and must not have been trained on
        the speakers given to `fit`.
    fusion : {"logistic", "anchor-svm"}, default="logistic"
        Weigh each input by logistic regression, or, as ATVS do, train one SVM a language on all
        the scores joined.
    calibration : {"joint", "per-language"}, default="joint"
        One regression for all languages and durations or, as ATVS do, one for each language at
        3, 10 and 30 s.
    tnorm : bool, default=False
        Apply `t_norm` to each subsystem's scores, and to the anchor SVMs'.
    inputs : list of (str or tuple of str), optional
        What is fused; by default each pipeline. A tuple of names is a group: its mean score is
        one input.
    stand_ins : sequence of str, default=()
        Pipelines that stand in for a partner's, and are left out if `fit` gets `extra_scores`.
    cv : int, default=3
        The number of folds that give held-out scores.
    min_clips : int, default=2
        A language with fewer clips gets no model in the subsystems; the back end learns it from
        the other languages' scores.
    unknown_label : label, optional
        Makes the set open: `predict` gives this label for other languages and for clips without
        speech. Training clips with this label are examples of other languages. With a
        `WhisperEmbedding` of a pretrained model's encoder, that model's languages are a cohort.
    unknown_prior : float, default=0.2
        The fraction of clips expected in other languages, if the set is open.
    memory : str, path-like or Cache, optional
        The cache for scoring and, in `fit`, for the stages that have no `memory` of their own.
    n_jobs : int, optional
        The number of workers that score clips and train folds. In `fit`, stages use their own.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the excerpts.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_languages,)
        The sorted languages, without `unknown_label`.
    estimators_ : dict of str to estimator
        The fitted subsystems, by name or, with conditions, as ``"name/condition"``; the
        cohort is ``"/cohort"``.
    back_end_ : BackEnd
        The fitted fusion and calibration.
    partner_back_end_ : BackEnd or None
        The same for use with `extra_scores`, if `fit` had any.
    partner_columns_ : dict of str to list of int
        For each matrix of `extra_scores`, its columns' indices in `classes_`, or -1.
    partner_headers_ : dict of str to list of str
        The column names of those that were tables.

    Examples
    --------
    >>> from fishervoice import make_pipeline
    >>> from fishervoice.datasets import load_sample
    >>> clips, languages, speakers = load_sample()
    >>> train = speakers < "voice08"
    >>> verifier = LanguageVerifier(make_pipeline(M=16))
    >>> verifier = verifier.fit(clips[train], languages[train], groups=speakers[train])
    >>> verifier.llr(clips[~train][:3]).shape
    (3, 4)
    """

    estimators_: Subsystems
    partner_back_end_: BackEnd | None
    partner_columns_: dict[str, list[int]]
    partner_headers_: dict[str, list[str]]
    __metadata_request__fit: ClassVar = {"groups": True, "conditions": True, "extra_scores": True}

    def __init__(
        self,
        estimator: Any,
        *,
        fusion: str = "logistic",
        calibration: str = "joint",
        tnorm: bool = False,
        inputs: Sequence[str | Sequence[str]] | None = None,
        stand_ins: Sequence[str] = (),
        cv: int = 3,
        min_clips: int = 2,
        unknown_label: Any = None,
        unknown_prior: float = 0.2,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.fusion = fusion
        self.calibration = calibration
        self.tnorm = tnorm
        self.inputs = inputs
        self.stand_ins = stand_ins
        self.cv = cv
        self.min_clips = min_clips
        self.unknown_label = unknown_label
        self.unknown_prior = unknown_prior
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters and, if `deep`, the named pipelines with theirs."""
        params: dict[str, Any] = super().get_params(deep)
        for name, model in get_subsystems(self.estimator).items() if deep else ():
            if name not in params and hasattr(model, "get_params"):
                params[name] = model
                params |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace named pipelines, or set theirs as ``name__parameter``."""
        self.estimator = params.pop("estimator", self.estimator)
        subsystems = get_subsystems(self.estimator)
        if subsystems.keys() & params.keys():
            self.estimator = [(name, params.pop(name, old)) for name, old in subsystems.items()]
        super().set_params(**params)
        return self

    def fit(
        self, X: Any, y: Any, groups: Any = None, conditions: Any = None, extra_scores: Any = None
    ) -> Self:
        """Train the subsystems, then fusion and calibration.

        Parameters
        ----------
        X : sequence of clips
            The training clips. Pipelines that take anything else work too, without durations.
        y : array-like of shape (n_clips,)
            Their languages.
        groups : array-like of shape (n_clips,), optional
            Their speakers; by default each `Clip`'s. Clips without one are grouped by voice.
        conditions : array-like of shape (n_clips,), optional
            Such as "telephone" and "broadcast". Each with two or more languages gets its own
            subsystems, and all of those score every clip.
        extra_scores : array-like of shape (n_clips, n_scores), or a list or dict of them, optional
            Held-out scores from partners' systems, higher for likelier. Columns that a DataFrame
            names are matched to the languages; with a column a language, the order is sorted.

        Returns
        -------
        self : LanguageVerifier
            The fitted verifier.
        """
        fit_verifier(self, X, y, groups, conditions, extra_scores)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the subsystems take, if they take vectors."""
        check_is_fitted(self)
        return int(next(iter(self.estimators_.values())).n_features_in_)

    def select_languages(self, languages: Any, *, unknown_label: Any = None) -> Self:
        """Return a verifier for some of the languages, in which the others model unknown ones.

        Parameters
        ----------
        languages : sequence of labels
            Members of `classes_`: two or more, or one with an `unknown_label`.
        unknown_label : label, optional
            The prediction for every other language, and for a clip without speech. By default
            the new verifier's set is closed.

        Returns
        -------
        verifier : LanguageVerifier
            A fitted verifier that shares this one's subsystems. This one is unchanged.
        """
        return select_languages(self, languages, unknown_label)

    def add_languages(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Return a verifier for the old languages and new ones, from the new clips alone.

        The verifier must have one subsystem, which ends in a `CosineClassifier`, as the "whisper"
        recipe and the pretrained models do.

        Parameters
        ----------
        X : sequence of clips
            Clips of the new languages: at least `min_clips` of each.
        y : array-like of shape (n_clips,)
            Their languages, none of which the verifier was trained on.
        groups : array-like of shape (n_clips,), optional
            Their speakers, as in `fit`.

        Returns
        -------
        verifier : LanguageVerifier
            A fitted, calibrated verifier. This one is unchanged.
        """
        return add_languages(self, X, y, groups)

    def identify_clips(
        self,
        clips: Any,
        *,
        max_speech_duration: float | None = 30,
        priors: Any = None,
        candidates: Any = None,
    ) -> dict[str, Array]:
        """Identify every clip of an archive; an unusable clip gets a message and raises nothing.

        Parameters
        ----------
        clips : sequence of clips
            Any number of clips. Each is decoded once, with the verifier's `n_jobs` and `verbose`.
        max_speech_duration : float or None, default=30
            A clip with more seconds of speech is scored on evenly spaced windows of this total
            duration. None scores all its speech.
        priors, candidates
            As for `llr`.

        Returns
        -------
        table : dict of str to ndarray of shape (n_clips,)
            The `clip` as given, its `language`, that label's `probability`, the clip's whole
            `speech_duration` in seconds, and `error`: None, or why the clip is unusable. Such a
            clip has the language None, except that one without speech has the `unknown_label`.
        """
        if max_speech_duration is not None:
            check_number("max_speech_duration", max_speech_duration, 1, include_low=True)
        rule, scorer = self._make_rule(priors, candidates), make_scorer(self, "Identifying")
        items = list_clips(clips)
        batches = scorer.score_batches(
            check_clips(items, get_sample_rate(self.estimators_), on_error="return"),
            on_error="return",
            max_speech_duration=max_speech_duration,
        )
        return tabulate_batches(items, batches, self.back_end_, rule, max_speech_duration)

    def segment(
        self, clip: Any, *, turn_seconds: float = 30, priors: Any = None, candidates: Any = None
    ) -> list[Segment]:
        """Find where in a recording each language is spoken.

        Parameters
        ----------
        clip : clip
            One recording, of any length.
        turn_seconds : float, default=30
            How long a language usually lasts. More gives fewer changes.
        priors, candidates
            As for `llr`.

        Returns
        -------
        segments : list of Segment
            In order of time. Pauses over a second, noise and music belong to none.
        """
        check_number("turn_seconds", turn_seconds)
        rule, scorer = self._make_rule(priors, candidates), make_scorer(self)
        if isinstance(clip, list) and clip and isinstance(clip[0], str | PathLike | tuple | Clip):
            raise ValueError("segment takes one recording, not a list of them.")
        resolved = check_data(self.estimators_, [clip]).variants[0].clip
        rate = scorer.get_sample_rate()
        return find_segments(resolved, rate, scorer.score_clips, self.back_end_, rule, turn_seconds)

    def stream(
        self,
        sample_rate: float | None = None,
        *,
        encoding: str | None = None,
        priors: Any = None,
        candidates: Any = None,
    ) -> LanguageStream:
        """Start scoring audio that arrives in chunks.

        Parameters
        ----------
        sample_rate : float, optional
            The rate of the chunks: by default 8000 with an `encoding`, and otherwise the
            pipelines' own `sample_rate`, if they have one.
        encoding : {"mulaw", "alaw"}, optional
            The chunks are bytes of a telephone line (G.711), not arrays.
        priors, candidates
            As for `llr`.

        Returns
        -------
        stream : LanguageStream
            Its `push` takes the chunks; `llr`, `predict_proba` and `predict` give the result.
        """
        rule = self._make_rule(priors, candidates)
        # Live audio never recurs, so caching it would only fill the disk.
        scorer = make_scorer(self)._replace(cache=None)
        if sample_rate is None and encoding is None:
            sample_rate = get_sample_rate(self.estimators_)
        return LanguageStream(scorer.score_clips, self.back_end_, rule, sample_rate, encoding)

    def _check_parameters(self) -> None:
        subsystems = check_subsystems(self.estimator, self.get_params(deep=False))
        check_inputs(self.inputs, subsystems)
        if isinstance(self.stand_ins, str) or not set(self.stand_ins) < set(subsystems):
            raise ValueError(
                f"stand_ins must list some, not all, of {list(subsystems)}; got {self.stand_ins!r}."
            )
        make_back_end(self, [], {}, 0)._check_parameters()
        check_integer("cv", self.cv, 2, 100)
        check_integer("min_clips", self.min_clips, 2)
        check_number("unknown_prior", self.unknown_prior, 0, 1 - 1e-12)

    def _compute_log_likelihoods(self, X: Any, extra_scores: Any) -> Array:
        return compute_log_likelihoods(self, X, extra_scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if takes_clips(get_subsystems(self.estimator)):
            tags.input_tags.two_d_array = False
            tags.input_tags.string = True
        return tags
