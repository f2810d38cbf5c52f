import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, softmax
from sklearn.metrics.pairwise import cosine_similarity

from fishervoice.audio import load
from fishervoice.neural._backends import NumpyBackend
from fishervoice.neural._checkpoint import Checkpoint
from fishervoice.neural._mel import compute_log_mel
from fishervoice.neural._whisper import load_encoder
from tests.neural.checkpoints import write_random_whisper


def test_gelu_matches_its_definition():
    inputs = np.r_[np.linspace(-12, 12, 100_001), -1e4, 1e4]
    expected = inputs * (1 + erf(inputs / np.sqrt(2))) / 2
    assert_allclose(NumpyBackend().apply_gelu(inputs.astype(np.float32)), expected, 0, 3e-5)


@pytest.mark.parametrize("scale", [1, 100])
def test_attention_matches_its_definition(scale):
    queries, keys, values = np.random.default_rng(0).standard_normal((3, 9, 2, 4), np.float32)
    weights = softmax(np.einsum("qhd,khd->hqk", scale * queries, keys), axis=2)
    expected = np.einsum("hqk,khd->qhd", weights, values)
    actual = NumpyBackend().apply_attention(scale * queries, keys, values)
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("sample_rate", [8000, 11025])
def test_log_mel_below_the_nyquist_frequency_is_independent_of_the_rate(clips, sample_rate):
    expected = compute_log_mel(load(clips[0], 16000), 16000, 80)[:50, :55]
    actual = compute_log_mel(load(clips[0], sample_rate), sample_rate, 80)[:50, :55]
    assert np.median(abs(actual - expected)) < 0.01
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.995


@pytest.fixture(scope="module")
def thirty_seconds(corpus):
    return np.concat([load(clip, 16000) for clip in corpus.clips[:12]])[: 30 * 16000]


def compare_with_transformers(transformers, torch, name, reference, samples):
    """Check the log-mel input and every layer's activations on both backends."""
    n_bands = reference.config.num_mel_bins
    extractor = transformers.WhisperFeatureExtractor(feature_size=n_bands)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    expected = []
    for layer in reference.layers:
        layer.fc2.register_forward_pre_hook(lambda _, inputs: expected.append(inputs[0][0].numpy()))
    with torch.inference_mode():
        reference(features)

    log_mel = compute_log_mel(samples, 16000, n_bands)
    assert_allclose(log_mel.T, features[0], atol=1e-4)
    for device in "cpu", "cpu:0":  # NumPy and torch
        checkpoint = Checkpoint.resolve(name, device=device, precision="float32")
        encoder = load_encoder(checkpoint, len(expected))
        for actual, units in zip(encoder.iterate_activations(log_mel), expected, strict=True):
            assert cosine_similarity(np.asarray(actual), units).diagonal().min() > 0.9999
            assert np.linalg.norm(np.asarray(actual) - units) < 1e-3 * np.linalg.norm(units)


@pytest.mark.parametrize("n_mel_bands", [80, 128])
def test_activations_match_transformers(transformers, torch, tmp_path, thirty_seconds, n_mel_bands):
    write_random_whisper(tmp_path, n_mel_bands=n_mel_bands, prefix="encoder.")
    reference = transformers.WhisperForAudioClassification.from_pretrained(tmp_path).encoder
    compare_with_transformers(transformers, torch, tmp_path, reference, thirty_seconds)


@pytest.mark.slow
def test_whisper_tiny_matches_transformers(transformers, torch, thirty_seconds):
    name = "openai/whisper-tiny"
    reference = transformers.WhisperModel.from_pretrained(name, dtype=torch.float32).encoder
    compare_with_transformers(transformers, torch, name, reference, thirty_seconds)
