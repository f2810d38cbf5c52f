"""Vectors and statistics to scores: templates, cosines, dot scoring and a linear SVM."""

from ._bias import (
    BiasCorrectedClassifier as BiasCorrectedClassifier,
    is_imbalanced as is_imbalanced,
)
from ._cosine import CosineClassifier
from ._dot import DotScoringClassifier
from ._pretrained import (
    PRETRAINED_NAMES as PRETRAINED_NAMES,
    PretrainedWeights as PretrainedWeights,
    read_pretrained as read_pretrained,
)
from ._svm import LinearSVM
from ._templates import NearestTemplateClassifier

__all__ = ["CosineClassifier", "DotScoringClassifier", "LinearSVM", "NearestTemplateClassifier"]
