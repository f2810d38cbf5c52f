"""examples/serve.py, with a real server on loopback."""

import base64
import io
import json
import runpy
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import av
import joblib
import numpy as np
import pytest
import soundfile
from sklearn.linear_model import LogisticRegression
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from fishervoice import make_pipeline
from fishervoice.audio import load
from tests.fixtures import get_sample_arrays, get_sample_files, get_small_model, get_small_verifier

SCRIPT = Path(__file__).parents[1] / "examples" / "serve.py"
SERVE = runpy.run_path(SCRIPT)
PATHS = get_sample_files()[0][::3]


@contextmanager
def run_server(model, **options):
    server = SERVE["create_server"](SERVE["create_app"](model, **options), log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def port():
    with run_server(get_small_verifier()) as port:
        yield port


@pytest.fixture(autouse=True)
def assert_no_server_errors(caplog):
    yield
    assert [record for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


def open_connection(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=30))


def send_request(port, body=None, method="POST", path="/"):
    with open_connection(port) as connection:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, json.load(response)


def post_file(port, path):
    return send_request(port, Path(path).read_bytes())


@contextmanager
def start_upload(port, body, content_length):
    with open_connection(port) as connection:
        connection.request("POST", "/", body, {"Content-Length": content_length})
        yield connection


def open_stream(port, **options):
    return connect(f"ws://127.0.0.1:{port}/stream", proxy=None, **options)


def encode_speech(subtype, rate=8000):
    """Return 8 s of speech as headerless bytes."""
    buffer, samples = io.BytesIO(), np.resize(load(PATHS[0], rate), 8 * rate)
    soundfile.write(buffer, samples, rate, subtype, format="RAW", endian="LITTLE")
    return buffer.getvalue()


def split_packets(audio, size=160):
    return [audio[start : start + size] for start in range(0, len(audio), size)]


def decide_packets(packets, **options):
    stream = get_small_verifier().stream(**options)
    return [stream.push(packet).decide() for packet in packets][-1]


def wait_for_language(port, call_id):
    for _ in range(600):
        _, response = send_request(port, method="GET", path=f"/calls/{call_id}")
        if response.get("language"):
            break
        time.sleep(0.05)
    return response["language"]


def test_concurrent_requests_get_the_verifier_results(port):
    with ThreadPoolExecutor(len(PATHS)) as pool:
        responses = list(pool.map(partial(post_file, port), PATHS))
    table = get_small_verifier().identify_clips(PATHS)
    assert {code for code, _ in responses} == {200}
    for name in ("language", "probability", "speech_duration"):
        assert [body[name] for _, body in responses] == pytest.approx(table[name].tolist())


def test_pipeline_without_probabilities_is_served_but_does_not_stream():
    with run_server(get_small_model()) as port:
        expected = {"language": get_small_model().predict(PATHS[:1])[0], "probability": None}
        assert post_file(port, PATHS[0]) == (200, expected)
        assert send_request(port, b"<html>")[0] == 422
        with open_stream(port) as websocket, pytest.raises(ConnectionClosedError, match="verifier"):
            websocket.recv()


def test_pipeline_with_probabilities_and_integer_labels():
    clips, languages, _ = get_sample_arrays()
    steps = [*make_pipeline(M=8).steps[:-1], ("classifier", LogisticRegression())]
    model = make_pipeline().set_params(steps=steps).fit(clips, (languages == "de").astype(int))
    expected = {
        "language": model.predict(PATHS[:1])[0],
        "probability": model.predict_proba(PATHS[:1]).max(),
    }
    with run_server(model) as port:
        assert post_file(port, PATHS[0]) == (200, pytest.approx(expected))


def test_health_check(port):
    assert send_request(port, method="GET", path="/health") == (200, {"status": "ready"})


def test_model_that_cannot_predict_never_becomes_ready():
    model = mock.Mock(spec=["predict"], predict=mock.Mock(side_effect=OSError("no weights")))
    with pytest.raises(OSError, match="no weights"):
        SERVE["create_app"](model)


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"", "empty"), (b"<html>", "not audio"), (PATHS[0].encode(), "not audio")],
    ids=["empty", "text", "path"],
)
def test_unusable_body_gets_its_cause(port, body, cause):
    code, response = send_request(port, body)
    assert code == 422
    assert cause in response["error"]


