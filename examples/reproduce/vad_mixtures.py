"""Random labelled mixtures of speech and other sounds, for `train_vad.py`."""

import io

import numpy as np
import soundfile
import vad_sounds
from scipy import signal
from soxr import resample
from vad_corpus import label_frames
from vad_sounds import SAMPLE_RATE, sample_log_uniform

from fishervoice.vad._features import FRAME_RATE, HOP_LENGTH, compute_features

N_FRAMES = 4 * FRAME_RATE
EVENT_PROBABILITY = 0.1
HISS_PROBABILITY = 0.12
SPEECH_SOURCES = {
    "fleurs": 0.55,
    "common-voice": 0.27,
    "voxforge": 0.07,
    "speechocean": 0.05,
    "espeak": 0.06,
}
NONSPEECH_SOURCES = {
    "music": 0.27,
    "noise": 0.3,
    "generated-music": 0.18,
    "generated-calls": 0.05,
    vad_sounds.make_noise: 0.08,
    vad_sounds.make_tones: 0.08,
    vad_sounds.make_buzz: 0.025,
    vad_sounds.make_silence: 0.015,
}


def sample_key(rng, probabilities):
    return list(probabilities)[rng.choice(len(probabilities), p=list(probabilities.values()))]


def sample_gain(rng, low_db, high_db):
    return 10 ** (rng.uniform(low_db, high_db) / 20)


def normalize_level(samples):
    return samples / (samples.std() + 1e-9)


def add_reverberation(rng, samples):
    """Convolve with a direct path and an exponential tail, with an RT60 of 0.15 to 1.2 s."""
    length = int(SAMPLE_RATE * sample_log_uniform(rng, 0.15, 1.2) * 0.7)
    response = rng.standard_normal(length) * np.geomspace(1, 10**-2.1, length)
    response[0] = np.linalg.norm(response) * sample_gain(rng, -8, 12)
    return signal.fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def equalize(rng, samples):
    """Apply a random second-order filter."""
    numerator, denominator = rng.uniform(-0.45, 0.45, (2, 2))
    return signal.lfilter([1, *numerator], [1, *denominator], samples).astype(np.float32)


def simulate_channel(rng, samples):
    """Apply some of a band limit, clipping, coarse quantization and a telephone codec."""
    if rng.random() < 0.25:
        band = rng.uniform(100, 450), sample_log_uniform(rng, 2000, 3900)
        samples = signal.lfilter(*signal.butter(3, band, "bandpass", fs=SAMPLE_RATE), samples)
    samples = samples / (np.abs(samples).max() + 1e-9)
    if rng.random() < 0.08:
        samples = np.clip(samples * sample_gain(rng, 3, 20), -1, 1)
    if rng.random() < 0.1:
        buffer = io.BytesIO()
        codec = rng.choice(["GSM610", "ULAW", "IMA_ADPCM"])
        soundfile.write(buffer, 0.7 * samples, SAMPLE_RATE, codec, format="WAV")
        samples = soundfile.read(io.BytesIO(buffer.getvalue()))[0][: len(samples)]
    return samples.astype(np.float32)


