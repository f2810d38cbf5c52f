"""The estimator that joins subsystems, fusion, calibration and decisions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._base import Array, check_integer, check_number, resolve_labels
from ..audio import Clip
from ..calibration import BackEnd, DecisionRule, make_no_speech_log_likelihoods
from ..classifiers import is_calibrated
from ..execution import Buffer, CachingStage, ClipList
from ..pipeline import check_parameters, flatten_steps
from ..segmentation import LanguageStream, Segment, find_segments
from ._development import Annotations, build_development_set, check_annotations
from ._extension import check_extensible, check_new_labels, extend_languages, extend_priors
from ._identification import ClipIdentifier
from ._input_validation import (
    append_unknown_label,
    check_extra_scores,
    check_priors,
    check_unknown_label,
    find_columns,
    match_extra_scores,
)
from ._recordings import split_recordings
from ._scoring import ClipScorer, score_data
from ._subsystems import (
    Subsystems,
    check_data,
    check_inputs,
    check_subsystems,
    copy_estimators,
    expand_inputs,
    find_score_columns,
    get_sample_rate,
    get_subsystems,
    set_runtime_parameters,
    takes_clips,
)
from ._training import fit_subsystems


class LanguageVerifier(ClassifierMixin, CachingStage):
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
        The clips of a language with fewer are cut into windows of speech. If it still has fewer,
        only a pretrained prior learns it; otherwise the back end does, from the others' scores.
    unknown_label : label, optional
        Makes the set open: `predict` gives this label for other languages and for clips without
        speech. Training clips with this label are examples of other languages.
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
        The fitted subsystems, by name or, with conditions, as ``"name/condition"``.
    priors_ : ndarray of shape (n_languages,) or None
        The default `priors` of decisions and probabilities, but not of LLRs; None for equal ones.
        Only `load_pretrained` sets them.
    language_names_ : dict of str to str or None
        The English names that error messages suggest, for a pretrained model.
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

    classes_: Array
    estimators_: Subsystems
    priors_: Array | None
    language_names_: Mapping[str, str] | None
    back_end_: BackEnd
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

    @classmethod
    def from_fitted(
        cls,
        template: LanguageVerifier,
        estimators: Subsystems,
        classes: Array,
        back_end: BackEnd,
        *,
        priors: Array | None = None,
        language_names: Mapping[str, str] | None = None,
    ) -> Self:
        """Build a fitted verifier from parts that were trained elsewhere.

        Parameters
        ----------
        template : LanguageVerifier
            Supplies the parameters. It need not be fitted.
        estimators : dict of str to estimator
            The fitted subsystems, by their names in `template`.
        classes : ndarray of shape (n_languages,)
            The sorted languages.
        back_end : BackEnd
            Fitted to map the subsystems' scores to those languages.
        priors, language_names : optional
            The attributes `priors_` and `language_names_`.

        Returns
        -------
        verifier : LanguageVerifier
            The fitted verifier.
        """
        check_unknown_label(template.unknown_label, classes)
        verifier = cls(**copy_estimators(template.get_params(deep=False), {}))
        verifier.classes_, verifier.estimators_, verifier.back_end_ = classes, estimators, back_end
        verifier.priors_, verifier.language_names_ = priors, language_names
        verifier.partner_back_end_ = None
        verifier.partner_columns_, verifier.partner_headers_ = {}, {}
        verifier._open_cache()
        return verifier

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters and, if `deep`, the named pipelines with theirs."""
        params: dict[str, Any] = super().get_params(deep)
        for name, model in get_subsystems(self.estimator).items() if deep else ():
            if name not in params and hasattr(model, "get_params"):
                params[name] = model
                params |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace named pipelines, or set theirs as ``name__parameter``.

        A stage's `runtime_parameters`, such as `n_jobs`, also apply to the fitted `estimators_`.
        """
        if hasattr(self, "classes_"):
            check_unknown_label(params.get("unknown_label"), self.classes_)
        self.estimator = params.pop("estimator", self.estimator)
        subsystems = get_subsystems(self.estimator)
        if subsystems.keys() & params.keys():
            self.estimator = [(name, params.pop(name, old)) for name, old in subsystems.items()]
        super().set_params(**params)
        set_runtime_parameters(getattr(self, "estimators_", {}), params)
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
        data, annotations, _ = self._fit(X, y, groups, conditions, extra_scores)
        self._learn_scarce_languages(data, annotations.languages)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the subsystems take, if they take vectors."""
        check_is_fitted(self)
        return int(next(iter(self.estimators_.values())).n_features_in_)

    def llr(
        self, X: Any, *, priors: Any = None, candidates: Any = None, extra_scores: Any = None
    ) -> Array:
        """Return each language's log-likelihood ratio against the alternatives to it.

        Above 0, the language is likelier than not at even odds.

        Parameters
        ----------
        X : sequence of clips
            The clips, in the form given to `fit`.
        priors : mapping or array-like of shape (n_languages,), optional
            How common each language is, in any unit; equal by default. They weigh the alternatives.
        candidates : sequence of labels, optional
            The only languages that can occur; the others get a prior of 0.
        extra_scores : array-like, or list or dict of them, optional
            The partners' scores for these clips, if `fit` had any.

        Returns
        -------
        llr : ndarray of shape (n_clips, n_languages)
            In natural logarithms. Columns follow `classes_`.
        """
        rule = self._make_rule(priors, candidates)
        return rule.compute_llr(self._compute_log_likelihoods(X, extra_scores))

    def verify(
        self,
        X: Any,
        language: Any,
        *,
        target_prior: float = 0.5,
        miss_cost: float = 1,
        false_alarm_cost: float = 1,
        priors: Any = None,
        candidates: Any = None,
        extra_scores: Any = None,
    ) -> Array:
        """Decide whether each clip is in `language`, at the threshold of least expected cost.

        Parameters
        ----------
        X : sequence of clips
            The clips, in the form given to `fit`.
        language : label or array-like of shape (n_clips,)
            The language claimed for all clips, or for each.
        target_prior : float, default=0.5
            The fraction of claims that are true.
        miss_cost, false_alarm_cost : float, default=1
            The cost of rejecting a true claim, and of accepting a false one.
        priors, candidates, extra_scores
            As for `llr`.

        Returns
        -------
        accepted : bool ndarray of shape (n_clips,)
            Whether the LLR exceeds ``log(false_alarm_cost·(1 - prior) / (miss_cost·prior))``.
        """
        check_number("target_prior", target_prior, 0, 1 - 1e-12)
        check_number("miss_cost", miss_cost)
        check_number("false_alarm_cost", false_alarm_cost)
        rule = self._make_rule(priors, candidates)
        columns = self._find_columns("language", language)
        llr = rule.compute_llr(self._compute_log_likelihoods(X, extra_scores))
        if np.ndim(language) and len(columns) != len(llr):
            raise ValueError(f"There are {len(llr)} clips, but {len(columns)} claimed languages.")
        threshold = np.log(false_alarm_cost * (1 - target_prior) / (miss_cost * target_prior))
        is_possible = rule.priors[columns] > 0
        accepted: Array = (llr[np.arange(len(llr)), columns] > threshold) & is_possible
        return accepted

    def pair_llr(self, X: Any, first: Any, second: Any, *, extra_scores: Any = None) -> Array:
        """Return the log-likelihood ratio of one language against another.

        Parameters
        ----------
        X : sequence of clips
            The clips, in the form given to `fit`.
        first, second : label
            Two members of `classes_`.
        extra_scores
            As for `llr`.

        Returns
        -------
        llr : ndarray of shape (n_clips,)
            Above 0 for `first`, and below it for `second`.
        """
        check_is_fitted(self)
        columns = self._find_columns("first and second", [first, second])
        if columns[0] == columns[1] and first != second:
            raise ValueError(
                f"first={first!r} and second={second!r} are both the verifier's language "
                f"{self.classes_.item(columns[0])!r}."
            )
        scores = self._compute_log_likelihoods(X, extra_scores)[:, :-1]
        ratios: Array = scores[:, columns[0]] - scores[:, columns[1]]
        return ratios

    def decision_function(self, X: Any, *, extra_scores: Any = None) -> Array:
        """Return calibrated log-likelihoods, up to a constant for each clip.

        Parameters
        ----------
        X, extra_scores
            As for `llr`.

        Returns
        -------
        scores : ndarray of shape (n_clips, n_languages), or (n_clips,) for two languages
            Columns follow `classes_`. With two, the second's score less the first's.
        """
        scores = self._compute_log_likelihoods(X, extra_scores)[:, :-1]
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(
        self, X: Any, *, priors: Any = None, candidates: Any = None, extra_scores: Any = None
    ) -> Array:
        """Return each language's probability.

        Parameters
        ----------
        X, priors, candidates, extra_scores
            As for `llr`.

        Returns
        -------
        probabilities : ndarray of shape (n_clips, n_languages)
            Columns follow `classes_`. With an `unknown_label`, one minus a row's sum is the
            probability of that label.
        """
        rule = self._make_rule(priors, candidates)
        return rule.compute_posteriors(self._compute_log_likelihoods(X, extra_scores))[:, :-1]

    def predict(
        self, X: Any, *, priors: Any = None, candidates: Any = None, extra_scores: Any = None
    ) -> Array:
        """Return the likeliest language of each clip.

        Parameters
        ----------
        X, priors, candidates, extra_scores
            As for `llr`.

        Returns
        -------
        languages : ndarray of shape (n_clips,)
            Members of `classes_`, or `unknown_label` if it is set and is likelier than any of them
            or the clip has no speech.
        """
        rule = self._make_rule(priors, candidates)
        return rule.predict_labels(self._compute_log_likelihoods(X, extra_scores))[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of clips whose language `predict` gives correctly.

        Parameters
        ----------
        X : sequence of clips
            The clips, in the form given to `fit`.
        y : array-like of shape (n_clips,)
            Their languages. As in `verify`, a tag such as "de-AT" matches the label "de".
        sample_weight : array-like of shape (n_clips,), optional
            Each clip's weight.

        Returns
        -------
        accuracy : float
            From 0 to 1.
        """
        check_is_fitted(self)
        labels = resolve_labels(column_or_1d(y).tolist(), self.classes_)
        return float(super().score(X, labels, sample_weight))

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
            A fitted verifier that shares this one's arrays, but none of its parameters.
        """
        check_is_fitted(self)
        classes = self.classes_[np.unique(self._find_columns("languages", languages))]
        if len(classes) + (unknown_label is not None) < 2:
            raise ValueError(
                "select_languages needs two languages, or one and an unknown_label; "
                f"got languages={languages!r}."
            )
        check_unknown_label(unknown_label, classes)
        result: Self = copy_estimators(self, {})
        result.classes_, result.unknown_label, result.priors_ = classes, unknown_label, None
        selection = self.classes_, classes, self.unknown_prior
        result.back_end_ = result.back_end_.select_languages(*selection)
        if result.partner_back_end_ is not None:
            result.partner_back_end_ = result.partner_back_end_.select_languages(*selection)
        return result

    def add_languages(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Return a verifier that has also learned from these clips, without the old ones.

        The verifier must have one subsystem, which ends in a `CosineClassifier`, as the "whisper"
        recipe and the pretrained models do.

        Parameters
        ----------
        X : sequence of clips
            One or more clips of each language. Long recordings are cut as in `fit`.
        y : array-like of shape (n_clips,)
            Their languages. One that the verifier has is adapted, and any other is added.
        groups : array-like of shape (n_clips,), optional
            Their speakers. No clip is held out, so the result does not depend on them.

        Returns
        -------
        verifier : LanguageVerifier
            A fitted, calibrated verifier. This one is unchanged.
        """
        check_is_fitted(self)
        check_extensible(self.estimators_, self.back_end_, has_partners=bool(self.partner_columns_))
        data, old_classes = check_data(self.estimators_, X), self._get_training_classes()
        if self.language_names_ is not None:  # a user's own "pt" need not include "pt-BR"
            y = resolve_labels(np.asarray(y, object).ravel(), old_classes)
        labels = check_new_labels(data, y, old_classes, self.unknown_label)
        check_consistent_length(labels, groups)
        result: Self = copy_estimators(self, {})
        result.classes_, result.estimators_, result.back_end_ = extend_languages(
            result.estimators_,
            result.back_end_,
            old_classes,
            data,
            labels,
            min_clips=self.min_clips,
            scorer=self._make_scorer("Embedding") if isinstance(data, ClipList) else None,
        )
        result.priors_ = extend_priors(self.priors_, old_classes, result.classes_, labels)
        if not self.back_end_.get_selections():
            return result
        selected_classes = np.union1d(self.classes_, labels)
        return result.select_languages(selected_classes, unknown_label=self.unknown_label)

    def identify_clips(
        self,
        clips: Any,
        *,
        top_k: int = 1,
        claimed: Any = None,
        split_channels: bool = False,
        max_speech_duration: float | None = 30,
        priors: Any = None,
        candidates: Any = None,
    ) -> dict[str, Array]:
        """Identify every clip of an archive; an unusable clip gets a message and raises nothing.

        Parameters
        ----------
        clips : sequence of clips
            Any number of clips. Each is decoded once, with the verifier's `n_jobs` and `verbose`.
        top_k : int, default=1
            The number of labels in each row: `language_2` and `probability_2` are the second.
        claimed : label or iterable of labels, optional
            The language claimed for all clips, or for each. It adds `claimed_probability`, which
            is NaN for a language that the verifier lacks.
        split_channels : bool, default=False
            Give each channel its own row, with its index in `channel`, instead of mixing them.
        max_speech_duration : float or None, default=30
            A clip with more seconds of speech is scored on evenly spaced windows until its
            language is settled, up to this total duration. None scores all its speech.
        priors, candidates
            As for `llr`.

        Returns
        -------
        table : dict of str to ndarray of shape (n_rows,)
            The name of the `clip`, its `language`, that label's `probability`, the clip's whole
            `speech_duration` in seconds, and the `error` that makes it unusable. A missing text is
            empty, and a missing number is NaN. A clip without speech has the `unknown_label`.
        """
        rule, scorer = self._make_rule(priors, candidates), self._make_scorer("Identifying")
        options = top_k, split_channels, max_speech_duration
        return ClipIdentifier(scorer, self.back_end_, rule, *options).identify_clips(clips, claimed)

    def identify_batches(
        self,
        clips: Any,
        *,
        batch_size: int = 256,
        top_k: int = 1,
        claimed: Any = None,
        split_channels: bool = False,
        max_speech_duration: float | None = 30,
        priors: Any = None,
        candidates: Any = None,
    ) -> Iterator[dict[str, Array]]:
        """Identify clips as `identify_clips` does, while holding only one batch of them.

        Parameters
        ----------
        clips : iterable of clips
            Any iterable, such as a generator or a streaming column. It is read lazily.
        batch_size : int, default=256
            The number of clips in each batch but the last.
        top_k, claimed, split_channels, max_speech_duration, priors, candidates
            As for `identify_clips`. `claimed` is also read lazily.

        Returns
        -------
        tables : iterator of dict of str to ndarray
            One for each batch, in order. All have the same columns and types.
        """
        rule, scorer = self._make_rule(priors, candidates), self._make_scorer("Identifying")
        options = top_k, split_channels, max_speech_duration
        identifier = ClipIdentifier(scorer, self.back_end_, rule, *options)
        return identifier.identify_batches(clips, claimed, batch_size)

    def segment(
        self,
        clip: Any,
        *,
        max_pause: float = 1.0,
        turn_seconds: float | None = None,
        priors: Any = None,
        candidates: Any = None,
    ) -> list[Segment]:
        """Find where in a recording each language is spoken.

        Parameters
        ----------
        clip : clip
            One recording, of any length.
        max_pause : float, default=1.0
            A segment continues across pauses of up to this many seconds, and always up to 0.2.
        turn_seconds : float, optional
            How long a language usually lasts; more gives fewer changes. By default it is
            estimated from the recording.
        priors, candidates
            As for `llr`.

        Returns
        -------
        segments : list of Segment
            In order of time. Longer pauses, noise and music belong to none.
        """
        check_number("max_pause", max_pause, include_low=True)
        if turn_seconds is not None:
            check_number("turn_seconds", turn_seconds)
        rule, scorer = self._make_rule(priors, candidates), self._make_scorer()
        if isinstance(clip, list) and clip and isinstance(clip[0], str | PathLike | tuple | Clip):
            raise ValueError("segment takes one recording, not a list of them.")
        resolved = check_data(self.estimators_, [clip]).variants[0].clip
        rate = scorer.get_sample_rate()
        return find_segments(
            resolved, rate, scorer.score_clips, self.back_end_, rule, turn_seconds, max_pause
        )

    def stream(
        self,
        sample_rate: float | None = None,
        *,
        encoding: str | None = None,
        n_channels: int | None = None,
        channel: int | None = None,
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
        n_channels : int, optional
            The number of channels, which bytes and one-dimensional arrays interleave. By default
            those have one, and other arrays have one per column.
        channel : int, optional
            Which of the `n_channels` to score, from 0. By default they are mixed.
        priors, candidates
            As for `llr`.

        Returns
        -------
        stream : LanguageStream
            Its `push` takes the chunks, and `decide` gives a label once the evidence suffices.
        """
        rule = self._make_rule(priors, candidates)
        # Live audio never recurs, so caching it would only fill the disk.
        scorer = self._make_scorer()._replace(cache=None)
        if sample_rate is None and encoding is None:
            sample_rate = get_sample_rate(self.estimators_)
        return LanguageStream(
            scorer.score_clips, self.back_end_, rule, sample_rate, encoding, n_channels, channel
        )

    def check_parameters(self) -> None:
        subsystems = check_subsystems(self.estimator, self.get_params(deep=False))
        check_inputs(self.inputs, subsystems)
        if isinstance(self.stand_ins, str) or not set(self.stand_ins) < set(subsystems):
            raise ValueError(
                f"stand_ins must list some, not all, of {list(subsystems)}; got {self.stand_ins!r}."
            )
        check_parameters(self._make_back_end([], {}, 0))
        check_integer("cv", self.cv, 2, 100)
        check_integer("min_clips", self.min_clips, 2)
        check_number("unknown_prior", self.unknown_prior, 0, 1 - 1e-12)

    def _fit(
        self, X: Any, y: Any, groups: Any, conditions: Any = None, extra_scores: Any = None
    ) -> tuple[Any, Annotations, Array]:
        """Cross-fit, and return the data, its annotations and the clips' held-out scores."""
        self.check_parameters()
        self._open_cache()
        subsystems = get_subsystems(self.estimator)
        input_groups = check_inputs(self.inputs, subsystems)
        if extra_scores is not None:
            subsystems = {
                name: subsystems[name] for name in subsystems if name not in self.stand_ins
            }
        data = check_data(subsystems, X)
        if isinstance(data, ClipList):
            data = replace(data, buffer=Buffer(), cache=self._get_cache())
        annotations = check_annotations(data, y, groups, conditions, self.unknown_label)
        classes, n_clips = annotations.classes, len(annotations.codes)
        check_unknown_label(self.unknown_label, classes)
        extras, extra_columns, headers = check_extra_scores(extra_scores, n_clips, classes, {})
        if isinstance(data, ClipList):
            data, origins = split_recordings(data, annotations.languages, self.min_clips)
            annotations = annotations.repeat_clips(origins)
            extras = {name: matrix[origins] for name, matrix in extras.items()}

        seed = int(check_random_state(self.random_state).randint(2**31))
        development = build_development_set(
            data,
            annotations,
            np.random.default_rng(seed),
            cv=self.cv,
            fixed_durations=self.calibration == "per-language",
            n_jobs=self.n_jobs,
            description=self._get_description("Detecting speech"),
        )
        models, scores = fit_subsystems(
            subsystems,
            development,
            annotations,
            min_clips=self.min_clips,
            n_jobs=self.n_jobs,
            description=self._get_description("Training subsystems"),
        )
        columns = {name: find_score_columns(classes, model) for name, model in models.items()}
        self.priors_ = self.language_names_ = None
        self.classes_, self.estimators_ = classes, models

        inputs, trials = expand_inputs(input_groups, columns), development.trials
        self.back_end_ = self._make_back_end(inputs, columns, seed)
        is_complete = all(np.array_equal(model.classes_, classes) for model in models.values())
        self.back_end_.set_params(calibrated=is_complete and self._has_calibrated_scores())
        log_likelihoods = self.back_end_.fit_trials(scores, trials)
        self.partner_columns_ = {name: item.tolist() for name, item in extra_columns.items()}
        self.partner_headers_, self.partner_back_end_ = headers, None
        if extras:  # they have no rows for the excerpts
            inputs = [*inputs, *([name] for name in extras)]
            rows = slice(len(annotations.codes))
            scores = {name: matrix[rows] for name, matrix in scores.items()} | extras
            self.partner_back_end_ = self._make_back_end(inputs, columns | extra_columns, seed)
            self.partner_back_end_.fit_trials(scores, trials.select_rows(rows))
        return data, annotations, log_likelihoods[:n_clips]

    def _make_back_end(
        self, inputs: list[list[str]], columns: dict[str, Array], seed: int
    ) -> BackEnd:
        return BackEnd(
            inputs,
            [columns[names[0]] for names in inputs],
            fusion=self.fusion,
            calibration=self.calibration,
            tnorm=self.tnorm,
            random_state=seed,
        )

    def _has_calibrated_scores(self) -> bool:
        """Return whether the default back end gets nothing but one calibrated subsystem."""
        model, *others = self.estimators_.values()
        return self.back_end_.is_default and not others and is_calibrated(flatten_steps(model)[-1])

    def _learn_scarce_languages(self, data: Any, labels: Array) -> None:
        """Add the languages with too few clips to hold out, which a prior can still learn."""
        name, model = next(iter(self.estimators_.items()))
        rows = np.flatnonzero(np.isin(labels, np.setdiff1d(self.classes_, model.classes_)))
        can_learn = not (
            self.partner_columns_ or isinstance(flatten_steps(model)[-1], FrozenEstimator)
        )
        if len(rows) and can_learn and self._has_calibrated_scores():
            _, self.estimators_, self.back_end_ = extend_languages(
                self.estimators_,
                BackEnd.from_calibrated(name, len(model.classes_)),
                model.classes_,
                _safe_indexing(data, rows),
                labels[rows],
                min_clips=1,
                scorer=self._make_scorer("Embedding") if isinstance(data, ClipList) else None,
            )

    def _make_rule(self, priors: Any = None, candidates: Any = None) -> DecisionRule:
        check_is_fitted(self)
        check_number("unknown_prior", self.unknown_prior, 0, 1 - 1e-12)
        check_unknown_label(self.unknown_label, self.classes_)
        unknown_prior = 0 if self.unknown_label is None else self.unknown_prior
        llr_priors, decision_priors = (
            np.append(
                check_priors(item, candidates, self.classes_, self.language_names_)
                * (1 - unknown_prior),
                unknown_prior,
            )
            for item in (priors, self.priors_ if priors is None else priors)
        )
        # A detector's LLR is against all training languages, so it is wrong for a subset.
        is_default = priors is candidates is None and not self.back_end_.get_selections()
        return DecisionRule(
            decision_priors,
            append_unknown_label(self.classes_, self.unknown_label),
            uses_detectors=is_default and self.back_end_.calibration == "per-language",
            llr_priors=llr_priors,
        )

    def _make_scorer(self, description: str = "") -> ClipScorer:
        """Return a scorer with the verifier's cache, and its `n_jobs` or else that of a stage."""
        if not takes_clips(self.estimators_):
            raise ValueError(
                "This method needs every subsystem to begin with a stage that takes audio: "
                "MFCCFeaturizer, WhisperEmbedding, a tokenizer or another subclass of "
                "fishervoice.ClipStage."
            )
        steps = [step for model in self.estimators_.values() for step in flatten_steps(model)]
        n_jobs = next(filter(None, (getattr(item, "n_jobs", 0) for item in [self, *steps])), None)
        return ClipScorer(
            self.estimators_,
            self._get_cache(),
            n_jobs,
            self._get_description(description),
            # Any other back end was calibrated on durations of detected speech.
            requires_speech=not self.back_end_.calibrated,
        )

    def _find_columns(self, name: str, labels: Any) -> Array:
        return find_columns(name, labels, self.classes_, self.language_names_)

    def _get_training_classes(self) -> Array:
        """Return `classes_` as it was before any `select_languages`."""
        selections = self.back_end_.get_selections()
        return selections[0].classes if selections else self.classes_

    def _compute_log_likelihoods(self, X: Any, extra_scores: Any) -> Array:
        """Return an array of shape (n_clips, n_languages + 1); the last is for unknown ones."""
        check_is_fitted(self)
        data = check_data(self.estimators_, X)
        n_clips = data.shape[0] if hasattr(data, "shape") else len(data)
        extras = match_extra_scores(
            extra_scores,
            n_clips,
            self._get_training_classes(),
            self.partner_columns_,
            self.partner_headers_,
        )
        back_end = self.partner_back_end_ or self.back_end_
        if not isinstance(data, ClipList):
            scores, durations = score_data(self.estimators_, data)
            return back_end.transform(scores | extras, durations)
        result = make_no_speech_log_likelihoods(n_clips, len(self.classes_))
        batches = self._make_scorer("Scoring").score_batches(
            data, on_error="raise" if self.unknown_label is None else "return-no-speech"
        )
        for batch in batches:
            if batch.scores is not None:
                scores = batch.scores.scores | {name: extras[name][batch.rows] for name in extras}
                result[batch.rows] = back_end.transform(scores, batch.scores.durations)
        return result

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if takes_clips(get_subsystems(self.estimator)):
            tags.input_tags.two_d_array = False
            tags.input_tags.string = True
        return tags
