from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from fishervoice.phonotactics import _units, _viterbi
from fishervoice.phonotactics._training import TrainingSettings, discover_units, train_phones
from fishervoice.phonotactics._units import Decoder, Units, extract_units


def make_random_units(rng, n_states, n_units, n_gaussians=2):
    shape = n_gaussians, n_states, n_units
    weights = rng.uniform(0.2, 1, shape)
    return Units(
        rng.uniform(0.1, 0.9, shape[1:]),
        weights / weights.sum(axis=0),
        rng.normal(size=(*shape, 2)),
        rng.uniform(0.5, 2, (*shape, 2)),
    )


def make_random_clips(rng, *lengths):
    return [1.5 * rng.normal(size=(length, 2)).astype(np.float32) for length in lengths]


def search_exhaustively(units, frames, sequences, penalty=0):
    """Return the labels of the best alignment of the frames to any of the sequences."""
    n_states, n_units = units.stay.shape
    densities = norm.logpdf(frames[:, None, None, None], units.means, np.sqrt(units.variances))
    emissions = logsumexp(densities.sum(axis=-1), axis=1, b=units.weights)
    candidates = []
    for sequence, moves in product(sequences, product([0, 1], repeat=len(frames) - 1)):
        states = [(state, unit) for unit in sequence for state in range(n_states)]
        if sum(moves) == len(states) - 1:
            path = [states[index] for index in np.cumsum([0, *moves])]
            score = -penalty * len(sequence)
            for emission, state_index, leaves in zip(emissions, path, [*moves, 1], strict=True):
                score += emission[state_index] + np.log(
                    1 - units.stay[state_index] if leaves else units.stay[state_index]
                )
            candidates.append((score, [state * n_units + unit for state, unit in path]))
    return max(candidates)[1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", [-1, 0, 2])
@pytest.mark.parametrize(("n_states", "lengths"), [(1, [1, 5, 3]), (2, [7, 2, 5]), (3, [3, 9, 7])])
def test_decoding_finds_the_best_of_all_paths(n_states, lengths, penalty, seed):
    rng = np.random.default_rng(seed)
    units, clips = make_random_units(rng, n_states, 3), make_random_clips(rng, *lengths)
    for frames, path in zip(clips, Decoder(units, penalty).decode_clips(clips), strict=True):
        counts = range(1, len(frames) // n_states + 1)
        sequences = [item for count in counts for item in product(range(3), repeat=count)]
        assert path.tolist() == search_exhaustively(units, frames, sequences, penalty)


@pytest.mark.parametrize("seed", range(6))
def test_alignment_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    units, clips = make_random_units(rng, 2, 3), make_random_clips(rng, 10, 4, 9, 6)
    transcriptions = [np.array(sequence) for sequence in ([0, 2, 2], [1], [2, 0, 1, 0], [1, 1, 0])]
    for frames, sequence, path in zip(
        clips, transcriptions, Decoder(units).align_clips(clips, transcriptions), strict=True
    ):
        assert path.tolist() == search_exhaustively(units, frames, [sequence])


def test_repeated_unit_is_extracted_twice():
    assert extract_units(np.array([1, 1, 3, 1, 3, 3, 0, 2]), 2).tolist() == [1, 1, 0]


def test_clips_with_fewer_frames_than_states_get_one_label_per_frame():
    rng = np.random.default_rng(0)
    decoder, clips = Decoder(make_random_units(rng, 3, 4)), make_random_clips(rng, 1, 2)
    assert [len(path) for path in decoder.decode_clips(clips)] == [1, 2]
    assert [len(path) for path in decoder.align_clips(clips, [np.array([0, 1])] * 2)] == [1, 2]


def test_batches_and_windows_leave_paths_unchanged(monkeypatch):
    rng = np.random.default_rng(0)
    decoder, clips = (
        Decoder(make_random_units(rng, 3, 5), 1),
        make_random_clips(rng, 40, 2300, 7, 760),
    )
    expected = list(decoder.decode_clips(clips))
    monkeypatch.setattr(_units, "_WINDOW_FRAMES", 10**6)
    monkeypatch.setattr(_viterbi, "_MAX_CELLS", 1)
    for path, unbatched in zip(expected, decoder.decode_clips(clips), strict=True):
        np.testing.assert_array_equal(path, unbatched)


def sample_hmm(rng, units, length):
    """Return a sequence without repeats, and frames drawn from its HMMs."""
    n_states, n_units = units.stay.shape
    sequence = rng.integers(1, n_units, length).cumsum() % n_units
    means = [
        units.means[0, state, unit]
        for unit in sequence
        for state in range(n_states)
        for _ in range(rng.geometric(1 - units.stay[state, unit]))
    ]
    return sequence, rng.normal(means).astype(np.float32)


def make_separable_units(rng, n_states, n_units):
    ones = np.ones((1, n_states, n_units, 6))
    stay = rng.uniform(0.5, 0.85, (n_states, n_units))
    return Units(stay, ones[..., 0], 4 * rng.normal(size=ones.shape), ones)


def test_a_flat_start_recovers_a_known_hmm():
    rng = np.random.default_rng(0)
    truth = make_separable_units(rng, 3, 5)
    transcriptions, clips = zip(*(sample_hmm(rng, truth, 4) for _ in range(300)), strict=True)
    _, units = train_phones(
        clips[20:], transcriptions[20:], 5, TrainingSettings(3, 1, 1, 0, 15, None, 0), None
    )
    np.testing.assert_allclose(units.means, truth.means, atol=0.2)
    np.testing.assert_allclose(units.variances, truth.variances, atol=0.2)
    np.testing.assert_allclose(units.stay, truth.stay, atol=0.07)
    for sequence, path in zip(
        transcriptions[:20], Decoder(units).decode_clips(clips[:20]), strict=True
    ):
        assert extract_units(path, 5).tolist() == sequence.tolist()


def test_discovered_units_are_invariant_to_the_augmentation():
    rng = np.random.default_rng(0)
    truth = make_separable_units(rng, 1, 8)
    clips = []
    for _ in range(60):
        frames = sample_hmm(rng, truth, 20)[1]
        for speaker_offset in rng.normal(scale=3, size=3):
            with_speaker = np.column_stack([frames, np.full(len(frames), speaker_offset)])
            clips.append(rng.normal(with_speaker, 0.3).astype(np.float32))
    splicer, units = discover_units(clips, 2, 16, TrainingSettings(1, 1, 1, 0, 6, 4, 0), 0, None)
    paths = list(Decoder(units).decode_clips(map(splicer.transform_frames, clips)))
    assert len(np.unique(np.concatenate(paths))) >= 8
    variant_pairs = [
        pair for row in range(0, len(paths), 3) for pair in pairwise(paths[row : row + 3])
    ]
    assert np.mean([np.mean(first == second) for first, second in variant_pairs]) > 0.8
    assert np.abs(splicer.projection[-1]).max() < 0.1 * np.abs(splicer.projection).max()
