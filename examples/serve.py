"""Serve a model over HTTP and WebSocket, on loopback only.

    pip install fastapi uvicorn websockets
    python examples/serve.py [MODEL]
    curl --data-binary @call.wav http://127.0.0.1:8000/

Loading a pickle can execute arbitrary code, so serve only trusted models. For remote clients, add
a reverse proxy with authentication.
"""

import argparse
import asyncio
import base64
import json
import os
import re
import socket
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import joblib
import numpy as np
import uvicorn
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect, status
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from fishervoice import Clip, ClipError, LanguageVerifier, load_pretrained
from fishervoice.datasets import load_sample

MAX_BODY_BYTES = 20_000_000
MAX_MESSAGE_BYTES = 1_000_000
MAX_CONNECTIONS = 256  # bounds the memory of buffered uploads
# Uvicorn upgrades to a WebSocket before it checks its limit. The rest are left for HTTP.
MAX_STREAMS = 200
MAX_CALL_RESULTS = 10_000
# In seconds.
MAX_DURATION = 300  # a small compressed file can contain hours
UPLOAD_TIMEOUT = 60
IDLE_TIMEOUT = 30
UPDATE_INTERVAL = 2

# Each format's arguments to `LanguageVerifier.stream`. "slin" is 16-bit PCM.
ASTERISK_FORMATS = {
    "ulaw": {"encoding": "mulaw"},
    "alaw": {"encoding": "alaw"},
    "slin": {"sample_rate": 8000},
    **{f"slin{khz}": {"sample_rate": 1000 * khz} for khz in (12, 16, 24, 32, 48)},
}
WEBM_HEADER, WEBM_CLUSTER = b"\x1a\x45\xdf\xa3", b"\x1f\x43\xb6\x75"
# A SimpleBlock's id, size, track 1, timestamp and keyframe flag.
WEBM_BLOCK = re.compile(rb"\xa3(?:[\x80-\xff]|[\x40-\x7f].)\x81..\x80", re.DOTALL)


def is_webm(audio):
    """Return whether bytes are a WebM file, or any later chunk of one."""
    has_blocks = len(WEBM_BLOCK.findall(audio[:8192])) > 1
    return has_blocks or audio.startswith((WEBM_HEADER, WEBM_CLUSTER))


def identify_audio(model, audio):
    """Return the language and probability of an audio file's bytes, or raise `ClipError`."""
    if is_webm(audio) and not audio.startswith(WEBM_HEADER):
        raise ClipError(
            "it is a WebM chunk without a header: a browser's MediaRecorder puts the header only "
            "in its first chunk, so upload all chunks so far, joined"
        )
    clips = [Clip(audio, end=MAX_DURATION)]
    if isinstance(model, LanguageVerifier):
        row = {name: column.item() for name, column in model.identify_clips(clips).items()}
        if row["error"]:
            raise ClipError(row["error"])
        return {name: row[name] for name in ("language", "probability", "speech_duration")}
    if hasattr(model, "predict_proba"):
        (probabilities,) = model.predict_proba(clips)
        language = model.classes_.item(probabilities.argmax())
        return {"language": language, "probability": float(probabilities.max())}
    return {"language": model.predict(clips).item(), "probability": None}


def identify_stream(stream, classes):
    """Return the language and probability of a stream's audio so far."""
    language, probabilities = stream.predict(), stream.predict_proba()
    # The unknown label of an open set has the remaining probability.
    probability = dict(zip(classes, probabilities, strict=True)).get(
        language, 1 - probabilities.sum()
    )
    return {
        "language": language,
        "probability": None if language is None else float(probability),
        "duration": stream.seconds,
    }


def parse_event(text):
    """Return a JSON event, or one in Asterisk's plain form ``NAME key:value ...``, as a dict."""
    if text.lstrip().startswith("{"):
        return json.loads(text)
    name, *fields = text.split(" ")
    return dict(field.split(":", 1) for field in fields if ":" in field) | {"event": name}


class Session:
    """The stream of one WebSocket. An Asterisk or Twilio call has a `call_id`."""

    def __init__(self, model):
        self.model, self.call_id, self.is_finished = model, None, False
        self.start_stream("ulaw")

    def start_stream(self, audio_format):
        if audio_format not in ASTERISK_FORMATS:
            raise ValueError(f"format must be one of {', '.join(ASTERISK_FORMATS)}")
        self.stream = self.model.stream(**ASTERISK_FORMATS[audio_format])
        self.is_pcm = audio_format.startswith("slin")

    def handle_message(self, message):
        """Apply one WebSocket message, or raise `ValueError` for an invalid one."""
        if (audio := message.get("bytes")) is not None:
            if not self.stream.seconds and is_webm(audio):
                raise ValueError("expected raw audio, not WebM; POST a recorder's joined chunks")
            self.stream.push(np.frombuffer(audio, "<i2") if self.is_pcm else audio)
            return
        match event := parse_event(message["text"]):
            case {"event": "MEDIA_START"}:
                self.call_id = str(event.get("channel_id", event.get("channel")))
                self.start_stream(str(event.get("format", "ulaw")))
            case {"event": "start", "start": {"callSid": str(call_id)}}:
                self.call_id = call_id  # Twilio always sends 8 kHz μ-law
            case {"event": "media", "media": {"payload": str(payload)} as media}:
                if media.get("track") != "outbound":  # that track is what the caller hears
                    self.stream.push(base64.b64decode(payload, validate=True))
            case {"event": "end" | "stop"}:
                self.is_finished = True
            # A call's other events, such as DTMF digits, have no bearing on its language.
            case _ if self.call_id is None and event.get("event") != "connected":
                raise ValueError("expected bytes, 'end', or an Asterisk or Twilio event")


