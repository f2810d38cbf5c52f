"""The choice of a decoder for a file, from its content."""

from contextlib import ExitStack

from ..._base import UnreadableAudioError
from ._byte_range import ByteRange, skip_id3_tags
from ._data_chunk import correct_data_size
from ._decoder import Decoder
from ._ffmpeg import open_ffmpeg
from ._joined import open_joined
from ._libsndfile import open_libsndfile


def open_file_decoder(file: ByteRange, start_time: float, stack: ExitStack) -> Decoder:
    """Return a decoder that `stack` closes, for a span that starts at `start_time` seconds."""
    file = skip_id3_tags(file)
    header = file.read_at(0, 1024)
    if header.startswith(b"NIST_1A") and b"shorten" in header:
        raise UnreadableAudioError(
            "it is shorten-compressed SPHERE; convert it with `sph2pipe -p -f wav in.sph out.wav`"
        )
    corrected, is_size_exact = correct_data_size(file)
    return (
        (None if is_size_exact else open_joined(file, stack))
        or open_libsndfile(corrected, stack)
        or open_ffmpeg(corrected, start_time, stack)
    )
