"""`Clip`, and the limits on its rate, channels and duration."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from .._base import UnreadableAudioError, check_integer, check_number
from ._huggingface import get_encoded_row

MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 64
MAX_HOURS = 24


@dataclass(frozen=True)
class Clip:
    """A recording, or one channel or span of it.

    Parameters
    ----------
    source : path, bytes, binary file, (samples, rate) or mapping
        The audio. A mapping has the keys ``array`` and ``sampling_rate``.
    channel : int, optional
        The channel to use, counted from 0. By default the channels are mixed.
    start, end : float, optional
        The span to use, in seconds. An `end` past the recording's means its end.
    speaker : str or int, optional
        The speaker id; a verifier keeps each speaker's clips together.

    Examples
    --------
    >>> Clip("call.wav", channel=1, start=30, end=60).name
    "'call.wav', channel 1, from 30 s, to 60 s"
    """

    source: Any
    _: KW_ONLY
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    speaker: Any = None

    def __post_init__(self) -> None:
        if self.channel is not None:
            check_integer("channel", self.channel, 0, MAX_CHANNELS - 1)
        if self.start is not None:
            check_number("start", self.start, include_low=True)
        if self.end is not None:
            check_number("end", self.end, self.start or 0)

    @property
    def name(self) -> str:
        """The description of this clip in error messages."""
        path = get_source_path(self.source)
        parts = ["audio in memory" if path is None else repr(path)]
        for template, value in (
            ("channel {}", self.channel),
            ("from {} s", self.start),
            ("to {} s", self.end),
        ):
            if value is not None:
                parts.append(template.format(value))
        return ", ".join(parts)


def get_source_path(source: Any) -> str | None:
    """Return the path or file name of any form of audio, or None if it has none."""
    path = get_encoded_row(source)
    if isinstance(path, Mapping):
        path = path.get("path")
    elif not isinstance(path, str | os.PathLike):
        path = getattr(path, "name", None)
    return os.fsdecode(path) if isinstance(path, str | os.PathLike) else None


def check_layout(rate: Any, channels: int, seconds: float = 0) -> None:
    """Raise if `rate`, `channels` or the duration in `seconds` is past its limit."""
    if not isinstance(rate, Real) or not MIN_RATE <= float(rate) <= MAX_RATE:
        raise UnreadableAudioError(
            f"its sample rate, {rate!r}, is not from {MIN_RATE} to {MAX_RATE} Hz"
        )
    if channels > MAX_CHANNELS:
        raise UnreadableAudioError(f"it has {channels} channels; the limit is {MAX_CHANNELS}")
    if seconds > MAX_HOURS * 3600:
        raise UnreadableAudioError(
            f"it lasts over {MAX_HOURS} hours, the limit; give spans as Clip(source, start=, end=)"
        )
