"""The forward pass of Whisper's encoder, on an input's true length and only as deep as needed."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._base import Array
from ._modules import Attention, ModuleReader

_MIN_FRAMES = 100  # a shorter window is cheap, and has no evidence to spare


class Shortcuts(NamedTuple):
    """Approximations that make the encoder faster. The default is the exact network.

    Attributes
    ----------
    decimated_layers : tuple of int
        Each of these layers, counted from 1, attends to all its frames but outputs only half.
    n_pruned_layers : int
        In this many of the first layers, feed-forward units that never fire are removed.
    """

    decimated_layers: tuple[int, ...] = ()
    n_pruned_layers: int = 0


EXACT = Shortcuts()


class WhisperEncoder:
    """The first `n_layers` layers. It keeps no state between calls, so threads can share it.

    `config` is the checkpoint's config.json. Only the whole encoder, for None, has an output.
    """

    def __init__(
        self,
        config: Mapping[str, Any],
        reader: ModuleReader,
        n_layers: int | None,
        shortcuts: Shortcuts,
    ) -> None:
        self.n_mel_bands: int = config["num_mel_bins"]
        self._n_heads: int = config["encoder_attention_heads"]
        self._backend, self._decimated_layers = reader.backend, shortcuts.decimated_layers
        self._convolutions = reader.read_module("conv1"), reader.read_module("conv2")
        self._positions = reader.read_weight("embed_positions")
        self._layers = []
        for index in range(n_layers or config["encoder_layers"]):
            name, is_pruned = f"layers.{index}", index < shortcuts.n_pruned_layers
            read_feed_forward = reader.prune_feed_forward if is_pruned else reader.read_feed_forward
            self._layers.append(
                (reader.read_attention(f"{name}.self_attn"), read_feed_forward(name))
            )
        self._output_norm = None if n_layers else reader.read_module("layer_norm")

    def encode_windows(
        self, log_mels: Sequence[Array], frame_weights: Sequence[Array], layers: tuple[int, int]
    ) -> tuple[Array, list[Any]]:
        """Encode independent windows, whose frames share each matrix product.

        Parameters
        ----------
        log_mels : sequence of ndarray of shape (n_hops, n_mel_bands)
            The windows. A frame spans two hops.
        frame_weights : sequence of ndarray of shape (n_frames,)
            The weight of each of their frames.
        layers : (int, int)
            The first and last layer to sum, counted from 1.

        Returns
        -------
        sums : ndarray of shape (n_windows, n_layers * n_units)
            The weighted sums of those layers' feed-forward activations.
        outputs : list of arrays of shape (n_output_frames, width)
            Each window's normalized output, in the backend's array type, if there is one.
        """
        backend, xp = self._backend, self._backend.xp
        hidden = xp.concat([self._embed_frames(log_mel) for log_mel in log_mels])
        windows, sums = _locate_windows(frame_weights), []
        for number, (attention, feed_forward) in enumerate(self._layers, start=1):
            inputs = sources = backend.apply_layer_norm(hidden, *attention.norm)
            source_windows = windows
            if number in self._decimated_layers:
                kept = [_select_frames(len(weights)) for weights in frame_weights]
                rows = np.concat([w.start + item for w, item in zip(windows, kept, strict=True)])
                hidden, inputs = hidden[rows], inputs[rows]
                frame_weights = list(map(np.add.reduceat, frame_weights, kept, strict=True))
                windows = _locate_windows(frame_weights)
            hidden += self._attend(attention, inputs, windows, sources, source_windows)
            inputs = backend.apply_layer_norm(hidden, *feed_forward.norm)
            units = backend.apply_gelu(backend.apply_linear(inputs, *feed_forward.input))
            if layers[0] <= number <= layers[1]:
                pairs = zip(frame_weights, windows, strict=True)
                sums.append(xp.stack([self._sum_frames(units[span], w) for w, span in pairs]))
            if self._output_norm or number < len(self._layers):
                hidden += backend.apply_linear(units, *feed_forward.output)
        norm = self._output_norm
        outputs = (
            [backend.apply_layer_norm(hidden[rows], *norm) for rows in windows] if norm else []
        )
        return backend.convert_to_numpy(xp.concat(sums, axis=1)), outputs

    def _embed_frames(self, log_mel: Array) -> Any:
        backend, xp = self._backend, self._backend.xp
        hidden = backend.convert_input(log_mel)
        for stride, convolution in enumerate(self._convolutions, start=1):
            zeros = xp.zeros_like(hidden[:1])
            padded = xp.concat([zeros, hidden, zeros])
            taps = [padded[offset : offset + len(hidden) : stride] for offset in range(3)]
            hidden = backend.apply_gelu(backend.apply_linear(xp.concat(taps, axis=1), *convolution))
        # The residual stream stays in float32, since rounding errors accumulate in it.
        return backend.convert_to_float32(hidden) + self._positions[: len(hidden)]

    def _attend(
        self,
        attention: Attention,
        inputs: Any,
        windows: list[slice],
        sources: Any,
        source_windows: list[slice],
    ) -> Any:
        """Let each window of `inputs` attend to the same window of `sources`."""
        backend, xp = self._backend, self._backend.xp
        head_shape = -1, self._n_heads, inputs.shape[1] // self._n_heads
        queries = xp.reshape(backend.apply_linear(inputs, *attention.query), head_shape)
        queries *= head_shape[2] ** -0.5
        keys = xp.reshape(backend.apply_linear(sources, attention.key_weight), head_shape)
        values = xp.reshape(backend.apply_linear(sources, *attention.value), head_shape)
        contexts = [
            backend.apply_attention(queries[rows], keys[source_rows], values[source_rows])
            for rows, source_rows in zip(windows, source_windows, strict=True)
        ]
        context = xp.reshape(xp.concat(contexts), inputs.shape)
        return backend.apply_linear(context, *attention.output)

    def _sum_frames(self, frames: Any, weights: Array) -> Any:
        to_float32 = self._backend.convert_to_float32
        return to_float32(self._backend.convert_input(weights)) @ to_float32(frames)


def _select_frames(count: int) -> Array:
    """Return evenly spaced indices of half of `count` frames, but of at least `_MIN_FRAMES`."""
    kept_count = max(math.ceil(count / 2), min(count, _MIN_FRAMES))
    return np.arange(kept_count) * count // kept_count


def _locate_windows(frame_weights: Sequence[Array]) -> list[slice]:
    """Return each window's rows among the concatenated frames."""
    return [slice(*ends) for ends in pairwise(accumulate(map(len, frame_weights), initial=0))]
