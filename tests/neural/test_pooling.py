from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import NoSpeechError
from fishervoice.neural._checkpoint import Checkpoint
from fishervoice.neural.whisper._encoder import WhisperEncoder
from fishervoice.neural.whisper._network import embed_speech
from tests.neural.checkpoints import N_LANGUAGES, N_UNITS


@pytest.fixture(scope="module")
def checkpoint(random_whisper):
    return Checkpoint.resolve(random_whisper, precision="float32")


def pool(checkpoint, samples, regions, layers=(1, 3), uses_decoder=False):
    return embed_speech(checkpoint, layers, uses_decoder, [(samples, 16000, np.array(regions))])[0]


def spy_on_windows():
    method = WhisperEncoder.encode_windows
    return patch.object(WhisperEncoder, "encode_windows", autospec=True, side_effect=method)


def test_context_is_encoded_but_only_speech_is_averaged(checkpoint, samples):
    with spy_on_windows() as spy:
        means = pool(checkpoint, samples, [[0.51, 1.51]])
    encoder, (log_mel,), *_ = spy.call_args.args
    assert len(log_mel) == 25 + 100 + 25
    weights = np.repeat([0, 1, 0], [25, 100, 25]).reshape(-1, 2).sum(axis=1, dtype=np.float32)
    assert (means.shape, means.dtype) == ((3 * N_UNITS,), np.float32)
    assert_allclose(means, encoder.encode_windows([log_mel], [weights], (1, 3))[0][0] / 100)
    assert_array_equal(pool(checkpoint, samples, [[0.51, 1.51]], (2, 3)), means[N_UNITS:])


def test_decoder_appends_centered_logits_and_the_duration(checkpoint, samples):
    vector = pool(checkpoint, samples, [[0.5, 1.75]], (1, 2), uses_decoder=True)
    activations, logits, others = np.split(vector, [2 * N_UNITS, -2])
    assert_array_equal(activations, pool(checkpoint, samples, [[0.5, 1.75]], (1, 2)))
    assert len(logits) == N_LANGUAGES
    assert abs(logits.mean()) < 1e-3 * logits.std()
    assert others[1] == pytest.approx(1.25)


def test_batch_changes_a_vector_only_by_rounding(checkpoint, samples):
    noise = np.random.default_rng(0).standard_normal(20 * 16000, np.float32)
    clips = [(samples, 16000, [[0, 0.3]]), (noise, 16000, [[0, 20]]), (samples, 8000, [[1, 3]])]
    expected = [embed_speech(checkpoint, (1, 3), True, [clip])[0] for clip in clips]
    assert_allclose(embed_speech(checkpoint, (1, 3), True, clips), expected, atol=1e-5)


def test_audio_outside_the_regions_and_their_context_is_ignored(checkpoint, samples):
    noise = np.random.default_rng(0).standard_normal(3 * 16000, np.float32) * 10
    with_noise = np.concat([noise, samples[:32000], noise, samples[:32000]])
    expected = pool(checkpoint, np.tile(samples[:32000], 2), [[0.5, 1.5], [2.5, 3.5]])
    assert_array_equal(pool(checkpoint, with_noise, [[3.5, 4.5], [8.5, 9.5]]), expected)


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (32768, 0), (1, 0.2)])
def test_level_and_dc_offset_are_removed(checkpoint, samples, gain, offset):
    actual = pool(checkpoint, samples * gain + offset, [[0.2, 1.8]])
    assert_allclose(actual, pool(checkpoint, samples, [[0.2, 1.8]]), atol=1e-3)


def test_digital_silence_around_a_clip_is_ignored(checkpoint, samples):
    actual = pool(checkpoint, np.pad(samples[:32000], 16000), [[1, 3]])
    assert_array_equal(actual, pool(checkpoint, samples[:32000], [[0, 2]]))


def test_all_of_a_long_clip_is_encoded_in_bounded_windows(checkpoint):
    noise = np.random.default_rng(0).standard_normal(40 * 16000, np.float32)
    with spy_on_windows() as spy:
        means = pool(checkpoint, noise, [[0, 40]])
    lengths = [list(map(len, call.args[1])) for call in spy.call_args_list]
    assert lengths == [[1334], [1333], [1333]]
    batches = (WhisperEncoder.encode_windows(*call.args)[0] for call in spy.call_args_list)
    sums = sum(batch.sum(axis=0) for batch in batches)
    assert_allclose(means, sums / 4000, atol=1e-6)


@pytest.mark.parametrize("regions", [np.empty((0, 2)), [[0, 1]]], ids=["empty", "silent"])
def test_regions_without_speech_raise(checkpoint, regions):
    with pytest.raises(NoSpeechError, match="speech_regions"):
        pool(checkpoint, np.zeros(16000, np.float32), regions)
