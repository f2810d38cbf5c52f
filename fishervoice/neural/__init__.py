"""Waveforms to embeddings, with pretrained networks."""

from ._checkpoint import Checkpoint as Checkpoint
from ._ctc import CTCDecoder as CTCDecoder, decode_ctc as decode_ctc
from .whisper import SAMPLE_RATE as SAMPLE_RATE, WhisperEmbedding

__all__ = ["WhisperEmbedding"]
