"""Identify and verify the spoken language of audio with scikit-learn estimators."""

from . import audio, datasets, metrics, verification
from ._base import (
    ClipError,
    NoSpeechError,
    UnreadableAudioError,
    set_public_module as _set_public_module,
)
from .audio import Clip
from .calibration import (
    AnchorFusion,
    BackEnd,
    CohortCalibration,
    DetectorCalibration,
    LanguageSelection,
    LogisticFusion,
    OpenSetCalibration,
    ScaleCalibration,
)
from .classifiers import (
    CosineClassifier,
    DotScoringClassifier,
    LinearSVM,
    NearestTemplateClassifier,
)
from .execution import Cache, ClipStage
from .features import MFCCFeaturizer
from .metrics import cavg_scorer
from .neural import TransformersEmbedding, WhisperEmbedding
from .phonotactics import CTCTokenizer, HMMTokenizer, NGramVectorizer, PocketsphinxTokenizer
from .pipeline import SpeechPipeline
from .pretrained import (
    PretrainedClassifier,
    PretrainedEmbedding,
    get_language_names,
    get_language_table,
)
from .recipes import load_pretrained, make_pipeline, make_verifier
from .segmentation import (
    LanguageStream,
    Segment,
    TimelineDisplay,
    summarize_segments,
    write_segments,
)
from .subspace import IVectorExtractor, NMFVoice, SessionCompensator, TwoDFisherVoice
from .ubm import MapSupervector, UBMMapSupervector, UBMStatistics
from .vad import VoiceActivityDetector
from .verification import LanguageVerifier, find_label_issues

__version__ = "0.3.0"

__all__ = [
    "AnchorFusion",
    "BackEnd",
    "CTCTokenizer",
    "Cache",
    "Clip",
    "ClipError",
    "ClipStage",
    "CohortCalibration",
    "CosineClassifier",
    "DetectorCalibration",
    "DotScoringClassifier",
    "HMMTokenizer",
    "IVectorExtractor",
    "LanguageSelection",
    "LanguageStream",
    "LanguageVerifier",
    "LinearSVM",
    "LogisticFusion",
    "MFCCFeaturizer",
    "MapSupervector",
    "NGramVectorizer",
    "NMFVoice",
    "NearestTemplateClassifier",
    "NoSpeechError",
    "OpenSetCalibration",
    "PocketsphinxTokenizer",
    "PretrainedClassifier",
    "PretrainedEmbedding",
    "ScaleCalibration",
    "Segment",
    "SessionCompensator",
    "SpeechPipeline",
    "TimelineDisplay",
    "TransformersEmbedding",
    "TwoDFisherVoice",
    "UBMMapSupervector",
    "UBMStatistics",
    "UnreadableAudioError",
    "VoiceActivityDetector",
    "WhisperEmbedding",
    "audio",
    "cavg_scorer",
    "datasets",
    "find_label_issues",
    "get_language_names",
    "get_language_table",
    "load_pretrained",
    "make_pipeline",
    "make_verifier",
    "metrics",
    "summarize_segments",
    "verification",
    "write_segments",
]

# A pickle then names each class as `fishervoice.Name`, so the files behind the names can move.
for _name in __all__:
    _set_public_module(globals()[_name], __name__)
