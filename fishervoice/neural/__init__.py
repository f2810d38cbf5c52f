"""Waveforms to embeddings, with pretrained networks."""

from ._checkpoint import Checkpoint as Checkpoint
from ._ctc import CTCDecoder as CTCDecoder, decode_ctc as decode_ctc
from ._mel import SAMPLE_RATE as SAMPLE_RATE
from ._whisper import WhisperEmbedding

__all__ = ["WhisperEmbedding"]
