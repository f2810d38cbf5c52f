from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import NoSpeechError
from fishervoice.neural._checkpoint import Checkpoint
from fishervoice.neural._pooling import pool_activations
from fishervoice.neural._whisper import load_encoder
from tests.neural.checkpoints import N_UNITS


@pytest.fixture(scope="module")
def encoder(random_whisper):
    return load_encoder(Checkpoint.resolve(random_whisper, precision="float32"), 3)


def pool(encoder, samples, regions, **options):
    return pool_activations(encoder, samples, 16000, np.array(regions), **options)


def spy_on_windows(encoder):
    return patch.object(encoder, "sum_activations", wraps=encoder.sum_activations)


def test_context_is_encoded_but_only_speech_is_averaged(encoder, samples):
    with spy_on_windows(encoder) as spy:
        means = pool(encoder, samples, [[0.51, 1.51]])
    log_mel = spy.call_args.args[0]
    assert len(log_mel) == 25 + 100 + 25
    per_hop = np.repeat(list(encoder.iterate_activations(log_mel)), 2, axis=1)
    assert (means.shape, means.dtype) == ((3, N_UNITS), np.float32)
    assert_allclose(means, per_hop[:, 25:125].mean(axis=1), atol=1e-5)
    assert_array_equal(pool(encoder, samples, [[0.51, 1.51]], first_layer=2), means[1:])


def test_audio_outside_the_regions_and_their_context_is_ignored(encoder, samples):
    noise = np.random.default_rng(0).standard_normal(3 * 16000, np.float32) * 10
    with_noise = np.concat([noise, samples[:32000], noise, samples[:32000]])
    expected = pool(encoder, np.tile(samples[:32000], 2), [[0.5, 1.5], [2.5, 3.5]])
    assert_array_equal(pool(encoder, with_noise, [[3.5, 4.5], [8.5, 9.5]]), expected)


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (32768, 0), (1, 0.2)])
def test_level_and_dc_offset_are_removed(encoder, samples, gain, offset):
    actual = pool(encoder, samples * gain + offset, [[0.2, 1.8]])
    assert_allclose(actual, pool(encoder, samples, [[0.2, 1.8]]), atol=1e-3)


def test_digital_silence_around_a_clip_is_ignored(encoder, samples):
    actual = pool(encoder, np.pad(samples[:32000], 16000), [[1, 3]])
    assert_array_equal(actual, pool(encoder, samples[:32000], [[0, 2]]))


def test_all_of_a_long_clip_is_encoded_in_bounded_windows(encoder):
    noise = np.random.default_rng(0).standard_normal(40 * 16000, np.float32)
    with spy_on_windows(encoder) as spy:
        means = pool(encoder, noise, [[0, 40]])
    assert [len(call.args[0]) for call in spy.call_args_list] == [1334, 1333, 1333]
    sums = sum(encoder.sum_activations(*call.args) for call in spy.call_args_list)
    assert_allclose(means, sums / 4000, atol=1e-6)


@pytest.mark.parametrize("regions", [np.empty((0, 2)), [[0, 1]]], ids=["empty", "silent"])
def test_regions_without_speech_raise(encoder, regions):
    with pytest.raises(NoSpeechError, match="speech_regions"):
        pool(encoder, np.zeros(16000, np.float32), regions)
