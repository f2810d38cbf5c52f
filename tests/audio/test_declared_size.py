"""Files whose header does not account for their content: unclosed, tagged or concatenated."""

import os
import struct
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fishervoice import Clip, UnreadableAudioError
from fishervoice.audio import load
from tests.audio.encoding import (
    RATE,
    encode_flac_with_size,
    encode_signal,
    encode_soundfile,
    make_signal,
    measure_duration,
    overwrite_bytes,
)

SIGNAL = make_signal(3)
ID3_TAG = b"ID3\4\0\0\0\0\0\x20" + bytes(32)


def encode_wav_with_size(data_size, samples=SIGNAL):
    return overwrite_bytes(encode_soundfile(samples), 40, struct.pack("<I", data_size))


@pytest.mark.parametrize(
    ("encode", "declared_size"),
    [
        *[(encode_wav_with_size, size) for size in (0, 2 * RATE, 2**31, 2**32 - 1)],
        *[(encode_flac_with_size, size) for size in (0, RATE, 10**9)],
    ],
)
def test_a_wrong_declared_size_loses_and_allocates_nothing(make_clip, encode, declared_size):
    clip = make_clip(encode(declared_size))
    assert_array_equal(load(Clip(clip, start=2), RATE), SIGNAL[2 * RATE :])
    tracemalloc.start()
    try:
        samples = load(clip, RATE)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(samples, SIGNAL)
    assert peak_bytes < 1e7


def encode_unclosed(declared_count, *audio_format, **options):
    """Return all of `SIGNAL` after the header of its first `declared_count` samples."""
    empty, partial, full = (
        encode_soundfile(SIGNAL[:count], *audio_format, **options)
        for count in (0, declared_count, None)
    )
    return partial[: len(empty)] + full[len(empty) :]


@pytest.mark.parametrize("declared_count", [0, RATE])
@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        *[(name, "PCM_16", "FILE") for name in ("CAF", "AIFF", "W64", "RF64", "AU", "NIST")],
        *[(name, "PCM_24", "LITTLE") for name in ("CAF", "AIFF", "AU", "WAV", "RF64")],
        *[("CAF", "FLOAT", "FILE"), ("AU", "FLOAT", "FILE"), ("WAV", "PCM_16", "BIG")],
    ],
)
def test_unclosed_files_are_read_whole(make_clip, container, subtype, endian, declared_count):
    clip = make_clip(encode_unclosed(declared_count, container, subtype, endian=endian))
    assert_array_equal(load(clip, RATE), SIGNAL)
    assert_array_equal(load(Clip(clip, start=2), RATE), SIGNAL[2 * RATE :])


@pytest.mark.parametrize(
    "audio_format",
    [("WAV", "MS_ADPCM"), ("W64", "MS_ADPCM"), ("W64", "GSM610"), ("AIFF", "IMA_ADPCM")],
)
def test_unclosed_compressed_files_equal_closed_ones(audio_format):
    expected = load(encode_soundfile(SIGNAL, *audio_format), RATE)
    assert len(expected) >= len(SIGNAL)
    assert_array_equal(load(encode_unclosed(RATE, *audio_format), RATE), expected)


def test_a_stale_packet_table_raises():
    content = encode_soundfile(SIGNAL, "CAF", "ALAC_16") + np.random.default_rng(0).bytes(5000)
    with pytest.raises(UnreadableAudioError, match=r"omits its last 500\d bytes"):
        load(content, RATE)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
@pytest.mark.parametrize(
    "container",  # WAV is scanned for concatenated parts
    [pytest.param("WAV", marks=pytest.mark.slow), "AIFF", "AU", "CAF", "RF64", "W64"],
)
def test_unclosed_files_are_read_past_the_largest_32_bit_size(tmp_path, container):
    content = encode_soundfile(SIGNAL, container, "FLOAT")
    gap_seconds = 2**32 // (4 * RATE) + 1
    with (tmp_path / "clip").open("wb") as file:
        file.write(content)
        file.seek(4 * RATE * gap_seconds, os.SEEK_CUR)
        file.write(content[-SIGNAL.nbytes :])
    assert_array_equal(load(Clip(tmp_path / "clip", start=3 + gap_seconds), RATE), SIGNAL)


