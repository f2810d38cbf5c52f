"""Waveforms to frames: MFCC, deltas, shifted deltas, RASTA and feature warping."""

from ._mfcc import MFCCFeaturizer

__all__ = ["MFCCFeaturizer"]
