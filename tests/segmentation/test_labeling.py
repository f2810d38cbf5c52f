"""The labels of windows whose log-likelihoods are simulated."""

import itertools
from unittest import mock

import numpy as np
import pytest

from fishervoice.calibration import DecisionRule, pool_log_likelihoods
from fishervoice.segmentation._hmm import run_forward_backward
from fishervoice.segmentation._labeling import ScoredWindows, label_windows

N_LANGUAGES = 50
RULE = DecisionRule(np.append(np.full(N_LANGUAGES, 1 / N_LANGUAGES), 0), np.arange(N_LANGUAGES + 1))


def draw_log_likelihoods(languages, margin=3):
    """Return calibrated rows for scores of unit variance."""
    noise = np.random.default_rng(0).normal(size=(len(languages), N_LANGUAGES + 1))
    return margin * (noise + margin * np.eye(N_LANGUAGES + 1)[languages])


def label_rows(rows, turn_duration=None):
    """Label windows of 3 s, with pauses of 0.5 s."""
    spans = 3.5 * np.arange(len(rows))[:, None] + [0, 3]
    back_end = mock.Mock(get_selections=list)
    windows = ScoredWindows(spans, np.full(len(rows), 3.0), rows)
    return label_windows(windows, back_end, RULE, turn_duration)


def test_forward_backward_equals_a_sum_over_all_paths():
    rng = np.random.default_rng(0)
    rows, switching, weights = rng.normal(0, 2, (5, 3)), rng.random(4), np.array([0.5, 0.3, 0.2])
    states, draws = np.zeros((2, 5, 3))
    for path in map(list, itertools.product(range(3), repeat=5)):
        drawn = np.append(1, switching) * weights[path]
        steps = drawn + np.append(0, (1 - switching) * (np.diff(path) == 0))
        probability = steps.prod() * np.exp(rows[range(5), path].sum())
        states[range(5), path] += probability
        draws[range(5), path] += probability * drawn / steps
    actual = run_forward_backward(rows, switching, 7 * weights)
    np.testing.assert_allclose(actual, np.array([states, draws]) / states[0].sum())


@pytest.mark.parametrize(("turn_length", "min_accuracy"), [(1, 0.93), (10, 0.99)])
def test_the_switching_rate_adapts_to_the_recording(turn_length, min_accuracy):
    languages = np.arange(120) // turn_length % 2
    rows = draw_log_likelihoods(languages)
    assert np.mean(rows.argmax(axis=1) == languages) < 0.85
    path, probabilities = label_rows(rows)
    assert set(path) == {0, 1}
    assert np.mean(path == languages) >= min_accuracy
    assert probabilities.mean() == pytest.approx(np.mean(path == languages), abs=0.05)


def test_long_turns_are_found_from_weak_scores():
    languages = np.arange(80) // 20 % 2
    path, _ = label_rows(draw_log_likelihoods(languages, margin=1.7))
    assert np.mean(path == languages) > 0.9


def test_a_turn_duration_overrides_the_estimate():
    rows = draw_log_likelihoods(np.arange(40) % 2)
    assert np.count_nonzero(np.diff(label_rows(rows)[0])) > 30
    assert np.count_nonzero(np.diff(label_rows(rows, 1e9)[0])) < 5


def test_a_consistent_confusion_is_one_language_with_the_pooled_probability():
    rows = draw_log_likelihoods(np.zeros(300, int), margin=4)
    rows[:, 1] = rows[:, 0] + np.random.default_rng(1).normal(-0.3, 2, 300)
    path, probabilities = label_rows(rows)
    assert np.mean(rows.argmax(axis=1) == 1) > 0.35
    assert np.mean(path == 0) > 0.99
    pooled = RULE.compute_posteriors(pool_log_likelihoods(rows, np.full(300, 3.0)))[0, 0]
    assert 0.5 < pooled < 0.8
    assert probabilities.mean() == pytest.approx(pooled, abs=0.05)


def test_one_clear_sentence_in_another_language_is_found():
    languages = np.where(np.arange(30) == 12, 7, 0)
    np.testing.assert_array_equal(label_rows(draw_log_likelihoods(languages, 7))[0], languages)


def test_one_window_has_its_own_probability():
    rows = draw_log_likelihoods([4], margin=2)
    path, probabilities = label_rows(rows)
    expected_path, expected_probabilities = RULE.predict_labels(rows)
    assert path == expected_path
    assert probabilities == pytest.approx(expected_probabilities, abs=0.01)
