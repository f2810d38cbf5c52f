"""Plots of trials, in the style of scikit-learn's displays."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtri

from .._base import Array
from ._plotting import LEGEND_STYLE, BarSeries, RowKey, add_bar_series, create_axes
from ._roc import Roc
from ._scorer import compute_scores
from ._text import escape_plot_text
from ._trials import LLR_FROM_PROBABILITIES, TARGET, Trials, check_trials, sum_weighted


class TrialDisplay:
    """The shared constructors of the displays. A subclass computes its values and draws them."""

    # The methods that replace `llr` in an estimator that has none.
    _fallback_methods: ClassVar[tuple[str, ...]] = ()
    _allow_binary: ClassVar[bool] = True
    _probability_fix: ClassVar[str | None] = LLR_FROM_PROBABILITIES
    name: str | None

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        llr: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        name: str | None = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Plot scores.

        Parameters
        ----------
        y_true, llr, labels
            As for :func:`cavg`.
        name : str, optional
            The system's name in the legend.
        ax, **style
            As for :meth:`plot`.

        Returns
        -------
        display
        """
        trials = check_trials(
            y_true,
            llr,
            labels,
            allow_binary=cls._allow_binary,
            probability_fix=cls._probability_fix,
        )
        return cls(**cls._compute_values(trials) | {"name": name}).plot(ax, **style)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Plot a model's scores of test clips.

        Parameters
        ----------
        estimator : fitted classifier, or a fitted search over one
        X : clips, or the estimator's other input
        y : array-like of shape (n_clips,)
            The true languages.
        name, ax, **style
            As for :meth:`from_predictions`.

        Returns
        -------
        display
        """
        scores, labels = compute_scores(estimator, X, cls._fallback_methods)
        return cls.from_predictions(y, scores, labels, name=name, ax=ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes, which several systems can share. By default, those of a new figure.
        **style
            Matplotlib properties of the curve or the bars, such as ``color``, ``linestyle`` or,
            for bars, ``hatch``.

        Returns
        -------
        display
        """
        self.ax_ = create_axes(*self._get_figure_size()) if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw_axes(self.ax_, style)
        return self

    def _format_label(self, summary: str) -> str:
        return summary if self.name is None else f"{escape_plot_text(self.name)} ({summary})"

    def _get_figure_size(self) -> tuple[float, float]:
        return 5.0, 5.0

    @staticmethod
    def _compute_values(trials: Trials) -> dict[str, Any]:
        raise NotImplementedError

    def _draw_axes(self, ax: Any, style: dict[str, Any]) -> None:
        raise NotImplementedError


