"""Serve a model over HTTP and WebSocket, on loopback only.

    pip install fastapi uvicorn websockets
    python examples/serve.py [MODEL]
    curl --data-binary @call.wav http://127.0.0.1:8000/

Loading a pickle can execute arbitrary code, so serve only trusted models. For remote clients, add
a reverse proxy with authentication.
"""

import argparse
import asyncio
import os
import socket
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import joblib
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
# In seconds.
MAX_DURATION = 300  # a small compressed file can contain hours
UPLOAD_TIMEOUT = 60
UPDATE_INTERVAL = 2


def identify_audio(model, audio):
    """Return the language and probability of an audio file's bytes, or raise `ClipError`."""
    clips = [Clip(audio, end=MAX_DURATION)]
    if isinstance(model, LanguageVerifier):
        row = {name: column.item() for name, column in model.identify_clips(clips).items()}
        if row["error"] is not None:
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


def create_app(model, upload_timeout=UPLOAD_TIMEOUT):
    """Return the ASGI application, after a warm-up prediction that loads any lazy weights."""
    identify_audio(model, Path(load_sample().clips[0]).read_bytes())
    app = FastAPI(max_body_size=MAX_BODY_BYTES, openapi_url=None)
    # Only inference takes a thread, so a slow client delays no other.
    limiter = CapacityLimiter(os.process_cpu_count())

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

    @app.websocket("/stream")
    async def handle_stream(websocket: WebSocket):
        await websocket.accept()
        if not isinstance(model, LanguageVerifier):
            await websocket.close(status.WS_1008_POLICY_VIOLATION, "streams need a verifier")
            return
        stream, next_update = model.stream(encoding="mulaw"), UPDATE_INTERVAL

        async def send_result(*, final):
            result = await run_in_thread(identify_stream, stream, model.classes_)
            await websocket.send_json(result | {"final": final})

        with suppress(WebSocketDisconnect):
            while (message := await websocket.receive()).get("bytes") is not None:
                await run_in_thread(stream.push, message["bytes"])
                if stream.seconds >= next_update:
                    next_update = stream.seconds + UPDATE_INTERVAL
                    await send_result(final=False)
            if message.get("text") == "end":
                await send_result(final=True)
                await websocket.close()
            elif message["type"] != "websocket.disconnect":
                await websocket.close(status.WS_1003_UNSUPPORTED_DATA, "expected bytes or 'end'")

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
