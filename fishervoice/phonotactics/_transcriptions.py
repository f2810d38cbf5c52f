"""Validation and encoding of the phone transcriptions of training clips."""

from typing import Any

import numpy as np

from .._base import Array
from ..audio import HOP_DURATION
from ..execution import ClipList
from ._sequences import check_sequences, encode_sequences

_PAUSE = "<pause>"
MAX_DURATION = 60  # seconds; the cost of alignment is quadratic in a clip's length


def encode_phones(
    transcriptions: Any, clips: ClipList, rows: Array
) -> tuple[list[str], list[Array]]:
    """Return the phones of the clips at `rows`, and those clips' codes between two pauses."""
    sequences, _ = check_sequences(transcriptions, "transcriptions")
    if len(sequences) != len(clips):
        raise ValueError(f"There are {len(clips)} clips, but {len(sequences)} transcriptions.")
    for variant, sequence in zip(clips.variants, sequences, strict=True):
        if not sequence:
            raise ValueError(
                f"Clip {variant.origin} ({variant.clip.name}) has an empty transcription."
            )
    # Speech detection leaves some silence or noise at each end.
    padded = [[_PAUSE, *sequences[row], _PAUSE] for row in rows]
    padded, symbols = check_sequences(padded, "transcriptions")
    codes, lengths = encode_sequences(padded, symbols)
    return symbols, np.split(codes, lengths.cumsum()[:-1])


def check_lengths(clips: ClipList, arrays: list[Array], sequences: list[Array]) -> None:
    """Raise for a clip that is too long to align, or far too short for its transcription."""
    for variant, frames, sequence in zip(clips.variants, arrays, sequences, strict=True):
        name, phone_count = f"Clip {variant.origin} ({variant.clip.name})", len(sequence) - 2
        duration = len(frames) * HOP_DURATION * variant.augmentation.speed
        if duration > MAX_DURATION:
            raise ValueError(
                f"{name} contains {duration:.0f} s of speech; the limit with transcriptions is "
                f"{MAX_DURATION} s. Give its sentences as Clip(source, start=, end=)."
            )
        if phone_count > len(frames):
            raise ValueError(
                f"{name} has {phone_count} phones in its transcription, but {len(frames)} frames."
            )
