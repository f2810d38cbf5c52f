"""From waveforms to embeddings: loading the network, batching windows and pooling them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..._base import Array
from .._checkpoint import Checkpoint, limit_worker_threads
from .._weights import open_weights
from ._decoder import WhisperDecoder
from ._encoder import WhisperEncoder
from ._mel import HOP_DURATION
from ._modules import ModuleReader
from ._windows import MAX_WINDOW_HOPS, Window, iterate_windows

type Speech = tuple[Array, int, Array]  # samples, sample rate and speech regions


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
    checkpoint: Checkpoint, n_layers: int | None
) -> tuple[WhisperEncoder, WhisperDecoder | None]:
    """Read the encoder's first `n_layers` layers or, for None, all of them and the decoder."""
    config, reader = read_config(checkpoint), _open_modules(checkpoint, "encoder")
    encoder = WhisperEncoder(config, reader, n_layers)
    return encoder, None if n_layers else WhisperDecoder(
        config, _open_modules(checkpoint, "decoder")
    )


def embed_speech(
    checkpoint: Checkpoint, layers: tuple[int, int], uses_decoder: bool, clips: Sequence[Speech]
) -> Array:
    """Return the clips' unscaled embeddings, in the layout that `WhisperEmbedding` describes."""
    encoder, decoder = checkpoint.get_shared(load_network, None if uses_decoder else layers[1])
    windows = (
        (index, window)
        for index, clip in enumerate(clips)
        for window in iterate_windows(*clip, encoder.n_mel_bands)
    )
    totals: list[Any] = [0] * len(clips)
    hop_counts = np.zeros((len(clips), 1), np.float32)
    with limit_worker_threads() if checkpoint.uses_torch else nullcontext():
        for batch in _batch_windows(windows):
            indices, items = zip(*batch, strict=True)
            log_mels, frame_weights = zip(*items, strict=True)
            sums, outputs = encoder.encode_windows(log_mels, frame_weights, layers)
            counts = np.array([weights.sum(keepdims=True) for weights in frame_weights])
            if decoder is not None:
                logits = decoder.compute_logits(outputs)
                logits -= logits[:, :-1].mean(axis=1, keepdims=True)
                sums = np.hstack([sums, counts * logits])
            for index, row, count in zip(indices, sums, counts, strict=True):
                totals[index] += row
                hop_counts[index] += count
    means: Array = np.array(totals) / hop_counts
    return np.hstack([means, HOP_DURATION * hop_counts]) if uses_decoder else means


def _batch_windows(windows: Iterable[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
    """Group short windows, whose products would otherwise be bound by reading the weights."""
    batch, hop_count = [], 0
    for index, window in windows:
        batch.append((index, window))
        if (hop_count := hop_count + len(window.log_mel)) >= MAX_WINDOW_HOPS:
            yield batch
            batch, hop_count = [], 0
    if batch:
        yield batch
