"""Generated sounds for `train_vad.py`: telephone tones, noise, music and synthetic speech."""

import make_sample
import numpy as np
from scipy.signal import iirpeak, lfilter
from soxr import resample

from fishervoice.vad import DETECTOR_SAMPLE_RATE as SAMPLE_RATE

CALL_TONES = [(440, 480), (400, 450), (350, 440), (480, 620), (425,), (400,), (1000,), (1400,)]
DTMF_TONES = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477, 1633)]
ESPEAK_LANGUAGES = "en de es fi fr it pt pl tr sv nl cs hu id sw ro"
ESPEAK_VARIANTS = """
m1 m2 m3 m4 m5 m6 m7 m8 f1 f2 f3 f4 f5 klatt klatt2 klatt3 Alex Alicia Gene Lee Mario adam anika
aunty belinda boris david ed grandma grandpa john linda max paul quincy rob shelby steph zac
"""


def sample_log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def make_silence(rng, n_samples):
    return np.zeros(n_samples, np.float32)


def make_hiss(rng, n_samples):
    """Return steady white or coloured noise."""
    noise = rng.standard_normal(n_samples, np.float32)
    return lfilter([1], [1, -rng.uniform(0, 0.99)], noise) if rng.random() < 0.6 else noise


def make_noise(rng, n_samples):
    """Return hiss that is steady, modulated, or shaped as decaying impacts."""
    noise = make_hiss(rng, n_samples)
    if rng.random() < 0.25:
        noise *= np.exp(rng.uniform(0.3, 2) * make_contour(rng, n_samples, rng.uniform(1, 12)))
    elif rng.random() < 0.2:
        impulses = rng.random(n_samples) < sample_log_uniform(rng, 1, 20) / SAMPLE_RATE
        noise *= lfilter([1], [1, 1 / sample_log_uniform(rng, 5, 1000) - 1], impulses)
    return noise


def make_harmonics(rng, frequencies, amplitudes):
    """Return a periodic wave with an instantaneous frequency and its harmonics' amplitudes."""
    amplitudes = amplitudes[: max(1, int(SAMPLE_RATE / 2 / frequencies.max()))]
    wavetable = np.fft.irfft(np.r_[0, amplitudes], 4096) * 2048
    phases = rng.random() + np.cumsum(frequencies / SAMPLE_RATE)
    return wavetable[(phases * 4096).astype(int) % 4096]


def sample_timbre(rng):
    """Return the amplitudes of 60 harmonics."""
    amplitudes = np.arange(1.0, 61) ** -rng.uniform(0.3, 3) * rng.lognormal(0, rng.random(), 60)
    amplitudes[1::2] *= rng.choice([0.05, 1, 1])
    return amplitudes


def make_tones(rng, n_samples):
    """Return beeps, ring tones, busy tones or DTMF digits."""
    on_length = int(SAMPLE_RATE * sample_log_uniform(rng, 0.05, 4))
    period = on_length + int(SAMPLE_RATE * sample_log_uniform(rng, 0.03, 2))
    times = np.arange(on_length) / SAMPLE_RATE
    random_tones = [(sample_log_uniform(rng, 150, 3500),) for _ in range(rng.integers(1, 4))]
    call_tone = CALL_TONES[rng.integers(len(CALL_TONES))]
    choices = [DTMF_TONES, [call_tone], random_tones][rng.integers(3)]
    tones = np.zeros(n_samples + period)
    for start in range(0, n_samples, period):
        for frequency in choices[rng.integers(len(choices))]:
            tones[start : start + on_length] += np.sin(2 * np.pi * frequency * times)
    return tones[:n_samples] if rng.random() < 0.5 else tones[:n_samples][::-1]


def make_buzz(rng, n_samples):
    """Return mains hum, a siren or a sweep."""
    times = np.arange(n_samples) / SAMPLE_RATE
    depth = rng.choice([0, rng.uniform(0, 0.6)])
    modulation = np.exp(depth * np.sin(2 * np.pi * sample_log_uniform(rng, 0.1, 8) * times))
    return make_harmonics(rng, sample_log_uniform(rng, 45, 1500) * modulation, sample_timbre(rng))


def apply_resonances(rng, samples):
    """Apply one to three fixed resonances, as of an instrument's body or an animal's throat."""
    for _ in range(rng.integers(1, 4)):
        peak = iirpeak(sample_log_uniform(rng, 250, 3300), rng.uniform(2, 8), SAMPLE_RATE)
        samples = samples + rng.uniform(2, 12) * lfilter(*peak, samples)
    return samples


