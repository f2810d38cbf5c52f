"""Cavg, Cllr and EER, with a report, paired comparisons, plots and NIST's trial files."""

from ._comparison import compare_systems
from ._costs import (
    cavg,
    cavg_by_pair,
    cllr,
    eer,
    min_cavg,
    min_cavg_by_pair,
    min_cllr,
    multiclass_cllr,
)
from ._displays import ConfusionDisplay, DetDisplay, LanguageCostDisplay, ReliabilityDisplay
from ._llr import detection_llr
from ._lre07 import read_lre07, write_lre07
from ._plotting import create_axes as create_axes
from ._report import EvaluationReport, evaluation_report
from ._scorer import cavg_scorer
from ._spectrum import SpectrumDisplay
from ._text import escape_plot_text as escape_plot_text, escape_unprintable as escape_unprintable

__all__ = [
    "ConfusionDisplay",
    "DetDisplay",
    "EvaluationReport",
    "LanguageCostDisplay",
    "ReliabilityDisplay",
    "SpectrumDisplay",
    "cavg",
    "cavg_by_pair",
    "cavg_scorer",
    "cllr",
    "compare_systems",
    "detection_llr",
    "eer",
    "evaluation_report",
    "min_cavg",
    "min_cavg_by_pair",
    "min_cllr",
    "multiclass_cllr",
    "read_lre07",
    "write_lre07",
]
