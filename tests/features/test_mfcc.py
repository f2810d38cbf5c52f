import numpy as np
import pytest
import python_speech_features as psf
import soundfile
from numpy.testing import assert_allclose
from scipy.fft import dct
from scipy.signal import lfilter
from scipy.stats import norm

from fishervoice import MFCCFeaturizer
from fishervoice.features import _temporal
from tests.corpora import DATA, needs_data
from tests.fixtures import get_sample_arrays

RAW = {"detect_speech": False, "normalize_mean": False, "normalize_variance": False}


def extract_features(clip, **settings):
    return MFCCFeaturizer(**settings).fit_transform([clip])[0]


def make_bursts(rate, seconds=3.31):
    """Noise whose level rises and falls like syllables."""
    time = np.arange(int(rate * seconds)) / rate
    return 0.1 * np.random.default_rng(0).normal(size=len(time)) * (1.1 + np.sin(20 * time))


@pytest.mark.parametrize(
    ("rate", "n_fft"), [(8000, 256), (16000, 512), (22050, 1024), (48000, 2048)]
)
@pytest.mark.parametrize("energy", ["log", "c0"])
def test_equals_python_speech_features(rate, n_fft, energy):
    signal = make_bursts(rate)
    static = psf.mfcc(signal, rate, nfft=n_fft, winfunc=np.hamming, appendEnergy=energy == "log")
    slope = psf.delta(static, 2)
    actual = extract_features(
        (signal, rate), analysis_rate=rate, band=(0, rate / 2), n_filters=26, energy=energy, **RAW
    )
    assert actual.dtype == np.float32
    assert_allclose(actual, np.hstack([static, slope, psf.delta(slope, 2)]), atol=1e-3)


@needs_data
@pytest.mark.parametrize(("number", "low", "preemphasis"), [(2, 0, 0), (3, 20, 0), (4, 0, 0.97)])
def test_equals_htk(number, low, preemphasis):
    directory = DATA / "reference" / "htk"
    expected = np.fromfile(directory / f"features{number}.htk", ">f4", offset=12).reshape(142, 39)
    settings = {"band": (low, 8000), "n_filters": 23, "preemphasis": preemphasis}
    actual = extract_features(
        directory / "speech.wav", convention="htk", analysis_rate=16000, **settings, **RAW
    )
    assert_allclose(actual, expected, atol=1e-3)


def test_htk_magnitude_and_normalised_energy_follow_the_formulas():
    signal = make_bursts(8000, 0.5)
    signal[:800] *= 1e-3
    frames = np.array([signal[i : i + 200] for i in range(0, len(signal) - 199, 80)]) * 32768
    log_energy = np.log((frames**2).sum(axis=1))
    floored = np.maximum(log_energy, log_energy.max() - 5 * np.log(10))
    frames = frames - 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    spectra = np.abs(np.fft.rfft(frames * np.hamming(200), 256))
    mel = 1127 * np.log(1 + np.arange(129) * 8000 / 256 / 700)
    edges = np.linspace(0, mel[-1], 25)
    filters = np.array([np.interp(mel, edges[i : i + 3], [0, 1, 0]) for i in range(23)])
    order = np.arange(1, 13)
    cosines = np.sqrt(2 / 23) * np.cos(np.pi / 23 * np.outer(np.arange(23) + 0.5, order))
    expected = (
        np.log(np.maximum(spectra @ filters.T, 1)) @ cosines * (1 + 11 * np.sin(np.pi * order / 22))
    )

    settings = {"spectrum": "magnitude", "energy": "normalized", "band": (0, 4000), "n_filters": 23}
    actual = extract_features((signal, 8000), convention="htk", deltas=0, **settings, **RAW)
    assert_allclose(actual[:, :12], expected, atol=1e-3)
    assert_allclose(actual[:, 12], 1 - 0.1 * (log_energy.max() - floored), atol=1e-4)


@pytest.mark.parametrize("mean", [True, False])
@pytest.mark.parametrize("variance", [True, False])
def test_normalisation_switches(mean, variance):
    clip = (make_bursts(8000), 8000)
    expected = extract_features(clip, **RAW)
    expected = (expected - mean * expected.mean(axis=0)) / expected.std(axis=0) ** variance
    actual = extract_features(
        clip, detect_speech=False, normalize_mean=mean, normalize_variance=variance
    )
    assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("convention", ["python_speech_features", "htk"])
