"""Short clips share a call of `transform_batch`."""

from functools import partial
from itertools import starmap
from unittest import mock

import numpy as np
import pytest

from fishervoice import Cache, NoSpeechError
from fishervoice.audio import Augmentation
from fishervoice.execution import ClipFunction, apply_function, check_clips, wrap_speech
from tests.fixtures import RATE


def measure_duration(samples, sample_rate, speech_regions):
    if len(samples) == 7 * RATE:
        raise NoSpeechError("no speech: it lasts 7 s")
    return np.array(len(samples) / sample_rate)


def measure_durations(durations, cache=None, **options):
    """Return the negated durations of noises, and the size of each batch."""
    rng = np.random.default_rng(0)
    clips = [(np.resize(rng.normal(size=RATE), item * RATE), RATE) for item in durations]
    spy = mock.Mock(side_effect=partial(starmap, measure_duration))
    function = ClipFunction(
        measure_duration,
        RATE,
        partial(str, "duration"),
        detect_speech=False,
        transform_batch=spy,
        postprocess=np.negative,
    )
    results = apply_function(check_clips(clips).with_cache(cache), function, **options)
    return results, [len(call.args[0]) for call in spy.call_args_list]


def test_only_short_clips_that_the_cache_lacks_are_batched(tmp_path):
    assert measure_durations([1, 31, 2], Cache(tmp_path)) == ([-1, -31, -2], [2])
    assert measure_durations([1, 31, 2, 3], Cache(tmp_path)) == ([-1, -31, -2, -3], [1])


@pytest.mark.parametrize(("n_jobs", "sizes"), [(None, [12, 12, 12]), (2, [9, 9, 9, 9])])
def test_every_worker_gets_equal_batches(n_jobs, sizes):
    assert measure_durations([1] * 36, n_jobs=n_jobs) == ([-1] * 36, sizes)


def test_an_error_in_a_batch_belongs_to_its_clip():
    with pytest.raises(NoSpeechError, match="lasts 7 s") as raised:
        measure_durations([1, 7, 2])
    assert raised.value.index == 1


def test_an_excerpt_in_a_batch_does_not_retain_its_whole_clip():
    def measure_retained_bytes(batch):
        arrays = (samples if samples.base is None else samples.base for samples, *_ in batch)
        return [np.array(array.nbytes) for array in arrays]

    function = ClipFunction(
        measure_duration, RATE, str, detect_speech=False, transform_batch=measure_retained_bytes
    )
    noise = np.random.default_rng(0).normal(size=3 * RATE)
    excerpts = wrap_speech([noise] * 2, RATE).augment(
        [0, 1], [Augmentation(excerpt_duration=1)] * 2
    )
    assert apply_function(excerpts, function) == [4 * RATE] * 2
