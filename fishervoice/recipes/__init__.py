"""Whole systems, assembled from the stages."""

from ._make import make_pipeline, make_verifier
from ._pretrained import get_language_names, load_pretrained

__all__ = ["get_language_names", "load_pretrained", "make_pipeline", "make_verifier"]
