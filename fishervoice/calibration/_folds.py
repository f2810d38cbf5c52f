"""Folds that keep each speaker's clips together."""

import numpy as np

from .._base import Array


def assign_folds(speakers: Array, strata: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Return each clip's fold, distributing each stratum evenly and splitting no speaker.

    Unlike scikit-learn's StratifiedGroupKFold, it stays fast with thousands of speakers.
    """
    counts = np.zeros((speakers.max() + 1, strata.max() + 1))
    np.add.at(counts, (speakers, strata), 1)
    fractions = counts / np.maximum(counts.sum(axis=0), 1)
    order = rng.permutation(len(fractions))
    totals, folds = np.zeros((n_folds, fractions.shape[1])), np.empty(len(fractions), int)
    # Speakers with most of a stratum go first, each to the fold with least of their strata.
    for speaker in order[np.argsort(-fractions.max(axis=1)[order], kind="stable")]:
        folds[speaker] = np.argmin(totals @ (fractions[speaker] + 1e-9))
        totals[folds[speaker]] += fractions[speaker]
    return folds[speakers]
