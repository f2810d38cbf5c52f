"""Validation, errors, the estimator base class and the stored format."""

from .checks import check_choice, check_integer, check_matrices, check_number, check_vectors
from .errors import ClipError, NoSpeechError, UnreadableAudioError
from .extras import import_extra
from .labels import encode_labels, encode_values, find_indices, normalize_label
from .linalg import average_by_class, fix_signs, solve_conjugate_gradients, sum_by_class
from .progress import show_progress
from .public_names import set_public_module
from .stage import Stage, TransformerMixin, compute_digest
from .tags import find_label_indices, resolve_labels, suggest_labels
from .threads import is_main_thread, limit_blas_threads, open_thread_map
from .types import Array, StrPath

__all__ = [
    "Array",
    "ClipError",
    "NoSpeechError",
    "Stage",
    "StrPath",
    "TransformerMixin",
    "UnreadableAudioError",
    "average_by_class",
    "check_choice",
    "check_integer",
    "check_matrices",
    "check_number",
    "check_vectors",
    "compute_digest",
    "encode_labels",
    "encode_values",
    "find_indices",
    "find_label_indices",
    "fix_signs",
    "import_extra",
    "is_main_thread",
    "limit_blas_threads",
    "normalize_label",
    "open_thread_map",
    "resolve_labels",
    "set_public_module",
    "show_progress",
    "solve_conjugate_gradients",
    "suggest_labels",
    "sum_by_class",
]
