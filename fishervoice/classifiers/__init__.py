"""Vectors and statistics to scores: templates, cosines, dot scoring and a linear SVM."""

from ._bias import corrects_bias as corrects_bias
from ._cosine import CosineClassifier
from ._cross_fitting import (
    compute_class_scores as compute_class_scores,
    cross_fit as cross_fit,
    is_calibrated as is_calibrated,
)
from ._dot import DotScoringClassifier
from ._scoring import ScoringClassifier as ScoringClassifier
from ._svm import LinearSVM
from ._templates import NearestTemplateClassifier

__all__ = ["CosineClassifier", "DotScoringClassifier", "LinearSVM", "NearestTemplateClassifier"]
