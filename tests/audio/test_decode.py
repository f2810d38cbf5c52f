"""Formats, headers and limits of files as recorders, converters and pipes write them."""

import io
import os
import shutil
import socket
import subprocess
import sys
from functools import cache

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from fishervoice import Clip, UnreadableAudioError
from fishervoice.audio import as_source, load, read_format
from tests.audio.encoding import (
    RATE,
    compute_correlation,
    encode_ffmpeg,
    encode_flac_with_size,
    encode_packets,
    encode_signal,
    encode_soundfile,
    make_signal,
    measure_duration,
)

SIGNAL = make_signal(3)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *[("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
        *[(name, "PCM_16") for name in ("FLAC", "AIFF", "AU", "CAF", "NIST", "RF64", "W64")],
        *[("VOC", "PCM_16"), ("IRCAM", "PCM_16"), ("FLAC", "PCM_24")],
        ("CAF", "ALAC_16"),
    ],
)
def test_lossless_files_give_the_same_samples(make_clip, container, subtype):
    assert_array_equal(load(make_clip(encode_soundfile(SIGNAL, container, subtype)), RATE), SIGNAL)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *[("WAV", name) for name in ("ULAW", "ALAW", "GSM610", "IMA_ADPCM", "MS_ADPCM", "PCM_U8")],
        *[("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None), ("AIFF", "GSM610")],
    ],
)
def test_lossy_files_are_aligned_with_their_input(container, subtype):
    samples = load(encode_soundfile(SIGNAL, container, subtype), RATE)
    assert 0 <= len(samples) - len(SIGNAL) < (1024 if container == "WAV" else 1)
    assert compute_correlation(samples[: len(SIGNAL)], SIGNAL) > 0.98


@pytest.mark.parametrize(
    ("container", "codec"),
    [("ipod", "aac"), ("ipod", "alac"), ("webm", "libopus"), ("ogg", "libopus")],
)
def test_ffmpeg_formats_are_aligned_with_their_input(make_clip, container, codec):
    samples = load(make_clip(encode_signal(container, codec, 3, 48000, 64000)), 48000)
    assert len(samples) == pytest.approx(3 * 48000, abs=1024)
    assert compute_correlation(samples[: 3 * 48000], make_signal(3, 48000)) > 0.98


def test_amr_is_decoded():
    frame = b"\x3c" + np.random.default_rng(0).bytes(31)  # 20 ms at 12.2 kbit/s
    assert measure_duration(b"#!AMR\n" + 100 * frame) == 2


@pytest.mark.parametrize("seconds", [1, 16])
def test_opus_reports_the_rate_of_its_input(seconds):
    assert read_format(as_source(encode_signal("ogg", "libopus", seconds), None)) == (RATE, 1)


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG"])
def test_channels_keep_their_order(container):
    channels = np.column_stack([SIGNAL, SIGNAL[::-1]])
    content = encode_soundfile(channels, container)
    for index, expected in enumerate(channels.T):
        assert compute_correlation(load(Clip(content, channel=index), RATE), expected) > 0.98


def test_the_default_stream_is_selected():
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        packets = encode_packets(output, SIGNAL[::-1].copy(), "alac")
        packets += encode_packets(output, SIGNAL, "alac")
        output.streams[1].disposition = av.stream.Disposition.default
        output.mux(packets)
    assert_array_equal(load(file.getvalue(), RATE), SIGNAL)


@pytest.mark.parametrize(("container", "codec"), [("mp4", "aac"), ("ogg", "flac")])
def test_a_header_may_omit_the_channel_count(container, codec):
    content = encode_ffmpeg(SIGNAL, container, codec, layout="quad")
    assert compute_correlation(load(content, RATE)[: len(SIGNAL)], SIGNAL) > 0.9


def test_tags_that_are_not_utf8_are_ignored():
    content = encode_ffmpeg(SIGNAL, "ipod", "alac")
    assert b"Lavf" in content
    assert_array_equal(load(content.replace(b"Lavf", b"Caf\xe9"), RATE), SIGNAL)


