"""From the scores of several subsystems to calibrated log-likelihoods."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array, check_choice, find_indices
from ._atvs import AnchorFusion, DetectorCalibration
from ._cohort import COHORT_KEY, CohortCalibration
from ._fusion import LogisticFusion
from ._normalization import estimate_standardization, normalize_rows
from ._open_set import OpenSetCalibration
from ._scale import ScaleCalibration
from ._selection import LanguageSelection
from ._step import CalibrationStep, Trials, compute_precision


class BackEnd(CalibrationStep):
    """Standardise, fuse and calibrate the scores of several subsystems, and model the open set.

    `LanguageVerifier` builds one, as its `back_end_`.

    Parameters
    ----------
    inputs : list of list of str
        What is fused: each input is the mean of the standardised scores of these subsystems.
    columns : list of array-like of int
        For each input, the language index of each of its columns, or -1.
    fusion, calibration, tnorm
        As in `LanguageVerifier`.
    calibrated : bool, default=False
        The one input already holds log-likelihoods, with a last column for an unknown language,
        and gets only a `ScaleCalibration`.
    random_state : int, Generator or None, default=0
        Seeds the folds of the published steps.

    Attributes
    ----------
    standardizations_ : dict of str to (ndarray, float)
        Each subsystem's column means and common std.
    min_duration_ : float
        The shortest trial's seconds of speech. Shorter speech is calibrated as that, with scores
        that shrink to 0 with its duration. It is 0 with `calibrated`.
    steps_ : list of estimators
        Applied in order: `AnchorFusion` or `LogisticFusion` or both, perhaps
        `DetectorCalibration`, and `OpenSetCalibration`; or only `ScaleCalibration`. Any
        `LanguageSelection` comes last.

    Examples
    --------
    >>> y = np.arange(90) % 3
    >>> scores = {"a": 2 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(90, 3))}
    >>> durations = np.full(90, 5.0)
    >>> BackEnd([["a"]], [range(3)]).fit(scores, y, durations).transform(scores, durations).shape
    (90, 4)
    """

    standardizations_: dict[str, tuple[Array, float]]
    min_duration_: float
    steps_: list[Any]

    def __init__(
        self,
        inputs: Sequence[Sequence[str]],
        columns: Sequence[Array],
        *,
        fusion: str = "logistic",
        calibration: str = "joint",
        tnorm: bool = False,
        calibrated: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.inputs = inputs
        self.columns = columns
        self.fusion = fusion
        self.calibration = calibration
        self.tnorm = tnorm
        self.calibrated = calibrated
        self.random_state = random_state

    @classmethod
    def from_calibrated(cls, name: str, n_languages: int) -> Self:
        """Return a fitted back end that passes on the log-likelihoods of the subsystem `name`."""
        back_end = cls([[name]], [np.append(np.arange(n_languages), -1)], calibrated=True)
        back_end.standardizations_ = {name: (np.zeros(1), 1.0)}
        back_end.steps_, back_end.min_duration_ = [ScaleCalibration.from_identity()], 0.0
        return back_end

    @property
    def is_default(self) -> bool:
        """Whether `fusion`, `calibration` and `tnorm` have their default values."""
        return (self.fusion, self.calibration, self.tnorm) == ("logistic", "joint", False)

    def transform(
        self, scores: Mapping[str, Array], durations: Array, *, select: bool = True
    ) -> Array:
        """Return calibrated log-likelihoods, of shape (n_clips, n_languages + 1).

        The last column is for an unknown language. With ``calibration="per-language"``, each of
        the others is the log of its detector's posterior at equal priors. Without `select`, any
        `LanguageSelection` is skipped.
        """
        check_is_fitted(self)
        matrix, trained = self._join_inputs(scores), np.maximum(durations, self.min_duration_)
        gains = np.ones(len(matrix))
        is_short = np.less(durations, trained)
        np.divide(compute_precision(durations), compute_precision(trained), gains, where=is_short)
        for step in self.steps_:
            if isinstance(step, LogisticFusion | DetectorCalibration):
                matrix = matrix * gains[:, None]
            if isinstance(step, CohortCalibration):
                matrix = np.hstack([matrix, scores[COHORT_KEY]])
            if select or not isinstance(step, LanguageSelection):
                matrix = step.transform(matrix, trained)
        return matrix

    def get_selections(self) -> list[LanguageSelection]:
        """Return the last steps, which select languages. Only stored models have more than one."""
        return [step for step in self.steps_ if isinstance(step, LanguageSelection)]

    def select_languages(self, classes: Array, selected: Array, unknown_prior: float) -> Self:
        """Return a copy whose output has the languages `selected`, of the present `classes`.

        The other training languages and the unknown one, which has the prior `unknown_prior`,
        merge into its unknown language. An earlier selection is replaced, but keeps its priors.
        """
        language_prior = (1 - unknown_prior) / len(classes)
        if earlier := self.get_selections():
            classes, weights = earlier[0].classes, earlier[0].weights
            if weights[:-1].any():
                language_prior, unknown_prior = weights[:-1].max(), weights[-1]
        indices = find_indices(classes, selected.tolist())
        weights = np.full(len(classes) + 1, language_prior)
        weights[indices] = 0
        weights[-1] = unknown_prior if weights[:-1].any() else 1
        result = copy(self)
        result.steps_ = [step for step in self.steps_ if step not in earlier]
        result.steps_.append(LanguageSelection(classes, indices, weights / weights.sum()))
        return result

    def add_languages(
        self, n_languages: int, old_indices: Array, columns: Array, score_scale: float
    ) -> Self:
        """Return a copy, without selections, for one subsystem that has learned more languages.

        `old_indices` and `columns` give the index among all `n_languages` of each old language and
        of each score. The scores' weight is multiplied by `score_scale`.
        """
        ((name, (old_means, std)),) = self.standardizations_.items()
        result = copy(self)
        result.columns = [columns]
        result.steps_ = [step for step in self.steps_ if step not in self.get_selections()]
        if not self.calibrated:
            means = np.zeros(len(columns))
            means[np.isin(columns, np.append(old_indices, -1)[self.columns[0]])] = old_means
            result.standardizations_ = {name: (means, std / score_scale)}
            result.steps_[0] = self.steps_[0].add_languages(n_languages, old_indices, columns)
        return result

    def fit_trials(self, scores: Mapping[str, Array], trials: Trials) -> Array:
        """Fit on weighted `trials`, and return their log-likelihoods as `transform` does."""
        self.check_parameters()
        self.min_duration_ = 0.0 if self.calibrated else float(trials.durations.min())
        if self.calibrated:
            self.standardizations_ = dict.fromkeys(scores, (np.zeros(1), 1.0))
            self.steps_ = [step := ScaleCalibration()]
            return step.fit_trials(self._join_inputs(scores), trials)
        is_known = trials.codes >= 0
        known = trials.select_rows(is_known)
        self.standardizations_ = {
            name: estimate_standardization(
                normalize_rows(matrix[is_known], self.tnorm), known.codes, known.weights
            )
            for name, matrix in scores.items()
        }
        self.steps_ = self._make_steps(int(trials.codes.max()) + 1)
        matrix = self._join_inputs(scores)[is_known]
        for step in self.steps_:
            matrix = step.fit_trials(matrix, known)
        open_set = OpenSetCalibration()
        result = open_set.fit_trials(self.transform(scores, trials.durations), trials)
        self.steps_.append(open_set)
        return result

    def _make_steps(self, n_languages: int) -> list[Any]:
        steps: list[Any] = []
        columns = self.columns
        if self.fusion == "anchor-svm":
            steps.append(AnchorFusion(tnorm=self.tnorm, random_state=self.random_state))
            columns = [np.arange(n_languages)]
        if self.fusion == "logistic" or self.calibration == "joint":
            steps.append(LogisticFusion(columns))
        if self.calibration == "per-language":
            steps.append(DetectorCalibration(random_state=self.random_state))
        return steps

    def _join_inputs(self, scores: Mapping[str, Array]) -> Array:
        standardized = {
            name: (normalize_rows(scores[name], self.tnorm) - means) / std
            for name, (means, std) in self.standardizations_.items()
        }
        groups = ([standardized[name] for name in names] for names in self.inputs)
        return np.hstack([np.mean(group, axis=0) for group in groups])

    def check_parameters(self) -> None:
        check_choice("fusion", self.fusion, ("logistic", "anchor-svm"))
        check_choice("calibration", self.calibration, ("joint", "per-language"))
        check_choice("tnorm", self.tnorm, (True, False))