def test_declared_length_over_the_limit_is_rejected_before_the_upload(port):
    with start_upload(port, b"", SERVE["MAX_BODY_BYTES"] + 1) as connection:
        assert connection.getresponse().status == 413


def test_chunked_body_over_the_limit_is_rejected(port):
    assert send_request(port, iter([bytes(SERVE["MAX_BODY_BYTES"] + 1)]))[0] == 413


def test_truncated_body_gets_no_result(port):
    audio = Path(PATHS[0]).read_bytes()
    with start_upload(port, audio, len(audio) + 1) as connection:
        connection.sock.shutdown(socket.SHUT_WR)
        with pytest.raises(ConnectionError):
            connection.getresponse()
    assert post_file(port, PATHS[0])[0] == 200


def test_slow_uploads_block_no_other_request(port):
    with ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(start_upload(port, b"RIFF", 1000))
        assert post_file(port, PATHS[0])[0] == 200


def test_stalled_upload_times_out():
    with (
        run_server(get_small_model(), upload_timeout=0.05) as port,
        start_upload(port, b"RIFF", 1000) as connection,
    ):
        assert connection.getresponse().status == 408


def test_stream_gets_updates_and_a_final_result(port):
    audio = encode_speech("ULAW")[:20_000]
    with open_stream(port) as websocket:
        for packet in split_packets(audio):
            websocket.send(packet)
        websocket.send("end")
        results = [json.loads(message) for message in websocket]
    for result, length in zip(results, [16_000, 20_000], strict=True):
        stream = get_small_verifier().stream(encoding="mulaw").push(audio[:length])
        assert stream.predict() is not None
        assert result == {
            "language": stream.predict(),
            "probability": pytest.approx(stream.predict_proba().max()),
            "duration": length / 8000,
            "final": length == len(audio),
        }


def test_silent_stream_has_no_language(port):
    with open_stream(port) as websocket:
        websocket.send(b"\xff" * 16_000)
        expected = {"language": None, "probability": None, "duration": 2, "final": False}
        assert json.loads(websocket.recv()) == expected


def test_unknown_label_of_a_stream_has_the_remaining_probability():
    stream = mock.Mock(predict=lambda: "other", predict_proba=lambda: np.array([0.125, 0.25]))
    assert SERVE["identify_stream"](stream, ["de", "en"])["probability"] == 0.625


def test_client_may_disconnect_while_a_result_is_pending(port):
    with open_stream(port) as websocket:
        websocket.send(b"\xff" * 80_000)
    assert post_file(port, PATHS[0])[0] == 200


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("hello", 1003),
        ('{"event": ', 1003),
        ('{"event": "media", "media": {"payload": "%"}}', 1003),
        ("MEDIA_START channel:WebSocket/lid format:opus", 1003),
        (bytes(SERVE["MAX_MESSAGE_BYTES"] + 1), 1009),
    ],
    ids=["text", "json", "base64", "codec", "too large"],
)
def test_invalid_message_closes_the_stream(port, message, code):
    with open_stream(port) as websocket:
        websocket.send(message)
        with pytest.raises(ConnectionClosedError) as error:
            websocket.recv()
    assert error.value.rcvd.code == code


