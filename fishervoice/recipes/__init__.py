"""Whole systems, assembled from the stages."""

from ._make import make_pipeline, make_verifier
from ._pretrained import load_pretrained

__all__ = ["load_pretrained", "make_pipeline", "make_verifier"]
