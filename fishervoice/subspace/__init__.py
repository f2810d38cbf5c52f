"""Matrices and statistics to shorter vectors: Fishervoices, NMF and factor analysis."""

from ._compensation import SessionCompensator
from ._fishervoice import TwoDFisherVoice
from ._ivector import IVectorExtractor
from ._nmf import NMFVoice

__all__ = ["IVectorExtractor", "NMFVoice", "SessionCompensator", "TwoDFisherVoice"]
