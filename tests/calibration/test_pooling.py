"""Evidence over time, on Gaussian scores whose true likelihoods are known."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from fishervoice import LanguageVerifier, NearestTemplateClassifier
from fishervoice.calibration import (
    ClipScores,
    apply_selections,
    calibrate_windows,
    is_settled,
    pool_log_likelihoods,
)

DURATIONS = np.array([0.3, 1, 4, 10])


def test_pooling_gives_the_exact_likelihood_ratio_of_windows_with_a_shared_error():
    scores = np.random.default_rng(0).normal(size=4)
    covariance = 1 + np.diag(3 / DURATIONS)
    positive, negative = (
        multivariate_normal(np.full(4, mean), covariance).logpdf(scores) for mean in (1, -1)
    )
    window_llrs = 2 * scores / covariance.diagonal()
    pooled = pool_log_likelihoods(window_llrs[:, None], DURATIONS)
    assert pooled.item() == pytest.approx(positive - negative)


def test_pooled_rows_pool_again_and_one_window_is_unchanged():
    rows = np.random.default_rng(0).normal(size=(4, 3))
    groups = pool_log_likelihoods(rows, DURATIONS, np.array([[1, 0, 0, 0], [0, 1, 1, 1]]))
    np.testing.assert_allclose(groups[0], rows[0])
    np.testing.assert_allclose(
        pool_log_likelihoods(groups, np.array([0.3, 15])), pool_log_likelihoods(rows, DURATIONS)
    )


def test_windows_of_different_omitted_languages_do_not_add_up(draw_vectors):
    verifier = LanguageVerifier(NearestTemplateClassifier()).fit(**draw_vectors([60] * 4))
    back_end = verifier.select_languages([0], unknown_label=-1).back_end_
    # Language 0 is a close second in every window, each time to another language.
    matrix = np.column_stack([np.full(3, 0.7), np.eye(3)]) * 20
    scores = ClipScores({"estimator": matrix}, np.full(3, 10.0))
    rows = calibrate_windows(back_end, scores)
    np.testing.assert_allclose(apply_selections(back_end, rows), back_end.transform(*scores))
    assert apply_selections(back_end, rows).argmax(axis=1).tolist() == [1, 1, 1]
    assert apply_selections(back_end, pool_log_likelihoods(rows, scores.durations)).argmax() == 0


def test_an_early_test_requires_a_higher_probability():
    assert not is_settled(0.96, 1, 0.95)
    assert is_settled(0.999, 1, 0.95)
    assert is_settled(0.96, 30, 0.95)
    assert not is_settled(0.94, 3000, 0.95)
