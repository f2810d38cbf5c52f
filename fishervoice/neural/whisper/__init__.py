"""All that is particular to Whisper: its spectrogram, encoder and decoder, and the stage."""

from ._embedding import WhisperEmbedding
from ._encoder import EXACT, Shortcuts
from ._network import embed_speech, read_config, read_encoder_bias

__all__ = [
    "EXACT",
    "Shortcuts",
    "WhisperEmbedding",
    "embed_speech",
    "read_config",
    "read_encoder_bias",
]
