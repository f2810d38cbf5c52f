"""MAP adaptation and M-norm, against their equations and another tool's values."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

from fishervoice import UBMMapSupervector
from fishervoice.ubm._mixture import Mixture, Scorer
from tests.corpora import DATA, needs_data
from tests.fixtures import QUICK_SETTINGS

PLAIN = {"m_norm": False, "whiten": False}


def make_random_ubm(rng, M=5, n=3):
    return rng.dirichlet([5] * M), rng.normal(size=(M, n)), rng.uniform(0.3, 2, (M, n))


def compute_reference_map(frames, weights, means, variances, relevance, temperature=1):
    counts, sums = np.zeros((len(means), 1)), np.zeros(means.shape)
    for frame in frames:
        scores = np.log(weights) + norm.logpdf(frame, means, np.sqrt(variances)).sum(axis=1)
        posteriors = softmax(scores / temperature)[:, None]
        counts += posteriors
        sums += posteriors * frame
    return (sums + relevance * means) / (counts + relevance)


@QUICK_SETTINGS
@given(
    st.integers(0, 2**32),
    st.integers(1, 9),
    st.integers(1, 40),
    st.floats(0.5, 32),
    st.sampled_from([1, 3]),
    st.sampled_from([0, 1000]),
)
def test_adapted_means_equal_the_equation(seed, M, length, relevance, temperature, offset):
    rng = np.random.default_rng(seed)
    weights, means, variances = make_random_ubm(rng, M)
    ubm = weights, means + offset, variances
    frames = rng.normal(offset, 2, size=(length, 3)).astype(np.float32)
    settings = {"relevance": relevance, "temperature": temperature}
    actual = UBMMapSupervector.from_parameters(*ubm, **settings, **PLAIN).transform([frames])
    assert_allclose(
        actual[0], compute_reference_map(frames, *ubm, **settings), rtol=1e-6, atol=1e-4
    )


@pytest.mark.parametrize("m_norm", [True, False])
@pytest.mark.parametrize("whiten", [True, False])
def test_m_norm_whitening_and_flattening(m_norm, whiten):
    rng = np.random.default_rng(0)
    weights, means, variances = ubm = make_random_ubm(rng)
    frames = rng.normal(size=(1500, 3))  # more than one block
    expected = compute_reference_map(frames, *ubm, 8)
    if m_norm:
        squares = [
            weight * (new - old) @ np.diag(1 / variance) @ (new - old)
            for weight, new, old, variance in zip(weights, expected, means, variances, strict=True)
        ]
        expected = (expected - means) / np.sqrt(sum(squares))
    if whiten:
        expected /= np.sqrt(variances)
    stage = UBMMapSupervector.from_parameters(*ubm, relevance=8, m_norm=m_norm, whiten=whiten)
    assert stage.transform([frames]).dtype == np.float32
    assert_allclose(stage.transform([frames]), [expected], atol=1e-4)
    assert_allclose(stage.set_params(flatten=True).transform([frames]), [expected.flat], atol=1e-4)


@needs_data
def test_equals_bob():
    with np.load(DATA / "reference" / "gmm_map.npz") as file:
        bob = dict(file)
    ubm, frames = Mixture(bob["weights"], bob["means"], bob["variances"]), bob["frame"][None]
    assert Scorer(ubm).accumulate_sums(frames, order=1)[1] == pytest.approx(
        -236.1583051672024, rel=1e-6
    )
    stage = UBMMapSupervector.from_parameters(*ubm, relevance=4, **PLAIN)
    assert_allclose(stage.transform([frames])[0], bob["adapted_means"], atol=1e-5)


def test_a_clip_at_the_ubm_mean_has_no_direction():
    stage = UBMMapSupervector.from_parameters([1], [[2, 2]], [[1, 1]])
    assert_allclose(stage.transform([np.full((9, 2), 2)]), 0)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (([1], [[0, 0]], [[1]]), "shapes"),
        (([0.5], [[0]], [[1]]), "sum to 1"),
        (([1], [[0]], [[0]]), "positive"),
        (([1], [[np.nan]], [[1]]), "finite"),
    ],
)
def test_an_invalid_external_ubm_raises(parts, cause):
    with pytest.raises(ValueError, match=cause):
        UBMMapSupervector.from_parameters(*parts)


@pytest.mark.parametrize(
    ("clips", "cause"),
    [
        ([], "empty"),
        (["a.wav"], "put an MFCCFeaturizer before"),
        ([(np.ones(99), 8000)], "put an MFCCFeaturizer before"),
        (np.ones((9, 3)), "Clip 0 is not"),
        ([np.ones((9, 3)), np.ones((0, 3))], "Clip 1 is not"),
        ([np.ones((9, 3)), np.full((9, 3), np.nan)], "Clip 1 has NaN"),
        ([np.ones((9, 3)), np.ones((9, 4))], "Clip 1 has 4 features"),
        ([np.ones((9, 4))], "UBM has 3 features"),
    ],
)
def test_invalid_frames_are_named(clips, cause):
    stage = UBMMapSupervector.from_parameters(*make_random_ubm(np.random.default_rng(0)))
    with pytest.raises(ValueError, match=cause):
        stage.transform(clips)