class DetDisplay(TrialDisplay):
    """The detection error trade-off of all trials pooled, on normal-deviate axes.

    A dot marks the decisions at a threshold of 0. A model without ``llr`` is drawn from its
    ``decision_function`` or ``predict_proba``.

    Parameters
    ----------
    misses, false_alarms : ndarray of shape (n_thresholds,)
        The error rates.
    eer : float
        The equal error rate.
    actual : tuple of float
        The miss and false-alarm rates at a threshold of 0.
    name : str, optional
        The system's name.

    Attributes
    ----------
    line_, ax_, figure_
        The curve, its axes and their figure.
    """

    _probability_fix = None
    _fallback_methods = ("decision_function", "predict_proba")

    def __init__(
        self,
        *,
        misses: Array,
        false_alarms: Array,
        eer: float,
        actual: tuple[float, float],
        name: str | None = None,
    ) -> None:
        self.misses = misses
        self.false_alarms = false_alarms
        self.eer = eer
        self.actual = actual
        self.name = name

    @staticmethod
    def _compute_values(trials: Trials) -> dict[str, Any]:
        roc = Roc.from_trials(trials, balanced=False)
        misses, false_alarms = roc.compute_error_rates()
        masks = trials.is_target, ~trials.is_target
        return {
            "misses": misses,
            "false_alarms": false_alarms,
            "eer": roc.compute_eer(),
            "actual": tuple(trials.is_error[mask].mean() for mask in masks),
        }

    def _draw_axes(self, ax: Any, style: dict[str, Any]) -> None:
        style = {"label": self._format_label(f"EER {self.eer:.1%}")} | style
        (self.line_,) = ax.plot(*_to_deviates([self.false_alarms, self.misses]), **style)
        ax.plot(*_to_deviates(self.actual[::-1]), "o", color=self.line_.get_color())
        limits = _to_deviates([0, 0.9]) - [0.05, 0]
        ax.plot(limits, limits, ":", color="0.6", linewidth=1, zorder=1)
        ticks = np.array([0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
        for axis in ax.xaxis, ax.yaxis:
            axis.set_ticks(_to_deviates(ticks / 100), [f"{t:g}" for t in ticks], fontsize="small")
        ax.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)")
        ax.set_aspect("equal")
        ax.grid(True, color="0.9")
        ax.legend(loc="upper right", **LEGEND_STYLE)


def _to_deviates(rates: ArrayLike) -> Array:
    # A rate of 0 or 1 has an infinite deviate, so it is drawn at the edge.
    return np.asarray(ndtri(np.clip(rates, 5e-4, 1 - 5e-4)))


class LanguageCostDisplay(TrialDisplay):
    """Each language's detection cost, the highest first, split into misses and false alarms.

    A vertical line marks Cavg. Systems that share axes get grouped bars, matched by language.
    Axes too short for every label show the highest costs. A model without ``llr`` accepts only
    the language that it predicts.

    Parameters
    ----------
    labels : list of length n_languages
        The languages.
    misses, false_alarms : ndarray of shape (n_languages,)
        The two parts of each cost; NaN where the clips to measure it are missing.
    cavg : float
        The average cost.
    name : str, optional
        The system's name.

    Attributes
    ----------
    ax_, figure_
        The axes and their figure.
    """

    _fallback_methods = ("predict",)
    _allow_binary = False

    def __init__(
        self,
        *,
        labels: list[Any],
        misses: Array,
        false_alarms: Array,
        cavg: float,
        name: str | None = None,
    ) -> None:
        self.labels = labels
        self.misses = misses
        self.false_alarms = false_alarms
        self.cavg = cavg
        self.name = name

    @staticmethod
    def _compute_values(trials: Trials) -> dict[str, Any]:
        rates, is_target = trials.compute_error_rates(), trials.trial_types == TARGET
        weights = trials.compute_condition_weights(trials.clip_counts > 0, by_detector=True)
        return {
            "labels": trials.labels,
            "misses": sum_weighted(weights * is_target, rates, axis=0),
            "false_alarms": sum_weighted(weights * ~is_target, rates, axis=0),
            "cavg": trials.compute_cavg(),
        }

    def _get_figure_size(self) -> tuple[float, float]:
        return 5.0, 1.8 + 0.19 * len(self.labels)

    def _draw_axes(self, ax: Any, style: dict[str, Any]) -> None:
        keys: list[RowKey] = [(label,) for label in self.labels]
        undefined = np.flatnonzero(np.isnan(self.misses + self.false_alarms))
        series = BarSeries(
            self._format_label(f"Cavg {self.cavg:.3f}"),
            style,
            widths=dict(zip(keys, self.misses, strict=True)),
            stacked_widths=dict(zip(keys, self.false_alarms, strict=True)),
            annotations={keys[index]: "too few clips" for index in undefined},
            default_annotation="not scored",
            mean=self.cavg,
        )
        ax.set_xlabel("Cost: misses (dark), false alarms (light)", loc="right", fontsize="small")
        add_bar_series(ax, series, row_name="languages", min_bar_points=2)


class ConfusionDisplay(TrialDisplay):
    """The 20 most frequent confusions, as bars that stay legible with any number of languages.

    A bar is the percentage of one language's clips on which another language scores highest.
    Out-of-set clips are omitted. Systems that share axes get grouped bars, and short axes show
    fewer pairs. A model without ``llr`` is drawn from its ``predict``.

    Parameters
    ----------
    labels : list of length n_languages
        The languages.
    confusion_matrix : ndarray of shape (n_languages, n_languages)
        The number of clips of each true language (row) with each predicted language (column).
    name : str, optional
        The system's name.

    Attributes
    ----------
    ax_, figure_
        The axes and their figure.
    """

    _probability_fix = None
    _fallback_methods = ("predict",)
    _allow_binary = False

    def __init__(
        self, *, labels: list[Any], confusion_matrix: Array, name: str | None = None
    ) -> None:
        self.labels = labels
        self.confusion_matrix = confusion_matrix
        self.name = name

    @staticmethod
    def _compute_values(trials: Trials) -> dict[str, Any]:
        counts = np.zeros(trials.trial_types.shape, dtype=int)
        np.add.at(counts, (trials.class_indices, trials.llr.argmax(axis=1)), 1)
        return {"labels": trials.labels, "confusion_matrix": counts[:-1]}

    def _draw_axes(self, ax: Any, style: dict[str, Any]) -> None:
        counts, totals = self.confusion_matrix, self.confusion_matrix.sum(axis=1)
        label = self._format_label(f"accuracy {counts.trace() / counts.sum():.1%}")
        series = BarSeries(label, style, widths={}, annotations={}, default_annotation="0")
        for row, column in np.argwhere(counts):
            if row != column:
                key = self.labels[row], self.labels[column]
                series.widths[key] = 100 * counts[row, column] / totals[row]
                series.annotations[key] = f"{counts[row, column]}/{totals[row]}"
        ax.set_xlabel("True → predicted (% of the true language)", loc="right", fontsize="small")
        add_bar_series(ax, series, row_name="pairs", min_bar_points=7, max_rows=20)


class ReliabilityDisplay(TrialDisplay):
    """The target probability that LLRs imply at a prior of 0.5, against the observed fraction.

    Trials have their weights in Cavg, and fall in ten equal bins. Calibrated LLRs follow the
    diagonal; overconfident ones are flatter. A dot's area shows its bin's weight. A model needs
    ``llr``.

    Parameters
    ----------
    claimed, observed, shares : ndarray of shape (n_bins,)
        For each bin that has trials: their mean probability, the fraction of targets among them,
        and their fraction of all trials.
    cllr : float
        The log-likelihood-ratio cost.
    name : str, optional
        The system's name.

    Attributes
    ----------
    line_, ax_, figure_
        The curve, its axes and their figure.
    """

    def __init__(
        self,
        *,
        claimed: Array,
        observed: Array,
        shares: Array,
        cllr: float,
        name: str | None = None,
    ) -> None:
        self.claimed = claimed
        self.observed = observed
        self.shares = shares
        self.cllr = cllr
        self.name = name

    @staticmethod
    def _compute_values(trials: Trials) -> dict[str, Any]:
        probabilities, weights = expit(trials.llr.ravel()), trials.weights.ravel()
        bins = np.minimum(probabilities * 10, 9).astype(int)
        bin_weights = np.bincount(bins, weights)
        mask = bin_weights > 0
        claimed, observed = (
            np.bincount(bins, weights * values)[mask] / bin_weights[mask]
            for values in (probabilities, trials.is_target.ravel())
        )
        return {
            "claimed": claimed,
            "observed": observed,
            "shares": bin_weights[mask],
            "cllr": trials.compute_cllr(),
        }

    def _draw_axes(self, ax: Any, style: dict[str, Any]) -> None:
        ax.plot([0, 1], [0, 1], ":", color="0.6", linewidth=1)
        style = {"label": self._format_label(f"Cllr {self.cllr:.3f}")} | style
        (self.line_,) = ax.plot(self.claimed, self.observed, **style)
        ax.scatter(self.claimed, self.observed, 300 * self.shares, color=self.line_.get_color())
        ax.set(xlabel="Predicted target probability", ylabel="Observed fraction of targets")
        ax.set_aspect("equal")
        ax.legend(loc="upper left", **LEGEND_STYLE)
