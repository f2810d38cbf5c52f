import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from fishervoice import VoiceActivityDetector
from fishervoice.audio import load
from fishervoice.datasets import load_sample
from fishervoice.vad import CONTEXT_DURATION
from tests.corpora import DATA, needs_data

SAMPLE_RATE = 8000
detect_speech = VoiceActivityDetector().detect_speech


def make_tone(duration, *frequencies):
    times = np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
    return sum(0.4 * np.sin(2 * np.pi * frequency * times) for frequency in frequencies)


def make_noise(duration, std):
    return np.random.default_rng(0).normal(0, std, round(duration * SAMPLE_RATE))


def get_mask(regions, duration):
    """Return whether the middle of each 5 ms is inside a region."""
    return regions.ravel().searchsorted(np.arange(0.0025, duration, 0.005)) % 2 == 1


NONSPEECH = {
    "beep": make_tone(0.5, 1000),
    "rings": np.tile(np.r_[make_tone(2, 440, 480), np.zeros(4 * SAMPLE_RATE)], 2),
    "dtmf": np.concatenate([np.r_[make_tone(0.1, f, 1336), np.zeros(800)] for f in (697, 852) * 4]),
    "hum": make_tone(3, 50, 150, 250, 350),
    "hiss": make_noise(10, 0.003),
    "burst": make_noise(0.5, 3),
    "silence": np.zeros(SAMPLE_RATE),
    "constant": np.full(SAMPLE_RATE, 0.3),
}


@pytest.fixture(scope="module")
def utterances():
    return [load(path, SAMPLE_RATE) for path in load_sample().clips[::7]]


@pytest.fixture(scope="module")
def recording(utterances):
    """Return 130 s of speech and other sounds, which span several blocks."""
    sounds = [*NONSPEECH.values()] * 4
    parts = [part for pair in zip(utterances, sounds, strict=False) for part in pair]
    samples = np.concatenate(parts)[: 130 * SAMPLE_RATE]
    return samples + make_noise(130, 1e-4)


def test_regions_are_sorted_disjoint_and_within_the_clip(recording):
    samples = recording[: 20 * SAMPLE_RATE + 37]
    regions = detect_speech(samples, SAMPLE_RATE)
    assert regions.dtype == np.float64
    assert regions.shape[0] > 2
    assert regions.shape[1] == 2
    assert (np.diff(regions.ravel()) > 0).all()
    assert regions[0, 0] >= 0


def test_last_region_ends_with_a_clip_that_is_cut_during_speech(utterances):
    assert detect_speech(utterances[0][:12_345], SAMPLE_RATE)[-1, 1] == 12_345 / SAMPLE_RATE


@pytest.mark.parametrize("duration", [1.5, 10])
def test_regions_cover_the_energy_of_the_bundled_sample(utterances, duration):
    for utterance in utterances:
        samples = utterance[: int(duration * SAMPLE_RATE)]
        energies = samples[: len(samples) // 40 * 40].reshape(-1, 40).var(axis=1)
        mask = get_mask(detect_speech(samples, SAMPLE_RATE), len(energies) * 0.005)
        assert energies[mask].sum() > 0.98 * energies.sum()


@pytest.mark.parametrize("sample_rate", [8000, 44_100])
@pytest.mark.parametrize("name", NONSPEECH)
def test_nonspeech_has_no_regions(name, sample_rate):
    samples = soxr.resample(NONSPEECH[name], SAMPLE_RATE, sample_rate)
    assert detect_speech(samples, sample_rate).shape == (0, 2)


# One DTMF digit that touches the speech can join it; the next starts 0.2 s later.
@pytest.mark.parametrize(("name", "tolerance"), [("beep", 0.025), ("burst", 0.025), ("dtmf", 0.2)])
def test_regions_exclude_an_adjacent_sound(utterances, name, tolerance):
    sound = NONSPEECH[name]
    for utterance in utterances[:8]:
        regions = detect_speech(np.r_[sound, utterance, sound], SAMPLE_RATE)
        expected = np.cumsum([len(sound), len(utterance)]) / SAMPLE_RATE
        assert expected[0] - tolerance <= regions[0, 0] < expected[0] + 0.2
        assert expected[1] - 0.2 < regions[-1, 1] <= expected[1] + tolerance


def test_speech_in_white_noise_is_detected(utterances):
    for samples in utterances:
        noisy = samples + make_noise(len(samples) / SAMPLE_RATE, samples.std() / 2)
        assert np.diff(detect_speech(noisy, SAMPLE_RATE)).sum() > 1


@pytest.mark.parametrize("n_samples", [0, 1, 2, 80, 799])
def test_tiny_input_has_no_regions(utterances, n_samples):
    assert detect_speech(utterances[0][4000:][:n_samples], SAMPLE_RATE).shape == (0, 2)


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (1e4, 0), (1e-20, 0), (1e20, 0), (1, 0.5)])
def test_regions_do_not_depend_on_gain_or_offset(recording, gain, offset):
    actual = detect_speech(gain * recording + offset, SAMPLE_RATE)
    np.testing.assert_array_equal(actual, detect_speech(recording, SAMPLE_RATE))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.uint16])
