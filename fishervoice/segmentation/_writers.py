"""Segments as annotation files: Audacity labels, Praat TextGrids, RTTM, WebVTT and SRT."""

import html
import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .._base import StrPath
from ._segments import Segment

# Line breaks, and control characters other than the tab.
_UNPRINTABLE = re.compile(r"[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029]")
# SRT players read <b> and {\an8} as markup, and show entities such as &lt; as they are.
_SRT_MARKUP = str.maketrans("<>{}", "\uff1c\uff1e\uff5b\uff5d")


class _Interval(NamedTuple):
    start: float
    end: float
    label: str


def write_segments(segments: Iterable[Segment], path: StrPath) -> None:
    """Write segments as a UTF-8 annotation file, each labelled with its language.

    Line breaks and control characters in a label become spaces. Three formats have no escapes: in
    Audacity's, tabs become spaces; in RTTM, whitespace and double quotes become underscores; and
    in SRT, ``<``, ``>`` and braces become their full-width forms. Other characters are preserved.

    Parameters
    ----------
    segments : iterable of Segment
        Such as the result of `LanguageVerifier.segment`.
    path : path
        The output file, which is overwritten. Its suffix, in any case, selects the format:
        ``.txt`` for Audacity labels, ``.TextGrid`` for Praat and ELAN, ``.vtt`` or ``.srt`` for
        subtitles, or ``.rttm`` for diarization tools, with the file's stem as the recording's id.

    Raises
    ------
    ValueError
        If the suffix is unknown, a segment's times are invalid, or segments overlap in a TextGrid.
    """
    path = Path(path).expanduser()
    formatters: dict[str, Callable[[list[_Interval]], str]] = {
        ".txt": _format_audacity,
        ".textgrid": _format_textgrid,
        ".rttm": partial(_format_rttm, recording_id=path.stem),
        ".vtt": _format_webvtt,
        ".srt": _format_srt,
    }
    if (formatter := formatters.get(path.suffix.lower())) is None:
        raise ValueError(
            f"path must end in .txt, .TextGrid, .rttm, .vtt or .srt; got {path.name!r}."
        )
    intervals = sorted(_make_interval(segment, index) for index, segment in enumerate(segments))
    path.write_bytes(formatter(intervals).encode())


def _make_interval(segment: Segment, index: int) -> _Interval:
    start, end = round(float(segment.start), 6), round(float(segment.end), 6)
    if not 0 <= start < end < math.inf:
        raise ValueError(f"Segment {index} must have 0 <= start < end; got {start=}, {end=}.")
    return _Interval(start, end, _UNPRINTABLE.sub(" ", str(segment.language)))


def _format_audacity(intervals: list[_Interval]) -> str:
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{label.replace('\t', ' ')}\n" for start, end, label in intervals
    )


def _format_textgrid(intervals: list[_Interval]) -> str:
    # The intervals of a tier must cover it without gaps, and its duration must be positive.
    tier, time = [], 0.0
    for interval in intervals or [_Interval(0, 1, "")]:
        if interval.start < time:
            raise ValueError(
                f"Segments in a TextGrid cannot overlap; one starts at {interval.start} s, before "
                f"another ends at {time} s."
            )
        if interval.start > time:
            tier.append(_Interval(time, interval.start, ""))
        tier.append(interval)
        time = interval.end
    header = f"""File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = {time:.6f}
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "language"
        xmin = 0
        xmax = {time:.6f}
        intervals: size = {len(tier)}
"""
    return header + "".join(
        f"        intervals [{number}]:\n"
        f"            xmin = {start:.6f}\n"
        f"            xmax = {end:.6f}\n"
        f'            text = "{label.replace('"', '""')}"\n'
        for number, (start, end, label) in enumerate(tier, 1)
    )


def _format_rttm(intervals: list[_Interval], recording_id: str) -> str:
    def format_field(text: str) -> str:
        return re.sub(r'[\s"]', "_", text) or "_"

    # Diarization tools read only SPEAKER records.
    return "".join(
        f"SPEAKER {format_field(recording_id)} 1 {start:.6f} {end - start:.6f} <NA> <NA> "
        f"{format_field(label)} <NA> <NA>\n"
        for start, end, label in intervals
    )


def _format_webvtt(intervals: list[_Interval]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_format_timing(start, end)}\n{html.escape(label, quote=False)}\n\n"
        for start, end, label in intervals
    )


def _format_srt(intervals: list[_Interval]) -> str:
    return "".join(
        f"{number}\n{_format_timing(start, end).replace('.', ',')}\n"
        f"{label.translate(_SRT_MARKUP)}\n\n"
        for number, (start, end, label) in enumerate(intervals, 1)
    )


def _format_timing(start: float, end: float) -> str:
    start_ms = round(1000 * start)
    end_ms = max(round(1000 * end), start_ms + 1)  # a cue must end after it starts
    return f"{_format_timestamp(start_ms)} --> {_format_timestamp(end_ms)}"


def _format_timestamp(milliseconds: int) -> str:
    minutes, remainder = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{remainder / 1000:06.3f}"
