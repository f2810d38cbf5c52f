"""From waveforms to embeddings: loading the network and running it on windows."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..._base import Array
from ...execution import Speech
from .._checkpoint import Checkpoint, limit_worker_threads
from .._pooling import pool_windows
from .._weights import open_weights
from .._windows import Window
from ._decoder import WhisperDecoder
from ._encoder import EXACT, Shortcuts, WhisperEncoder
from ._mel import compute_log_mel
from ._modules import ModuleReader


def read_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return config.json, if it describes a network that this package can run."""
    config = checkpoint.read_config()
    if (model_type := config.get("model_type")) != "whisper":
        raise ValueError(f"{checkpoint.name!r} is a {model_type} model, not a Whisper model.")
    if (activation := config.get("activation_function", "gelu")) != "gelu":
        raise ValueError(f"{checkpoint.name!r} has activation_function={activation!r}, not 'gelu'.")
    return config


def _open_modules(checkpoint: Checkpoint, part: str) -> ModuleReader:
    """Return a reader of the "encoder" or the "decoder"."""
    # WhisperModel and WhisperForAudioClassification save their tensors without "model.".
    read_tensor = open_weights(checkpoint, (f"model.{part}.", f"{part}."))
    return ModuleReader(read_tensor, checkpoint.make_backend())


def read_encoder_bias(checkpoint: Checkpoint, layer: int) -> Array:
    """Return a layer's feed-forward bias, which identifies the weights wherever they are."""
    return _open_modules(checkpoint, "encoder").read_tensor(f"layers.{layer - 1}.fc1.bias")


def load_network(
    checkpoint: Checkpoint, n_layers: int | None, shortcuts: Shortcuts = EXACT
) -> tuple[WhisperEncoder, WhisperDecoder | None]:
    """Read the encoder's first `n_layers` layers or, for None, all of them and the decoder."""
    config, reader = read_config(checkpoint), _open_modules(checkpoint, "encoder")
    encoder = WhisperEncoder(config, reader, n_layers, shortcuts)
    if n_layers:
        return encoder, None
    read_tensor, backend = _open_modules(checkpoint, "decoder")
    # The decoder's products have few rows, so converting float16 in each would dominate.
    reader = ModuleReader(lambda name: np.asarray(read_tensor(name), np.float32), backend)
    return encoder, WhisperDecoder(config, reader)


def embed_speech(
    checkpoint: Checkpoint,
    layers: tuple[int, int],
    uses_decoder: bool,
    clips: Sequence[Speech],
    *,
    shortcuts: Shortcuts = EXACT,
) -> Array:
    """Return the clips' unscaled embeddings, in the layout that `WhisperEmbedding` describes."""
    n_layers = None if uses_decoder else layers[1]
    encoder, decoder = checkpoint.get_shared(load_network, n_layers, shortcuts)

    def sum_windows(windows: Sequence[Window]) -> Array:
        log_mels = [compute_log_mel(w.samples, w.sample_rate, encoder.n_mel_bands) for w in windows]
        weights = [w.count_speech_hops(np.arange(0, len(w.is_speech), 2)) for w in windows]
        sums, outputs = encoder.encode_windows(log_mels, weights, layers)
        if decoder is None:
            return sums
        logits = decoder.compute_logits(outputs)
        logits -= logits[:, :-1].mean(axis=1, keepdims=True)
        return np.hstack([sums, logits * np.array([row.sum(keepdims=True) for row in weights])])

    with limit_worker_threads() if checkpoint.uses_torch else nullcontext():
        means, durations = pool_windows(sum_windows, clips)
    return np.column_stack([means, durations]) if uses_decoder else means
