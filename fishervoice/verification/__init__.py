"""The verifier: cross-fitting, scoring and decisions."""

from ..calibration import t_norm
from ..segmentation import LanguageStream, Segment, TimelineDisplay
from ._curation import find_label_issues
from ._subsystems import get_subsystems as get_subsystems
from ._verifier import LanguageVerifier

__all__ = [
    "LanguageStream",
    "LanguageVerifier",
    "Segment",
    "TimelineDisplay",
    "find_label_issues",
    "t_norm",
]
