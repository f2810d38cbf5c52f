"""All that is particular to Whisper: its spectrogram, encoder and decoder, and the stage."""

from ._embedding import WhisperEmbedding as WhisperEmbedding
from ._mel import SAMPLE_RATE as SAMPLE_RATE
