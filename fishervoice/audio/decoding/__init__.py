"""Encoded files to blocks of samples: libsndfile reads PCM, and FFmpeg reads the rest."""

from ._byte_range import HEAD_BYTES, ByteRange
from ._decoder import END, Decoder, create_array_decoder
from ._selection import open_file_decoder

__all__ = ["END", "HEAD_BYTES", "ByteRange", "Decoder", "create_array_decoder", "open_file_decoder"]
