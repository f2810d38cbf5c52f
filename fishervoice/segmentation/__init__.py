"""LLRs over time: segments, streams, the timeline plot and annotation files."""

from ._segments import Segment, find_segments, summarize_segments
from ._stream import LanguageStream
from ._timeline import TimelineDisplay
from ._writers import write_segments

__all__ = [
    "LanguageStream",
    "Segment",
    "TimelineDisplay",
    "find_segments",
    "summarize_segments",
    "write_segments",
]
