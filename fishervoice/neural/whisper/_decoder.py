"""The first step of Whisper's decoder, which predicts the language."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base import Array
from ._modules import Attention, ModuleReader

# The vocabulary ends with the start token, the languages, six task tokens and 1,501 timestamps.
_N_FINAL_TOKENS = 1507
_NO_SPEECH_OFFSET = 4  # among the task tokens


def count_languages(config: Mapping[str, Any]) -> int:
    """Return the number of language tokens, from a checkpoint's config.json."""
    return int(config["vocab_size"] - config["decoder_start_token_id"] - 1 - _N_FINAL_TOKENS)


class WhisperDecoder:
    """The decoder on its start token alone. Threads can share it."""

    def __init__(self, config: Mapping[str, Any], reader: ModuleReader) -> None:
        self._n_heads: int = config["decoder_attention_heads"]
        self._backend = backend = reader.backend
        start = config["decoder_start_token_id"]
        end = start + 1 + count_languages(config)
        tokens = reader.read_tensor("embed_tokens.weight")
        position = reader.read_tensor("embed_positions.weight")[0]
        self._start = backend.convert_to_float32(backend.convert_input(tokens[start] + position))
        self._tokens = backend.convert_input(
            tokens[np.r_[start + 1 : end, end + _NO_SPEECH_OFFSET]]
        )
        self._layers = [
            (
                reader.read_attention(f"{name}.self_attn"),
                reader.read_attention(f"{name}.encoder_attn"),
                reader.read_feed_forward(name),
            )
            for name in map("layers.{}".format, range(config["decoder_layers"]))
        ]
        self._output_norm = reader.read_module("layer_norm")

    def compute_logits(self, encoder_outputs: Sequence[Any]) -> Array:
        """Return each window's logits, (n_windows, n_languages + 1); the last is for no speech."""
        backend = self._backend
        hidden = backend.xp.stack([self._start] * len(encoder_outputs))
        for attention, cross_attention, feed_forward in self._layers:
            # A single token attends only to itself, with a weight of 1.
            inputs = backend.apply_layer_norm(hidden, *attention.norm)
            values = backend.apply_linear(inputs, *attention.value)
            hidden += backend.apply_linear(values, *attention.output)
            hidden += self._attend_to_audio(hidden, cross_attention, encoder_outputs)
            inputs = backend.apply_layer_norm(hidden, *feed_forward.norm)
            units = backend.apply_gelu(backend.apply_linear(inputs, *feed_forward.input))
            hidden += backend.apply_linear(units, *feed_forward.output)
        logits = backend.apply_layer_norm(hidden, *self._output_norm) @ self._tokens.T
        return backend.convert_to_numpy(backend.convert_to_float32(logits))

    def _attend_to_audio(self, hidden: Any, attention: Attention, outputs: Sequence[Any]) -> Any:
        """Project the one query and its result, rather than a key and a value for each frame."""
        backend, xp = self._backend, self._backend.xp
        n_windows, width = hidden.shape
        head_shape = self._n_heads, width // self._n_heads, width
        inputs = backend.apply_layer_norm(hidden, *attention.norm)
        queries = backend.apply_linear(inputs, *attention.query) * head_shape[1] ** -0.5
        queries = xp.reshape(queries.T, (*head_shape[:2], n_windows)).mT
        queries = queries @ xp.reshape(attention.key_weight, head_shape)
        contexts = [
            backend.apply_attention(queries[:, row, None], frames[:, None], frames[:, None])
            for row, frames in enumerate(outputs)
        ]
        value_weight, value_bias = attention.value
        values = xp.reshape(value_weight, head_shape) @ xp.concat(contexts, axis=1).mT
        values = xp.reshape(values, (width, n_windows)).T + value_bias
        return backend.apply_linear(values, *attention.output)
