"""Waveforms to embeddings, with pretrained networks."""

from ._checkpoint import Checkpoint as Checkpoint
from ._ctc import CTCDecoder as CTCDecoder, decode_ctc as decode_ctc
from ._embedding import Embedder as Embedder
from ._stage import CheckpointStage as CheckpointStage
from ._transformers import TransformersEmbedding
from ._windows import SAMPLE_RATE as SAMPLE_RATE
from .whisper import (
    EXACT as EXACT,
    Shortcuts as Shortcuts,
    WhisperEmbedding,
    embed_speech as embed_speech,
    read_config as read_config,
    read_encoder_bias as read_encoder_bias,
)

__all__ = ["TransformersEmbedding", "WhisperEmbedding"]
