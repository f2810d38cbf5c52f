import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, softmax

from fishervoice.audio import load
from fishervoice.neural import EXACT, Shortcuts
from fishervoice.neural._backends import NumpyBackend
from fishervoice.neural._checkpoint import Checkpoint
from fishervoice.neural.whisper._mel import compute_log_mel
from fishervoice.neural.whisper._network import load_network
from tests.neural.checkpoints import (
    N_UNITS,
    make_whisper_tensors,
    write_checkpoint,
    write_random_whisper,
)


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


def encode_noise(directory, shortcuts, frame_weights, device="cpu"):
    """Return the sums of layers 2 and 3, and the outputs, for a window for each of the weights."""
    checkpoint = Checkpoint.resolve(directory, device=device, precision="float32")
    rng = np.random.default_rng(0)
    log_mels = [rng.standard_normal((2 * len(item), 80), np.float32) for item in frame_weights]
    return load_network(checkpoint, None, shortcuts)[0].encode_windows(
        log_mels, frame_weights, (2, 3)
    )


def test_decimated_layer_computes_every_second_frame_of_a_long_window_exactly(random_whisper):
    weights = [np.resize(np.float32([0, 1, 2, 2]), size) for size in (240, 99)]
    merged = [np.resize(np.float32([1, 0, 4, 0]), 240), weights[1]]
    sums, outputs = encode_noise(random_whisper, Shortcuts((3,)), weights)
    assert_allclose(sums[:, :N_UNITS], encode_noise(random_whisper, EXACT, weights)[0][:, :N_UNITS])
    expected_sums, expected_outputs = encode_noise(random_whisper, EXACT, merged)
    assert_allclose(sums[:, N_UNITS:], expected_sums[:, N_UNITS:], atol=1e-4)
    assert_allclose(outputs[0], expected_outputs[0][::2], atol=1e-4)
    assert_allclose(outputs[1], expected_outputs[1], atol=1e-4)


def test_pruning_removes_only_units_with_small_weights(tmp_path):
    config, tensors = make_whisper_tensors()
    tensors["model.encoder.layers.0.fc2.weight"][:, :10] *= 1e-3
    decayed = write_checkpoint(tmp_path / "decayed", config, tensors)
    tensors["model.encoder.layers.0.fc2.weight"][:, :10] = 0
    zeroed = write_checkpoint(tmp_path / "zeroed", config, tensors)
    weights = [np.ones(20, np.float32)]
    expected = encode_noise(zeroed, EXACT, weights)[0]
    assert_allclose(encode_noise(decayed, Shortcuts((), 1), weights)[0], expected, atol=1e-4)
    assert abs(encode_noise(decayed, EXACT, weights)[0] - expected).max() > 1e-3


def test_torch_takes_the_same_shortcuts(torch, random_whisper):
    arguments = random_whisper, Shortcuts((2,), 1), [np.ones(151, np.float32)] * 2
    assert_allclose(encode_noise(*arguments, "cpu:0")[0], encode_noise(*arguments)[0], atol=1e-2)


@pytest.fixture(scope="module")
def thirty_seconds(corpus):
    return np.concat([load(clip, 16000) for clip in corpus.clips[:12]])[: 30 * 16000]


def compare_with_transformers(transformers, torch, name, samples):
    """Check the log-mel input, each layer's activations and the logits, on both backends."""
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype="float32")
    config, expected = reference.config, []
    extractor = transformers.WhisperFeatureExtractor(feature_size=config.num_mel_bins)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    for layer in reference.model.encoder.layers:
        layer.fc2.register_forward_pre_hook(lambda _, inputs: expected.append(inputs[0][0].numpy()))
    start = config.decoder_start_token_id
    with torch.inference_mode():
        logits = reference(features, decoder_input_ids=torch.tensor([[start]])).logits[0, 0].numpy()
    first_task = config.vocab_size - 1507
    expected_logits = logits[[*range(start + 1, first_task), first_task + 4]]

    log_mel = compute_log_mel(samples, 16000, config.num_mel_bins)
    assert_allclose(log_mel.T, features[0], atol=1e-4)
    weights = np.random.default_rng(0).standard_normal(1500, np.float32)
    expected_sums = (weights @ np.array(expected)).ravel()
    for device in "cpu", "cpu:0":  # NumPy and torch
        checkpoint = Checkpoint.resolve(name, device=device, precision="float32")
        encoder, decoder = load_network(checkpoint, None)
        sums, outputs = encoder.encode_windows([log_mel], [weights], (1, len(expected)))
        assert np.linalg.norm(sums - expected_sums) < 1e-3 * np.linalg.norm(expected_sums)
        actual_logits = decoder.compute_logits(outputs)[0]
        assert_allclose(actual_logits, expected_logits, atol=2e-3 * expected_logits.std())


@pytest.mark.slow
@pytest.mark.parametrize("n_mel_bands", [80, 128])
def test_network_matches_transformers(transformers, torch, tmp_path, thirty_seconds, n_mel_bands):
    write_random_whisper(tmp_path, n_mel_bands=n_mel_bands)
    compare_with_transformers(transformers, torch, tmp_path, thirty_seconds)


@pytest.mark.slow
def test_whisper_tiny_matches_transformers(transformers, torch, thirty_seconds):
    compare_with_transformers(transformers, torch, "openai/whisper-tiny", thirty_seconds)
