"""Frames to statistics and matrices: the mixture kernel, EM and MAP adaptation."""

from ._em import train_mixture as train_mixture
from ._map import MapSupervector
from ._mixture import (
    Mixture as Mixture,
    Scorer as Scorer,
    exponentiate_scores as exponentiate_scores,
)
from ._statistics import UBMStatistics
from ._sums import (
    StatisticsStage as StatisticsStage,
    compute_map_offsets as compute_map_offsets,
    split_batches as split_batches,
)
from ._supervector import UBMMapSupervector

__all__ = ["MapSupervector", "UBMMapSupervector", "UBMStatistics"]