class MixtureSampler:
    """Draw sequences of speech and non-speech segments from the waveforms of `load_corpus`."""

    def __init__(self, corpus, rng):
        self.corpus, self.rng = corpus, rng
        self.labels = {name: list(map(label_frames, corpus[name])) for name in SPEECH_SOURCES}

    def sample_nonspeech(self, n_samples):
        rng = self.rng
        source = sample_key(rng, NONSPEECH_SOURCES)
        if callable(source):
            return normalize_level(source(rng, n_samples)).astype(np.float32)
        recording = self.corpus[source][rng.integers(len(self.corpus[source]))]
        speed = 2 ** np.clip(rng.normal(0, 0.5), -1, 1.3)
        length = int(n_samples * speed) + 8
        start = rng.integers(len(recording))
        samples = recording.take(np.arange(start, start + length), mode="wrap")
        samples = resample(samples, speed, 1, "LQ")[:n_samples]
        if rng.random() < 0.15:
            samples = samples[::-1]
        if rng.random() < 0.25:
            samples = vad_sounds.apply_resonances(rng, samples)
        if rng.random() < 0.15:  # a tremolo at a syllabic rate
            samples = samples * np.exp(0.7 * vad_sounds.make_contour(rng, n_samples, 8))
        if rng.random() < 0.15:
            samples = add_reverberation(rng, samples)
        return normalize_level(equalize(rng, samples))

    def sample_speech(self, max_frames):
        """Return up to `max_frames` of one utterance at unit level, and its frame labels."""
        rng = self.rng
        source = sample_key(rng, SPEECH_SOURCES)
        index = rng.integers(len(self.corpus[source]))
        recording, labels = self.corpus[source][index], self.labels[source][index]
        # The fastest speeds raise the pitch and formants of adults to those of children.
        speed = rng.choice([1, rng.uniform(0.85, 1.15), rng.uniform(0.8, 1.4)])
        n_frames = min(max_frames, int((len(labels) - 1) / speed))
        n_source_frames = int(n_frames * speed) + 1
        start = rng.integers(len(labels) - n_source_frames + 1)
        samples = recording[start * HOP_LENGTH :][: n_source_frames * HOP_LENGTH + 8]
        samples = resample(samples / recording.std(), speed, 1, "LQ")[: n_frames * HOP_LENGTH]
        labels = labels[start + ((np.arange(n_frames) + 0.5) * speed).astype(int)]
        if rng.random() < 0.2:
            samples = add_reverberation(rng, samples)
            samples *= 1 if not (labels == 1).any() else 1 / (samples.std() + 1e-9)
        if rng.random() < HISS_PROBABILITY:
            hiss = vad_sounds.make_hiss(rng, len(samples))
            samples += normalize_level(hiss) * sample_gain(rng, -15, 3)
        elif rng.random() < 0.35:
            samples += self.sample_nonspeech(len(samples)) * sample_gain(rng, -30, -3)
        if rng.random() < 0.07:  # a very quiet recording spans few quantization levels
            samples = np.round(samples * sample_gain(rng, 0, 20))
        return equalize(rng, samples), labels

    def sample_isolated_event(self):
        """Return a word-length excerpt of speech or non-speech in silence, and sample labels."""
        rng = self.rng
        n_frames, is_speech = rng.integers(12, 36), rng.random() < 0.6
        event = self.sample_nonspeech(n_frames * HOP_LENGTH)
        while is_speech:
            event, event_labels = self.sample_speech(n_frames)
            if (event_labels == 1).all() and event.std() > 0.7:
                break
        samples, labels = np.zeros((2, N_FRAMES * HOP_LENGTH), np.float32)
        start = rng.integers(len(samples) - len(event))
        end, margin = start + len(event), 3 * HOP_LENGTH
        samples[start:end] = event * signal.windows.tukey(len(event), rng.uniform(0.1, 0.6))
        if is_speech:
            labels[max(0, start - 2 * margin) : end + 3 * margin] = np.nan
            labels[max(0, start - margin) : end + margin] = 1
        return add_reverberation(rng, samples) if rng.random() < 0.5 else samples, labels

    def sample_sequence(self):
        """Return one segment or alternating speech and non-speech, and sample labels."""
        rng = self.rng
        # Segment boundaries do not coincide with the frame grid.
        samples = np.zeros(N_FRAMES * HOP_LENGTH, np.float32)
        labels = np.zeros(N_FRAMES * HOP_LENGTH, np.float32)
        start, is_speech, is_sequence = 0, rng.random() < 0.4, rng.random() < 0.4
        while start < len(samples):
            duration = sample_log_uniform(rng, 0.6 if is_speech else 0.25, 4) if is_sequence else 4
            n_frames = round(duration * FRAME_RATE)
            if is_speech:
                segment, segment_labels = self.sample_speech(n_frames)
            else:
                segment = self.sample_nonspeech(n_frames * HOP_LENGTH)
                if rng.random() < 0.25:
                    segment += self.sample_nonspeech(len(segment)) * sample_gain(rng, -25, 0)
                segment *= sample_gain(rng, -35, 35)
            length = min(
                len(segment) - is_sequence * rng.integers(HOP_LENGTH), len(samples) - start
            )
            samples[start : start + length] = segment[:length]
            if is_speech:
                labels[start : start + length] = np.repeat(segment_labels, HOP_LENGTH)[:length]
            start += length
            is_speech = not is_speech
        return samples, labels

    def sample_mixture(self):
        """Return the features and the labels of `N_FRAMES` frames."""
        rng = self.rng
        is_event = rng.random() < EVENT_PROBABILITY
        samples, labels = self.sample_isolated_event() if is_event else self.sample_sequence()
        if rng.random() < (0.8 if is_event else 0.3):
            samples += vad_sounds.make_noise(rng, len(samples)) * sample_gain(rng, -60, -25)
        # A frame that overlaps a non-speech segment is non-speech.
        frame_labels = labels.reshape(N_FRAMES, HOP_LENGTH).min(axis=1)
        return compute_features(simulate_channel(rng, samples)), frame_labels
