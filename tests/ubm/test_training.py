"""EM, and the sample of frames that it trains on."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from fishervoice import MFCCFeaturizer, UBMMapSupervector
from fishervoice.ubm import _em, _sample
from fishervoice.ubm._mixture import Mixture, Scorer
from tests.corpora import needs_data, read_speech_list
from tests.fixtures import QUICK_SETTINGS, count_decodings, get_sample_files


def compute_joint_scores(frames, weights, means, variances):
    return np.log(weights) + norm.logpdf(frames[:, None], means, np.sqrt(variances)).sum(axis=2)


def run_em_step(frames, mixture):
    scorer = Scorer(mixture)
    sums, total = scorer.accumulate_sums(frames, order=2)
    return _em.maximize_likelihood(sums, scorer.centre, frames.var(axis=0)), total


def test_em_steps_equal_the_equations_and_raise_the_likelihood():
    rng = np.random.default_rng(0)
    frames = rng.gamma(2, size=(3000, 2))
    mixture, totals = Mixture(np.full(3, 1 / 3), frames[:3], np.ones((3, 2))), []
    for _ in range(5):
        scores = compute_joint_scores(frames, *mixture)
        likelihoods = logsumexp(scores, axis=1, keepdims=True)
        mixture, total = run_em_step(frames, mixture)
        assert total == pytest.approx(likelihoods.sum(), rel=1e-6)
        for posteriors, *actual in zip(np.exp(scores - likelihoods).T, *mixture, strict=True):
            mean = np.average(frames, 0, posteriors)
            expected = posteriors.mean(), mean, np.average((frames - mean) ** 2, 0, posteriors)
            assert_allclose(np.hstack(actual), np.hstack(expected), rtol=1e-4)
        totals.append(total)
    assert (np.diff(totals) > 0).all()


def test_an_empty_gaussian_is_replaced_by_a_split():
    frames = np.random.default_rng(0).normal(size=(1000, 1))
    initial = Mixture(np.array([0.5, 0.5]), np.array([[0.0], [30]]), np.ones((2, 1)))
    weights, means, _ = run_em_step(frames, initial)[0]
    assert_allclose(weights, 0.5)
    assert_allclose(means.ravel(), [-0.8, 0.8], atol=0.1)


def test_variances_have_a_floor():
    frames = np.vstack([np.random.default_rng(0).normal(size=(500, 2)), np.full((500, 2), 9)])
    stage = UBMMapSupervector(M=2).fit([frames])
    assert_allclose(stage.variances_.min(axis=0), 0.01 * frames.var(axis=0), rtol=1e-4)


def test_a_known_mixture_is_found_far_from_the_origin():
    rng = np.random.default_rng(0)
    weights, means = np.array([0.45, 0.35, 0.2]), 500 + np.array([[0, 0], [6, 1], [12, -3]])
    frames = means[rng.choice(3, 20000, p=weights)] + rng.normal(size=(20000, 2))
    stage = UBMMapSupervector(M=3).fit(np.split(frames, 10))
    order = np.argsort(stage.means_[:, 0])
    assert_allclose(stage.weights_[order], weights, atol=0.02)
    assert_allclose(stage.means_[order], means, atol=0.1)
    assert_allclose(stage.variances_, 1, atol=0.1)


@QUICK_SETTINGS
@given(st.integers(1, 20), st.integers(0, 100), st.integers(1, 30), st.sampled_from([1e-3, 1, 1e4]))
def test_any_size_on_any_frames_gives_a_valid_mixture(M, extra_frames, distinct, scale):
    rng = np.random.default_rng(M)
    frames = (
        scale * rng.normal(size=(distinct, 3))[rng.integers(distinct, size=2 * M + extra_frames)]
    )
    stage = UBMMapSupervector(M).fit([frames])
    assert stage.means_.shape == stage.variances_.shape == (M, 3)
    assert stage.weights_.sum() == pytest.approx(1)
    assert min(stage.weights_.min(), stage.variances_.min()) > 0
    assert np.isfinite(stage.transform([frames])).all()


def test_too_many_gaussians_for_the_frames():
    with pytest.raises(ValueError, match="M=64 is too large for the 100 training frames"):
        UBMMapSupervector().fit([np.ones((100, 3))])


def draw_sample(clips, size, groups=None, seed=0):
    groups = np.zeros(len(clips), int) if groups is None else np.array(groups)
    rng = np.random.default_rng(seed)
    return _sample.sample_frames(clips, groups, size, rng, n_jobs=None, description=None)


def test_the_sample_is_bounded_seeded_and_drawn_from_every_clip():
    clips = list(np.arange(10_000).reshape(10, 1000, 1))
    sampled = draw_sample(clips, 500)
    assert_array_equal(np.bincount(np.unique(sampled) // 1000), [50] * 10)
    assert_array_equal(sampled, draw_sample(clips, 500))
    assert (sampled != draw_sample(clips, 500, seed=1)).any()


def test_one_long_clip_does_not_fill_the_sample():
    clips = [np.zeros((100, 1))] * 9 + [np.ones((50_000, 1))]
    assert draw_sample(clips, 1000).mean() == 0.1


def test_a_balanced_sample_is_balanced_in_every_part():
    clips = [np.zeros((1000, 1))] * 9 + [np.ones((200, 1))]
    sampled = draw_sample(clips, 1000, [0] * 9 + [1])
    assert (len(sampled), sampled.mean(), sampled[:50].mean()) == (400, 0.5, 0.5)


def test_the_sample_reads_a_bounded_number_of_clips(monkeypatch):
    monkeypatch.setattr(_sample, "_MAX_CLIPS", 5)
    with count_decodings() as read:
        UBMMapSupervector(M=4).fit(MFCCFeaturizer().fit_transform(get_sample_files()[0]))
    assert read.call_count == 5


@needs_data
@pytest.mark.slow
def test_held_out_likelihood_is_close_to_scikit_learns():
    frames = list(MFCCFeaturizer().fit_transform(read_speech_list("languages16").path[::10]))
    train, test = frames[:-30], np.vstack(frames[-30:])
    actual = UBMMapSupervector(M=24).fit(train)
    peer = GaussianMixture(24, covariance_type="diag", random_state=0).fit(np.vstack(train))
    scores = compute_joint_scores(test, actual.weights_, actual.means_, actual.variances_)
    assert logsumexp(scores, axis=1).mean() > peer.score(test) - 0.15
