"""Simulated scores of two systems, for the tests and the benchmark."""

import numpy as np

from fishervoice.metrics import compare_systems, detection_llr


def simulate_systems(rng, n_languages, speakers_per_language, *, multilingual=False):
    """Return the languages, two systems' correlated LLRs, and speakers of 1 to 15 clips each."""
    n_pairs = n_languages * speakers_per_language
    pairs = np.repeat(np.arange(n_pairs), rng.integers(1, 16, n_pairs))
    y = pairs % n_languages
    speakers = pairs // n_languages if multilingual else pairs

    def draw_noise():
        speaker_offsets = 1.2 * rng.normal(size=(n_pairs, n_languages))
        return speaker_offsets[speakers] + rng.normal(size=(len(y), n_languages))

    signal, shared_noise = np.diag(np.linspace(0.7, 1.3, n_languages))[y], draw_noise()
    baseline, candidate = (
        detection_llr(gain * signal + shared_noise + 0.5 * draw_noise()) for gain in (3.3, 3.8)
    )
    return y, baseline, candidate, speakers


def measure_coverage(*size, n_repeats, n_resamples=1000, use_groups=True, multilingual=False):
    """Return, for each metric, the fraction of intervals that hold the mean difference."""
    rng = np.random.default_rng(1)
    rows = []
    for seed in range(n_repeats):
        *arguments, speakers = simulate_systems(rng, *size, multilingual=multilingual)
        groups = speakers if use_groups else None
        table = compare_systems(
            *arguments, groups=groups, n_resamples=n_resamples, random_state=seed
        )
        rows.append([table["difference"], table["low"], table["high"]])
    differences, lows, highs = np.swapaxes(rows, 0, 1)
    expected = differences.mean(axis=0)
    return np.mean((lows <= expected) & (expected <= highs), axis=0)