@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (1e-25, 0), (1e25, 0), (1, 0.4)])
def test_level_and_offset_do_not_matter(convention, gain, offset):
    signal = get_sample_arrays()[0][0][0].astype(float)
    changed = extract_features((signal * gain + offset, 8000), convention=convention)
    assert_allclose(changed, extract_features((signal, 8000), convention=convention), atol=5e-3)


def test_compression_follows_its_formula_and_ignores_the_channel_gain():
    signal = make_bursts(8000)
    bands = psf.fbank(signal, 8000, nfilt=24, nfft=256, winfunc=np.hamming)[0]
    compressed = ((bands / bands.mean(axis=0) + 1e-4) ** 0.1 - 1) / 0.1
    expected = psf.lifter(dct(compressed, norm="ortho")[:, :13])
    settings = {"compression": 0.1, "energy": "c0", "deltas": 0, "band": (0, 4000)}
    for gain in 1, 0.01:
        assert_allclose(
            extract_features((gain * signal, 8000), **settings, **RAW), expected, atol=1e-3
        )


def test_detect_speech_drops_long_silence():
    speech = get_sample_arrays()[0][0][0]
    hiss = 1e-4 * np.random.default_rng(1).normal(size=80_000)
    clip = (np.concatenate([np.zeros(80_000), speech, hiss]), 8000)
    assert 100 <= len(extract_features(clip)) <= 165
    assert len(extract_features(clip, detect_speech=False)) == 2149


def test_a_lower_training_rate_narrows_the_analysis(tmp_path):
    soundfile.write(tmp_path / "narrow.wav", make_bursts(8000), 8000)
    stage = MFCCFeaturizer(analysis_rate=16000, band=(0, 8000), detect_speech=False)
    assert stage.fit([(make_bursts(48000), 48000)]).analysis_rate_ == 16000
    frames = stage.fit_transform([(make_bursts(48000), 48000), tmp_path / "narrow.wav"])
    assert stage.analysis_rate_ == 8000
    assert frames[0].shape == frames[1].shape


@pytest.mark.parametrize(("n", "d", "p", "k"), [(7, 1, 3, 7), (3, 2, 1, 4)])
def test_shifted_deltas(n, d, p, k):
    actual = extract_features(
        (make_bursts(8000, 0.5), 8000), n_cepstra=7, deltas=0, sdc=(n, d, p, k), **RAW
    )

    def get_frame(t):
        return actual[np.clip(t, 0, len(actual) - 1), :n]

    expected = [
        np.hstack([get_frame(t + i * p + d) - get_frame(t + i * p - d) for i in range(k)])
        for t in range(len(actual))
    ]
    assert_allclose(actual[:, 7:], expected, atol=1e-5)


@pytest.mark.parametrize("length", [1, 40, 300, 301, 302, 700, 4500])
def test_warping_equals_a_rank_loop(length):
    frames = np.random.default_rng(0).normal(size=(length, 3)).round(2).astype(np.float32)
    size = min(301, length)
    ranks = [
        (frames[np.clip(t - 150, 0, length - size) :][:size] < frames[t]).sum(axis=0)
        for t in range(length)
    ]
    assert_allclose(
        _temporal.warp_features(frames, 301), norm.ppf((np.array(ranks) + 0.5) / size), atol=1e-6
    )


def test_rasta_equals_its_transfer_function():
    frames = np.random.default_rng(0).normal(5, 1, size=(200, 3)).astype(np.float32)
    causal = lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], frames - frames.mean(axis=0), axis=0)
    assert_allclose(_temporal.apply_rasta(frames)[:-2], causal[2:], atol=1e-4)


@pytest.mark.parametrize(
    "setting",
    [
        {"band": (0, 5000)},
        {"band": 3},
        {"sdc": (14, 1, 3, 7)},
        {"sdc": "7-1-3-7"},
        {"window": 25},
        {"n_cepstra": 30},
        {"convention": "kaldi"},
        {"compression": 2},
        {"warp": True},
        {"rasta": "no"},
    ],
    ids=str,
)
def test_invalid_parameter_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        extract_features((make_bursts(8000), 8000), **setting)