@pytest.mark.parametrize(
    ("container", "chunk_header"),
    [
        *[(name, b"ANNO" + struct.pack(">I", 4096)) for name in ("AIFF", "AU")],
        ("CAF", b"info" + struct.pack(">Q", 4096)),
        ("RF64", b"LIST" + struct.pack("<I", 4096)),
        ("W64", bytes(range(200, 216)) + struct.pack("<Q", 24 + 4096)),
    ],
    ids=["AIFF", "AU", "CAF", "RF64", "W64"],
)
def test_a_chunk_after_the_samples_is_not_audio(make_clip, container, chunk_header):
    content = encode_soundfile(SIGNAL, container) + chunk_header + 4096 * b"x"
    assert_array_equal(load(make_clip(content), RATE), SIGNAL)


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
@pytest.mark.parametrize(
    "trailer",
    [
        b"TAG" + 125 * b"x",
        ID3_TAG + 5000 * b"x",
        b"LIST\x89\x13\0\0" + 5002 * b"x" + b"cue \0\0\0\0",
    ],
    ids=["ID3v1", "ID3v2", "chunks"],
)
def test_trailing_metadata_is_not_audio(container, trailer):
    assert_array_equal(load(encode_soundfile(SIGNAL, container) + trailer, RATE), SIGNAL)


@pytest.mark.parametrize("container", ["MP3", "OGG"])
def test_trailing_padding_and_pictures_are_not_damage(container):
    content = encode_soundfile(SIGNAL, container)
    for trailer in bytes(9000), b"APETAGEX" + np.random.default_rng(0).bytes(90000):
        assert measure_duration(content + trailer) == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize("container", ["MP3", "FLAC", "WAV"])
def test_a_large_id3_tag_does_not_hide_the_format(make_clip, container):
    tag = b"ID3\4\0\0\1\0\0\0" + bytes(2**21)
    assert measure_duration(make_clip(tag + encode_soundfile(SIGNAL, container))) == 3


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_concatenated_wav_files_give_their_samples_without_headers(make_clip, subtype):
    parts = [encode_soundfile(part, "WAV", subtype) for part in np.array_split(SIGNAL, 7)]
    clip = make_clip(b"".join(parts) + parts[0][:30])
    assert_array_equal(load(Clip(clip, start=1.5, end=2.5), RATE), SIGNAL[24000:40000])
    assert_array_equal(load(clip, RATE), SIGNAL)


def test_concatenated_wav_files_without_sizes():
    parts = [encode_wav_with_size(2**32 - 1, part) for part in np.split(SIGNAL, 3)]
    assert_array_equal(load(b"".join(parts), RATE), SIGNAL)


@pytest.mark.parametrize("second_rate", [RATE, 8000, 48000])
@pytest.mark.parametrize("container", ["WAV", "OGG", "MP3", "adts"])
def test_concatenated_files_may_change_rate_and_channels(container, second_rate):
    second = make_signal(3, second_rate)
    if container == "adts":
        content = encode_signal("adts", "aac", 3) + encode_signal("adts", "aac", 3, second_rate)
    else:
        content = encode_soundfile(SIGNAL, container) + (ID3_TAG if container == "MP3" else b"")
        content += encode_soundfile(np.column_stack([second, second]), container, rate=second_rate)
    samples = load(content, RATE)
    assert len(samples) / RATE == pytest.approx(6, abs=0.5)
    spectrum = np.abs(np.fft.rfft(samples[-RATE:]))  # the sweep's last second
    assert 1300 < spectrum.argmax() < 2200
    assert measure_duration(Clip(content, start=5)) == len(samples[5 * RATE :]) / RATE


def test_variable_rate_mp3_without_a_xing_header_is_read_whole(capfd):
    samples = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 2000), SIGNAL])
    content = encode_soundfile(samples, "MP3", bitrate_mode="VARIABLE", compression_level=0.9)
    assert b"Xing" in content
    for variant in content.replace(b"Xing", bytes(4), 1), encode_signal("wav", "libmp3lame", 3):
        assert measure_duration(variant) == pytest.approx(3.1, abs=0.3)
    assert capfd.readouterr() == ("", "")
