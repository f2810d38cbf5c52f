"""Generated noise and reverberation for training variants."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fishervoice import make_pipeline
from fishervoice.audio import _noise
from tests.fixtures import get_sample_arrays


@pytest.mark.parametrize("rate", [4000, 22050])
@pytest.mark.parametrize(
    "add_noise", _noise._DEGRADATIONS[:3], ids=["coloured", "chords", "babble"]
)
def test_noise_is_mixed_at_5_to_20_db(add_noise, rate):
    samples, rng = get_sample_arrays()[0][0][0], np.random.default_rng(0)
    for _ in range(5):
        mixture = add_noise(samples, rate, rng)
        assert mixture.dtype == np.float32
        assert 5 <= 10 * np.log10(samples.var() / (mixture - samples).var()) <= 20


def test_reverberation_keeps_the_direct_path_and_decays():
    impulse = np.eye(1, 8000, dtype=np.float32)[0]
    response = _noise._add_reverberation(impulse, 8000, np.random.default_rng(0))
    assert response[0] == pytest.approx(1, abs=1e-4)
    assert 0.1 <= np.sum(response[1:] ** 2) <= 1
    assert np.abs(response[5600:]).max() < 1e-5


@pytest.mark.parametrize(
    ("probability", "expected_counts"), [(0, [0]), (0.5, range(6, 19)), (1, [24])]
)
def test_the_waveform_alone_seeds_the_noise(probability, expected_counts):
    count = 0
    for samples, rate in get_sample_arrays()[0]:
        mixture = _noise.add_random_noise(samples, rate, probability)
        assert_array_equal(_noise.add_random_noise(samples.copy(), rate, probability), mixture)
        count += mixture is not samples
    assert count in expected_counts


def test_only_speed_variants_get_noise():
    clips, languages, _ = get_sample_arrays()
    model = make_pipeline(M=2)[:2]

    def fit_means(**parameters):
        return model.set_params(**parameters).fit(clips[:2], languages[:2])["ubm"].means_

    assert not np.allclose(fit_means(noise=0), fit_means(noise=1))
    assert_array_equal(fit_means(noise=0, speeds=()), fit_means(noise=1))