@pytest.mark.parametrize("name", ["a.raw", "a.au", "a.vox", "a.gsm", "a.mp3", "a.m3u8", "~a.wav"])
def test_the_file_name_does_not_select_the_format(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(encode_soundfile(SIGNAL))
    assert_array_equal(load(name, RATE), SIGNAL)
    (tmp_path / name).write_text("<html>Not found</html>" * 1000)
    with pytest.raises(UnreadableAudioError, match="not audio"):
        load(name, RATE)


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not Unicode, and /proc")
def test_no_descriptor_stays_open(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9")
    descriptor_count = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for container, codec in ("wav", "pcm_s16le"), ("ipod", "aac"), ("mp3", "libmp3lame"):
        path.write_bytes(encode_signal(container, codec))
        assert measure_duration(Clip(path, start=12, end=13)) == 1
    for content in b"text", b"RIFF\0\0\0\0WAVEtext":
        path.write_bytes(content)
        with pytest.raises(UnreadableAudioError, match="not audio"):
            load(path, RATE)
    assert len(os.listdir("/proc/self/fd")) == descriptor_count  # noqa: PTH208


def test_shorten_sphere_raises_with_the_conversion_command():
    header = (
        "NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i 8000\nsample_rate -i 8000\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    with pytest.raises(UnreadableAudioError, match="sph2pipe"):
        load(header.encode().ljust(1024) + b"ajkg" + bytes(5000), RATE)


def test_urls_playlists_and_commands_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.wav").write_bytes(encode_soundfile(SIGNAL))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.wav"
        for clip in url, {"path": url, "bytes": None}, f"file://{tmp_path}/real.wav":
            with pytest.raises(UnreadableAudioError, match="never a URL"):
                load(clip, RATE)
        for entry in url, "real.wav":
            for name, text in {
                "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{entry}\n"
                "#EXT-X-ENDLIST",
                "list.wav": f"ffconcat version 1.0\nfile '{entry}'\n",
            }.items():
                (tmp_path / name).write_text(text)
                with pytest.raises(UnreadableAudioError, match="not audio"):
                    load(name, RATE)
        with pytest.raises(BlockingIOError):
            server.accept()
    for command in "cat real.wav |", "concat:real.wav":
        with pytest.raises(UnreadableAudioError, match=r"no such file|cannot find|syntax"):
            load(command, RATE)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_directories_and_pipes_raise_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(UnreadableAudioError, match="not a file"):
            load(path, RATE)


def test_limits_are_checked_from_the_header():
    for content, cause in (
        (encode_soundfile(SIGNAL, rate=2000), "sample rate, 2000"),
        (encode_soundfile(SIGNAL, rate=10**6), "sample rate, 1000000"),
        (encode_soundfile(np.zeros((100, 65))), "65 channels"),
        (encode_flac_with_size(25 * 3600 * RATE), "over 24 hours"),
    ):
        with pytest.raises(UnreadableAudioError, match=cause):
            load(content, RATE)
    assert measure_duration(Clip(encode_flac_with_size(25 * 3600 * RATE), end=1)) == 1


def test_the_duration_limit_holds_when_the_header_gives_no_length(monkeypatch):
    monkeypatch.setattr("fishervoice.audio._clip.MAX_HOURS", 1 / 3600)
    with pytest.raises(UnreadableAudioError, match="the limit"):
        load(encode_flac_with_size(0), RATE)


@pytest.mark.slow
def test_pcm_does_not_import_ffmpeg(tmp_path):
    soundfile.write(tmp_path / "a.wav", SIGNAL, RATE)
    program = (
        "import sys; from fishervoice.audio import load;"
        "load(sys.argv[1], 8000); assert 'av' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.wav"], check=True)


def encode_dts():
    """Use the program, since PyAV's build of FFmpeg has no DTS encoder."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    command = ["ffmpeg", "-i", "-", "-strict", "-2", "-b:a", "192k", "-f", "dts", "-"]
    return subprocess.check_output(command, input=encode_soundfile(make_signal(12)))


RARE_ENCODERS = {
    "MXF": lambda: encode_signal("mxf_opatom", "pcm_s16le", 12, 48000),
    "RealMedia": lambda: encode_signal("rm", "ac3", 12, 48000, 96000),
    "TTA": lambda: encode_signal("tta", "tta", 12),
    "DTS": cache(encode_dts),
    "GSM": lambda: encode_soundfile(make_signal(12, 8000), "RAW", "GSM610", 8000),
}


@pytest.mark.parametrize("name", RARE_ENCODERS)
def test_rare_formats_are_decoded(make_clip, name):
    clip = make_clip(RARE_ENCODERS[name]())
    samples = load(clip, 8000)
    assert len(samples) / 8000 == pytest.approx(12, abs=0.1)
    spectrum = np.abs(np.fft.rfft(samples[-8000:]))  # the sweep's last second
    assert 2000 < spectrum.argmax() < 2200
    span = load(Clip(clip, start=10.5, end=11), 8000)
    assert compute_correlation(span, samples[84000:88000]) > 0.99


@pytest.mark.parametrize("suffix", [".ulaw", ".RAW", ".vox", ".silk"])
def test_an_unsupported_format_is_named(tmp_path, suffix):
    path = (tmp_path / "call").with_suffix(suffix)
    path.write_bytes(encode_soundfile(SIGNAL, "RAW", "ULAW"))
    with pytest.raises(UnreadableAudioError, match=f"{suffix.lower()} is headerless or"):
        load(path, RATE)
