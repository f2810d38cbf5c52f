"""examples/serve.py, with a real server on loopback."""

import io
import json
import runpy
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import joblib
import numpy as np
import pytest
import soundfile
from sklearn.linear_model import LogisticRegression
from websockets.exceptions import ConnectionClosedError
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


def open_stream(port):
    return connect(f"ws://127.0.0.1:{port}/stream", proxy=None)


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
    buffer = io.BytesIO()
    soundfile.write(buffer, load(PATHS[0], 8000)[:20_000], 8000, "ULAW", format="RAW")
    audio = buffer.getvalue()
    with open_stream(port) as websocket:
        for start in range(0, len(audio), 160):
            websocket.send(audio[start : start + 160])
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
    [("hello", 1003), (bytes(SERVE["MAX_MESSAGE_BYTES"] + 1), 1009)],
    ids=["text", "too large"],
)
def test_invalid_message_closes_the_stream(port, message, code):
    with open_stream(port) as websocket:
        websocket.send(message)
        with pytest.raises(ConnectionClosedError) as error:
            websocket.recv()
    assert error.value.rcvd.code == code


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
