"""Short-time energy of a waveform."""

import numpy as np

from .._base import Array, NoSpeechError

HOP_DURATION = 0.01
MIN_DURATION = 0.1
_BLOCK_HOPS = 4096


def compute_hop_energies(samples: Array, rate: float) -> Array:
    """Return the variance of each whole 10 ms of `samples`, which ignores a DC offset."""
    hop_length = round(HOP_DURATION * rate)
    hops = samples[: len(samples) // hop_length * hop_length].reshape(-1, hop_length)
    energies = np.empty(len(hops), np.float32)
    for start in range(0, len(hops), _BLOCK_HOPS):
        rows = slice(start, start + _BLOCK_HOPS)
        block = hops[rows] - hops[rows, :1]  # so that a constant gives exactly 0
        sums = block @ np.ones(hop_length, np.float32)
        energies[rows] = np.einsum("ij,ij->i", block, block) - sums * sums / hop_length
    return energies / hop_length


def estimate_loud_energy(energies: Array) -> float:
    """Return the energy of the loud frames, robust to a click and to long silence."""
    audible_count = int(np.count_nonzero(energies > 1e-6 * energies.max()))
    rank = len(energies) - 1 - max(min(audible_count // 10, 30), audible_count // 100)
    return float(np.partition(energies, rank)[rank])


def check_audible(samples: Array, rate: float) -> None:
    """Raise `NoSpeechError` for a waveform that is too short or silent."""
    if len(samples) < MIN_DURATION * rate:
        raise NoSpeechError(
            f"too short: it lasts {len(samples) / rate:.3f} s, and the minimum is {MIN_DURATION} s"
        )
    energies = compute_hop_energies(samples, rate)
    level = estimate_loud_energy(energies)
    # Real speech can be very quiet, but never also as stationary as dither.
    if level <= 0 or (level < 1e-6 and np.quantile(energies[energies > 0], 0.1) > level / 8):
        raise NoSpeechError("no speech: it is silent")
    duration = HOP_DURATION * np.count_nonzero(energies > 1e-6 * level)
    if duration < 0.8 * MIN_DURATION:
        raise NoSpeechError(f"no speech: its sound is too short, {duration:.2f} s")