def make_contour(rng, n_samples, knot_rate):
    """Return a piecewise linear curve through `knot_rate` standard normal values a second."""
    knots = rng.standard_normal(2 + int(n_samples / SAMPLE_RATE * knot_rate))
    return np.interp(np.linspace(0, len(knots) - 1, n_samples), np.arange(len(knots)), knots)


def make_calls(rng, n_samples):
    """Return repeated high-pitched calls, like cries, barks or birdsong."""
    pitch, timbre = sample_log_uniform(rng, 330, 1600), sample_timbre(rng)
    duration, roughness = sample_log_uniform(rng, 0.12, 1.2), sample_log_uniform(rng, 0.001, 0.08)
    calls = []
    while sum(map(len, calls)) < n_samples:
        length = int(SAMPLE_RATE * duration * rng.uniform(0.6, 1.5))
        arch = np.sin(np.pi * np.linspace(0, 1, length) ** rng.uniform(0.4, 1.2))
        bend = rng.uniform(0, 0.4) * (arch - 0.5) + 0.07 * make_contour(rng, length, 8)
        bend += roughness * make_contour(rng, length, 300)
        call = make_harmonics(rng, pitch * np.exp(bend), timbre)
        call += 2 * roughness * rng.standard_normal(length)
        envelope = arch * np.exp(0.4 * make_contour(rng, length, 10))
        calls += [call * envelope, np.zeros(int(length * sample_log_uniform(rng, 0.1, 2)))]
    return apply_resonances(rng, np.concatenate(calls)[:n_samples])


def make_instrument(rng, n_samples, beat_length, is_drum):
    """Return random notes of one synthesizer patch."""
    timbres, root = [sample_timbre(rng) for _ in range(2)], 41 * 2 ** (rng.integers(48) / 12)
    attack, decay = sample_log_uniform(rng, 0.002, 0.1), sample_log_uniform(rng, 0.05, 3)
    vibrato = rng.choice([0, 0.03]) * rng.random()
    glide = rng.choice([0, 0, rng.normal(0, 0.2)]) + is_drum * rng.random()
    sweep_rate = rng.choice([0, sample_log_uniform(rng, 2, 30)])
    detuning = rng.choice([0, 0, 1.005, 1.012, 1.26, 1.5])
    beat_counts, density = rng.choice([1, 1, 2, 2, 3, 4, 6], 3), rng.uniform(0.6, 1.2)
    notes = []
    while sum(map(len, notes)) < n_samples:
        times = np.arange(beat_length * rng.choice(beat_counts)) / SAMPLE_RATE
        bend = 1 + vibrato * np.sin(35 * times) + abs(glide) * np.exp(-25 * times)
        frequencies = root * 2 ** (rng.integers(13) / 12) * bend ** np.sign(glide + 1e-9)
        note = make_harmonics(rng, frequencies, timbres[0]) * np.exp(-sweep_rate * times)
        note += make_harmonics(rng, frequencies * (detuning or 1), timbres[1])
        if is_drum:
            note = (note * rng.random() + rng.standard_normal(len(times))) * np.exp(-12 * times)
        envelope = np.minimum(np.minimum(times, times[::-1]) / attack, 1) * np.exp(-times / decay)
        notes.append(note * envelope * rng.uniform(0.5, 1) * (rng.random() < density))
    samples = np.concatenate(notes)[:n_samples]
    return apply_resonances(rng, samples) if rng.random() < 0.6 else samples


def make_music(rng, n_samples):
    """Return up to four instruments that play on a common beat."""
    beat_length = int(SAMPLE_RATE * rng.uniform(0.07, 0.3))
    tracks = [
        make_instrument(rng, n_samples, beat_length, index > 0 and rng.random() < 0.35)
        for index in range(rng.integers(1, 5))
    ]
    return sum(rng.uniform(0.2, 1) * track / (track.std() + 1e-9) for track in tracks)


def synthesize_pseudowords(rng):
    """Return pseudowords spoken by a random espeak-ng voice."""
    onsets, vowels = [*"bdfghjklmnprstv", "st", "tr", "sch", ""], [*"aeiou", "ai", "en", "ar", "os"]
    words = [
        "".join(rng.choice(onsets) + rng.choice(vowels) for _ in range(rng.integers(1, 4)))
        for _ in range(12)
    ]
    voice = f"{rng.choice(ESPEAK_LANGUAGES.split())}+{rng.choice(ESPEAK_VARIANTS.split())}"
    samples = make_sample.synthesize_speech(
        " ".join(words), voice, rng.integers(25, 80), rng.integers(130, 200)
    )
    return resample(samples, make_sample.SAMPLE_RATE, SAMPLE_RATE).astype(np.float32)
