"""Running functions over clips: batching, the cache, joblib and per-clip errors."""

from ._buffer import Buffer
from ._cache import Cache, open_cache
from ._clip_list import ClipList, ErrorPolicy, annotate_clip_errors, check_clips, wrap_speech
from ._executor import apply_function, map_clips
from ._frames import Frames, get_origins, map_frames
from ._function import ClipFunction, Speech, stack_results
from ._inspect import SPEECH_DURATION, find_unusable, load
from ._stage import CachingStage, ClipStage, FrameStage, overrides_transform
from ._windows import ReducedClip, WindowReducer, select_windows

__all__ = [
    "SPEECH_DURATION",
    "Buffer",
    "Cache",
    "CachingStage",
    "ClipFunction",
    "ClipList",
    "ClipStage",
    "ErrorPolicy",
    "FrameStage",
    "Frames",
    "ReducedClip",
    "Speech",
    "WindowReducer",
    "annotate_clip_errors",
    "apply_function",
    "check_clips",
    "find_unusable",
    "get_origins",
    "load",
    "map_clips",
    "map_frames",
    "open_cache",
    "overrides_transform",
    "select_windows",
    "stack_results",
    "wrap_speech",
]
