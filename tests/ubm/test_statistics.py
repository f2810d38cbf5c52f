import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.utils import get_tags

from fishervoice import MapSupervector, UBMMapSupervector, UBMStatistics


def make_frames():
    return list(np.random.default_rng(0).gamma(2, size=(6, 500, 3)))


@pytest.mark.parametrize(("top", "temperature"), [(None, 1), (5, 1), (None, 3), (2, 3), (50, 1)])
def test_statistics_follow_their_equation(top, temperature):
    clips = make_frames()
    ubm = UBMStatistics(16, top=top, temperature=temperature).fit(clips)
    deviations, frames = np.sqrt(ubm.variances_), clips[0][:, None]
    scores = np.log(ubm.weights_) + norm.logpdf(frames, ubm.means_, deviations).sum(axis=2)
    if top:
        np.put_along_axis(scores, np.argsort(-scores)[:, top:], -np.inf, axis=1)
    posteriors = softmax(scores / temperature, axis=1)[..., None]
    sums = (posteriors * ((frames - ubm.means_) / deviations - ubm.drift_)).sum(axis=0)
    assert_allclose(ubm.transform(clips)[0], np.hstack([posteriors.sum(axis=0), sums]), atol=2e-3)


def test_tempered_statistics_are_centred_on_the_training_frames():
    ubm = UBMStatistics(8)
    total = ubm.fit_transform(make_frames()).sum(axis=0)
    assert np.abs(ubm.drift_).max() > 0.3
    assert np.abs(total[:, 1:] / total[:, :1]).max() < 0.01
    assert ubm.set_params(temperature=1).fit(make_frames()).drift_ == 0


def test_tempered_supervectors_are_centred_too():
    stage = UBMMapSupervector(8)
    stage.fit(make_frames()).set_params(m_norm=False)
    offsets = stage.transform([np.vstack(make_frames())])[0] - stage.means_ / stage.variances_**0.5
    assert np.abs(offsets).max() < 0.01


def test_an_external_ubm_gives_textbook_statistics():
    clips = make_frames()
    ubm = UBMStatistics(8, temperature=1).fit(clips)
    external = UBMStatistics.from_parameters(ubm.weights_, ubm.means_, ubm.variances_)
    assert_array_equal(external.transform(clips), ubm.transform(clips))


def test_only_a_balanced_ubm_needs_labels_and_it_weighs_languages_equally():
    clips, y = make_frames(), ["gl"] * 5 + ["pt"]
    clips[-1] += 100
    for balance, weight in (False, 1 / 6), (True, 1 / 2):
        ubm = UBMStatistics(2, balance=balance).fit(clips, y)
        assert ubm.weights_[ubm.means_[:, 0].argmax()] == pytest.approx(weight, abs=0.01)
        assert get_tags(ubm).target_tags.required == balance


def test_supervectors_from_statistics_are_the_map_adapted_means():
    clips = make_frames()
    statistics = UBMStatistics(8, temperature=1).fit_transform(clips)
    direct = UBMMapSupervector(8, relevance=16, m_norm=False, whiten=False, temperature=1)
    expected = (direct.fit_transform(clips) - direct.means_) / np.sqrt(direct.variances_)
    vectors = MapSupervector(16, normalize=False).fit_transform(statistics)
    assert_allclose(vectors, expected.reshape(len(clips), -1), atol=1e-5)


def test_normalised_supervectors_follow_their_equation():
    X = np.array([[[5, 3, 0], [12, 0, -8]], [[1, 0, 0], [1, 0, 0]]])
    expected = [np.array([1, 0, 0, -2]) / np.sqrt(5), np.zeros(4)]
    assert_allclose(MapSupervector().fit_transform(X), expected)
