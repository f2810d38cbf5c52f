"""Metrics over every threshold, for pooled trials."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from .._base import Array
from ._trials import Trials, compute_log_loss, sum_weighted


@dataclass(frozen=True)
class Roc:
    """The fractions of target and of non-target trials at each distinct score, ascending.

    Tied scores form one bin, so that no threshold separates them.
    """

    targets: Array
    nontargets: Array

    @classmethod
    def from_trials(cls, trials: Trials, *, balanced: bool) -> Roc:
        """Pool trials with their weights in Cavg if `balanced`, or else with equal weights."""
        order = np.argsort(trials.llr, axis=None)
        scores, is_target = trials.llr.ravel()[order], trials.is_target.ravel()[order]
        weights = trials.weights.ravel()[order] if balanced else 1.0
        bin_starts = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
        targets = np.add.reduceat(weights * is_target, bin_starts)
        nontargets = np.add.reduceat(weights * ~is_target, bin_starts)
        return cls(targets / targets.sum(), nontargets / nontargets.sum())

    def compute_error_rates(self) -> tuple[Array, Array]:
        """Return the miss and false-alarm rates, from the lowest threshold to the highest."""
        misses = np.r_[0, np.cumsum(self.targets)]
        false_alarms = np.r_[np.cumsum(self.nontargets[::-1])[::-1], 0]
        return misses, false_alarms

    def compute_convex_hull(self) -> Roc:
        """Merge adjacent bins until the fraction of targets is monotone."""
        totals = self.targets + self.nontargets
        mask = totals > 0
        targets, nontargets, totals = self.targets[mask], self.nontargets[mask], totals[mask]
        bin_starts = isotonic_regression(targets / totals, weights=totals).blocks[:-1]
        return Roc(np.add.reduceat(targets, bin_starts), np.add.reduceat(nontargets, bin_starts))

    def compute_min_cost(self) -> float:
        """Return the lowest mean of the two error rates."""
        return float(np.add(*self.compute_error_rates()).min() / 2)

    def compute_min_cllr(self) -> float:
        """Return the Cllr of the best monotone map from scores to LLRs."""
        hull = self.compute_convex_hull()
        with np.errstate(divide="ignore"):
            llr = np.log(hull.targets) - np.log(hull.nontargets)
        target_cost = sum_weighted(hull.targets, compute_log_loss(llr, True))
        return float(target_cost + sum_weighted(hull.nontargets, compute_log_loss(llr, False))) / 2

    def compute_eer(self) -> float:
        """Return the error rate at which the convex hull crosses the diagonal."""
        misses, false_alarms = self.compute_convex_hull().compute_error_rates()
        return float(np.interp(0, misses - false_alarms, misses))
