"""The energy gate that selects frames inside speech regions."""

import numpy as np

from .._base import Array
from ..audio import estimate_loud_energy

_MIN_RELATIVE_ENERGY = 1e-3  # 30 dB below the loud frames
_MARGIN_FRAMES = 3  # kept on each side, for weak consonants


def select_loud_frames(energies: Array) -> Array:
    """Return a mask of the frames near the clip's loud level, and of their neighbours."""
    is_loud = energies >= _MIN_RELATIVE_ENERGY * estimate_loud_energy(energies)
    counts = np.convolve(is_loud.astype(np.float32), np.ones(2 * _MARGIN_FRAMES + 1, np.float32))
    mask: Array = counts[_MARGIN_FRAMES : _MARGIN_FRAMES + len(energies)] > 0
    return mask