@pytest.mark.parametrize("is_json", [False, True], ids=["plain", "json"])
@pytest.mark.parametrize(
    ("codec", "subtype", "rate", "encoding"),
    [("ulaw", "ULAW", 8000, "mulaw"), ("slin16", "PCM_16", 16000, None)],
)
def test_asterisk_call(port, is_json, codec, subtype, rate, encoding):
    channel, packets = (
        f"WebSocket/lid/{codec}{is_json}",
        split_packets(encode_speech(subtype, rate), 3200),
    )
    start = {"connection_id": "lid", "channel": channel, "format": codec, "optimal_frame_size": 160}

    def format_event(name, fields):
        plain = " ".join([name, *(f"{key}:{value}" for key, value in fields.items())])
        return json.dumps({"event": name} | fields) if is_json else plain

    with open_stream(port, subprotocols=["media"]) as websocket:
        assert websocket.subprotocol == "media"
        for message in format_event("MEDIA_START", start), format_event("DTMF_END", {"digit": 1}):
            websocket.send(message)
        for packet in packets:
            websocket.send(packet)
        language = wait_for_language(port, channel)
        with pytest.raises(TimeoutError):  # it is open, and Asterisk gets no unknown command
            websocket.recv(0.01)
    chunks = packets if encoding else [np.frombuffer(packet, "<i2") for packet in packets]
    assert language == decide_packets(chunks, sample_rate=rate, encoding=encoding) is not None


@pytest.mark.parametrize("track", ["inbound", "outbound"])
def test_twilio_call_is_decided_by_its_inbound_track(port, track):
    packets, call_id = split_packets(encode_speech("ULAW")), f"CA{track}"
    media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    events = [
        ("start", {"callSid": call_id, "tracks": [track], "mediaFormat": media_format}),
        ("dtmf", {"track": "inbound_track", "digit": "1"}),
        *(("media", {"track": track, "payload": base64.b64encode(p).decode()}) for p in packets),
        ("stop", {"callSid": call_id}),
    ]
    assert send_request(port, method="GET", path=f"/calls/{call_id}")[0] == 404
    with open_stream(port) as websocket:
        websocket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        for number, (name, body) in enumerate(events, 1):
            envelope = {"event": name, "sequenceNumber": str(number), "streamSid": "MZ1"}
            websocket.send(json.dumps(envelope | {name: body}))
        assert list(websocket) == []
    expected = decide_packets(packets, encoding="mulaw")
    assert expected is not None
    _, response = send_request(port, method="GET", path=f"/calls/{call_id}")
    assert response == {"language": expected if track == "inbound" else None}


@pytest.mark.slow
def test_streams_over_the_limit_are_rejected_and_the_server_stays_healthy(port):
    with ExitStack() as stack:
        for _ in range(SERVE["MAX_STREAMS"]):
            stack.enter_context(open_stream(port))
        with pytest.raises(InvalidStatus, match="503"):
            stack.enter_context(open_stream(port))
        assert send_request(port, method="GET", path="/health")[0] == 200


def test_an_idle_stream_times_out_and_frees_its_slot():
    with run_server(get_small_verifier(), idle_timeout=0.05, max_streams=1) as port:
        for _ in range(2):
            with open_stream(port) as websocket, pytest.raises(ConnectionClosedError) as error:
                websocket.recv()
            assert error.value.rcvd.reason == "no message for 0.05 s"


def test_a_later_chunk_of_a_browser_recording_gets_its_cause(port):
    with av.open(buffer := io.BytesIO(), "w", "webm") as container:
        track = container.add_stream("libopus", rate=48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(load(PATHS[0], 48000)[None], "flt", "mono")
        frame.sample_rate = 48000
        container.mux(track.encode(frame) + track.encode())
    audio = buffer.getvalue()
    assert send_request(port, audio)[0] == 200
    # Chunks can start at a cluster or inside a block.
    for start in audio.index(SERVE["WEBM_CLUSTER"]), len(audio) // 2:
        code, response = send_request(port, audio[start:])
        assert code == 422
        assert "WebM chunk without a header" in response["error"]
        with open_stream(port) as websocket:
            websocket.send(audio[start:])
            with pytest.raises(ConnectionClosedError, match="not WebM"):
                websocket.recv()


@pytest.mark.slow
def test_script_serves_a_saved_model_on_loopback(tmp_path):
    joblib.dump(get_small_verifier(), tmp_path / "model")
    command = [sys.executable, SCRIPT, tmp_path / "model", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().split()[-1])
            code, response = post_file(url.port, PATHS[0])
        finally:
            process.kill()
    assert url.hostname == "127.0.0.1"
    assert (code, response["language"]) == (200, get_small_verifier().predict(PATHS[:1])[0])
