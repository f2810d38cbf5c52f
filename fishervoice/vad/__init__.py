"""Waveforms to speech regions."""

from ._blocks import BlockDetector, DetectedBlock, detect_speech_blockwise
from ._detector import CONTEXT_DURATION, VoiceActivityDetector
from ._features import DETECTOR_SAMPLE_RATE

__all__ = [
    "CONTEXT_DURATION",
    "DETECTOR_SAMPLE_RATE",
    "BlockDetector",
    "DetectedBlock",
    "VoiceActivityDetector",
    "detect_speech_blockwise",
]