def create_app(
    model, upload_timeout=UPLOAD_TIMEOUT, idle_timeout=IDLE_TIMEOUT, max_streams=MAX_STREAMS
):
    """Return the ASGI application, after a warm-up prediction that loads any lazy weights."""
    identify_audio(model, Path(load_sample().clips[0]).read_bytes())
    app = FastAPI(max_body_size=MAX_BODY_BYTES, openapi_url=None)
    # Only inference takes a thread, so a slow client delays no other.
    limiter = CapacityLimiter(os.process_cpu_count())
    stream_slots, call_languages = asyncio.Semaphore(max_streams), {}

    async def run_in_thread(function, *arguments):
        return await to_thread.run_sync(function, *arguments, limiter=limiter)

    @app.get("/health")
    async def get_health():
        return {"status": "ready"}

    @app.post("/")
    async def handle_upload(request: Request):
        try:
            async with asyncio.timeout(upload_timeout):
                audio = await request.body()
            return await run_in_thread(identify_audio, model, audio)
        except TimeoutError:
            code, error = HTTPStatus.REQUEST_TIMEOUT, f"the upload took over {upload_timeout} s"
        except ClientDisconnect:
            code, error = HTTPStatus.BAD_REQUEST, "the request body is truncated"
        except ClipError as clip_error:
            code, error = HTTPStatus.UNPROCESSABLE_CONTENT, clip_error.cause
        return JSONResponse({"error": error}, code)

    @app.get("/calls/{call_id:path}")
    async def get_call(call_id: str):
        if call_id not in call_languages:
            return JSONResponse({"error": "unknown call id"}, HTTPStatus.NOT_FOUND)
        return {"language": call_languages[call_id]}

    async def run_session(websocket):
        session, next_update = Session(model), UPDATE_INTERVAL
        while not session.is_finished:
            async with asyncio.timeout(idle_timeout):
                message = await websocket.receive()
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            await run_in_thread(session.handle_message, message)
            stream, is_final = session.stream, session.is_finished
            if session.call_id is not None:
                # Neither Asterisk nor Twilio accepts a result on this socket.
                call_languages[session.call_id] = await run_in_thread(stream.decide)
                if len(call_languages) > MAX_CALL_RESULTS:
                    del call_languages[next(iter(call_languages))]
            elif is_final or stream.seconds >= next_update:
                next_update = stream.seconds + UPDATE_INTERVAL
                result = await run_in_thread(identify_stream, stream, model.classes_)
                await websocket.send_json(result | {"final": is_final})

    @app.websocket("/stream")
    async def handle_stream(websocket: WebSocket):
        if stream_slots.locked():
            error = {"error": f"the limit of {max_streams} streams is reached"}
            response = JSONResponse(error, HTTPStatus.SERVICE_UNAVAILABLE)
            await websocket.send_denial_response(response)
            return
        async with stream_slots:
            # Asterisk requests this subprotocol.
            await websocket.accept("media" if "media" in websocket.scope["subprotocols"] else None)
            with suppress(WebSocketDisconnect):
                if not isinstance(model, LanguageVerifier):
                    await websocket.close(
                        status.WS_1008_POLICY_VIOLATION, "streams need a verifier"
                    )
                    return
                try:
                    await run_session(websocket)
                    await websocket.close()
                except TimeoutError:
                    reason = f"no message for {idle_timeout} s"
                    await websocket.close(status.WS_1008_POLICY_VIOLATION, reason)
                except ValueError as error:
                    await websocket.close(status.WS_1003_UNSUPPORTED_DATA, str(error)[:120])

    return app


def create_server(app, **options):
    """Return a Uvicorn server with the connection and message limits."""
    limits = {"limit_concurrency": MAX_CONNECTIONS, "ws_max_size": MAX_MESSAGE_BYTES}
    return uvicorn.Server(uvicorn.Config(app, **limits, **options))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", help="a joblib file; by default the pretrained model")
    parser.add_argument("--port", type=int, default=8000, help="0 selects a free port")
    arguments = parser.parse_args()
    model = joblib.load(arguments.model) if arguments.model else load_pretrained()
    server = create_server(create_app(model))
    with socket.create_server(("127.0.0.1", arguments.port)) as listener:
        print("Listening on http://{}:{}/".format(*listener.getsockname()), flush=True)
        server.run([listener])


if __name__ == "__main__":
    main()