def test_integer_samples_give_the_regions_of_floats(utterances, dtype):
    samples = np.round(utterances[0] * 20_000) + 20_000 * (dtype is np.uint16)
    actual = detect_speech(samples.astype(dtype), SAMPLE_RATE)
    np.testing.assert_array_equal(actual, detect_speech(samples, SAMPLE_RATE))


@pytest.mark.parametrize("sample_rate", [11_025, 16_000, 22_050.5])
def test_regions_do_not_depend_on_the_sample_rate(recording, sample_rate):
    regions = detect_speech(soxr.resample(recording, SAMPLE_RATE, sample_rate), sample_rate)
    expected = get_mask(detect_speech(recording, SAMPLE_RATE), 130)
    assert np.mean(get_mask(regions, 130) == expected) > 0.99


@pytest.mark.parametrize("chunk_duration", [1, 13])
def test_chunks_with_context_give_the_regions_of_the_whole(recording, chunk_duration):
    masks = []
    for start in range(0, 130, chunk_duration):
        first, last = max(0, start - CONTEXT_DURATION), start + chunk_duration + CONTEXT_DURATION
        regions = detect_speech(recording[first * SAMPLE_RATE : last * SAMPLE_RATE], SAMPLE_RATE)
        masks.append(get_mask(regions + first - start, chunk_duration))
    expected = get_mask(detect_speech(recording, SAMPLE_RATE), 130)
    np.testing.assert_array_equal(np.concatenate(masks), expected)


def test_memory_does_not_grow_with_the_input():
    samples = np.broadcast_to(np.int16(0), 1800 * SAMPLE_RATE)
    tracemalloc.start()
    detect_speech(samples, SAMPLE_RATE)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6  # a float32 copy takes 58 MB


def test_threads_share_a_detector_and_read_only_samples(utterances):
    expected = [detect_speech(samples, SAMPLE_RATE).tolist() for samples in utterances]
    views = [np.broadcast_to(samples, samples.shape) for samples in utterances]
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda view: detect_speech(view, SAMPLE_RATE).tolist(), views))
    assert actual == expected


@pytest.mark.parametrize(
    ("samples", "sample_rate", "error", "message"),
    [
        (np.zeros((2, 8000)), 8000, ValueError, r"shape \(2, 8000\)"),
        ("call.wav", 8000, ValueError, "1-D array"),
        (np.zeros(8000, complex), 8000, ValueError, "dtype complex128"),
        (np.r_[np.zeros(8000), np.nan], 8000, ValueError, "NaN"),
        (np.r_[np.zeros(8000), np.inf], 16_000, ValueError, "infinite"),
        (np.zeros(8000), 16, ValueError, "sample_rate"),
        (np.zeros(8000), np.nan, ValueError, "sample_rate"),
        (np.zeros(8000), None, TypeError, "sample_rate"),
    ],
)
def test_invalid_input_raises(samples, sample_rate, error, message):
    with pytest.raises(error, match=message):
        detect_speech(samples, sample_rate)


@needs_data
@pytest.mark.parametrize("name", ["quiet-30dB.wav", "phone-ulaw.wav", "voice-note.opus"])
def test_regions_of_real_speech_survive_a_codec(name):
    actual, expected = (
        get_mask(detect_speech(load(DATA / "audio-forms" / file, SAMPLE_RATE), SAMPLE_RATE), 10)
        for file in (name, "reference.wav")
    )
    assert np.sum(actual & expected) > 0.9 * np.sum(actual | expected)
