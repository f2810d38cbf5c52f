"""Random augmentations that make read speech resemble calls, videos and archives."""

import io

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, sosfilt

SAMPLE_RATE = 16000
# libsndfile's format, subtype and range of compression levels.
CODECS = ("MP3", None, (0.8, 0.99)), ("OGG", "OPUS", (0.95, 1))


def change_speed(samples, rng, sounds):
    """Resample, which also shifts pitch and formants as another speaker would."""
    return soxr.resample(samples, round(160 * np.exp(rng.uniform(-0.2, 0.2))), 160)


def add_reverberation(samples, rng, sounds):
    times = np.arange(0, rng.uniform(0.15, 0.8), 1 / SAMPLE_RATE)
    response = rng.normal(size=len(times)) * 1e-3 ** (times / times[-1])
    response *= 10 ** (-rng.uniform(-3, 12) / 20) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)]


def mix(samples, background, snr):
    gain = samples.std() / (background.std() + 1e-9) * 10 ** (-snr / 20)
    return samples + gain * background


def add_sound(samples, rng, sounds):
    """Mix in music or an environmental noise; `sounds` holds a list of waveforms for each."""
    waveforms = sounds[rng.integers(len(sounds))]
    sound = waveforms[rng.integers(len(waveforms))]
    background = np.resize(np.roll(sound, rng.integers(len(sound))), len(samples))
    return mix(samples, background, rng.uniform(5, 25))


def add_stationary_noise(samples, rng, sounds):
    noise = equalize(rng.normal(size=len(samples)), rng, sounds, slope=rng.uniform(-35, 0))
    return mix(samples, noise, rng.uniform(8, 35))


def equalize(samples, rng, sounds, slope=0):
    """Apply a random smooth frequency response, tilted by `slope` dB over the band."""
    knots = np.linspace(0, 1, 10)
    gains = np.interp(np.linspace(0, 1, 257) ** 0.5, knots, rng.normal(0, 5, 10) + slope * knots)
    response = np.fft.fftshift(np.fft.irfft(10 ** (gains / 20))) * np.hanning(512)
    return fftconvolve(samples, response, "same")


def encode_and_decode(samples, sample_rate, **options):
    buffer = io.BytesIO()
    soundfile.write(buffer, 0.7 * samples / np.abs(samples).max(), sample_rate, **options)
    buffer.seek(0)
    return soundfile.read(buffer, len(samples))[0]


def apply_codec(samples, rng, sounds):
    container, codec, levels = CODECS[rng.integers(len(CODECS))]
    level = rng.uniform(*levels)
    return encode_and_decode(
        samples, SAMPLE_RATE, format=container, subtype=codec, compression_level=level
    )


def apply_telephone_channel(samples, rng, sounds):
    band = rng.uniform(100, 350), rng.uniform(3300, 3900)
    narrow = soxr.resample(samples, SAMPLE_RATE, 8000)
    narrow = sosfilt(butter(6, band, "bandpass", fs=8000, output="sos"), narrow)
    subtype = "ULAW" if rng.random() < 0.7 else "GSM610"
    decoded = encode_and_decode(narrow, 8000, format="WAV", subtype=subtype)
    return soxr.resample(decoded, 8000, SAMPLE_RATE)


# Each augmentation with its probability, in the order of a recording chain.
AUGMENTATIONS = {
    change_speed: 0.7,
    add_reverberation: 0.3,
    add_sound: 0.35,
    add_stationary_noise: 0.3,
    equalize: 0.6,
    apply_telephone_channel: 0.2,
    apply_codec: 0.3,
}


def augment(samples, rng, sounds):
    """Return a random variant of 16 kHz `samples`."""
    is_applied = rng.random(len(AUGMENTATIONS)) < list(AUGMENTATIONS.values())
    for augmentation, applies in zip(AUGMENTATIONS, is_applied, strict=True):
        if applies:
            samples = augmentation(samples, rng, sounds)
    return samples.astype(np.float32)
