"""Scores to log-likelihood ratios: t-norm, fusion, calibration and the open set."""

from ._atvs import DETECTOR_DURATIONS, AnchorFusion, DetectorCalibration
from ._back_end import BackEnd
from ._cohort import CohortCalibration
from ._folds import assign_folds
from ._fusion import LogisticFusion
from ._normalization import t_norm
from ._open_set import OpenSetCalibration
from ._pooling import apply_selections, calibrate_windows, is_settled, pool_log_likelihoods
from ._scale import ScaleCalibration
from ._scores import ClipScores, DecisionRule, concatenate_scores, make_no_speech_log_likelihoods
from ._selection import LanguageSelection
from ._step import CalibrationStep, Trials

__all__ = [
    "DETECTOR_DURATIONS",
    "AnchorFusion",
    "BackEnd",
    "CalibrationStep",
    "ClipScores",
    "CohortCalibration",
    "DecisionRule",
    "DetectorCalibration",
    "LanguageSelection",
    "LogisticFusion",
    "OpenSetCalibration",
    "ScaleCalibration",
    "Trials",
    "apply_selections",
    "assign_folds",
    "calibrate_windows",
    "concatenate_scores",
    "is_settled",
    "make_no_speech_log_likelihoods",
    "pool_log_likelihoods",
    "t_norm",
]
