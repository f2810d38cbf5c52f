"""The bundled models: their arrays, file format and language table, and their two stages."""

from ._classifier import PretrainedClassifier
from ._embedding import PretrainedEmbedding
from ._languages import (
    compute_population_priors as compute_population_priors,
    get_language_names,
    get_language_table,
)
from ._weights import ENCODERS as ENCODERS

__all__ = [
    "PretrainedClassifier",
    "PretrainedEmbedding",
    "get_language_names",
    "get_language_table",
]
