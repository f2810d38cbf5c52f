"""The forward pass of Whisper's encoder, on an input's true length and only as deep as needed."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from ..._base import Array
from ._modules import Attention, ModuleReader


class WhisperEncoder:
    """The first `n_layers` layers. It keeps no state between calls, so threads can share it.

    `config` is the checkpoint's config.json. Only the whole encoder, for None, has an output.
    """

    def __init__(
        self, config: Mapping[str, Any], reader: ModuleReader, n_layers: int | None
    ) -> None:
        self.n_mel_bands: int = config["num_mel_bins"]
        self._n_heads: int = config["encoder_attention_heads"]
        self._backend = reader.backend
        self._convolutions = reader.read_module("conv1"), reader.read_module("conv2")
        self._positions = reader.read_weight("embed_positions")
        self._layers = [
            (reader.read_attention(f"{name}.self_attn"), reader.read_feed_forward(name))
            for name in map("layers.{}".format, range(n_layers or config["encoder_layers"]))
        ]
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
        outputs : list of arrays of shape (n_frames, width)
            Each window's normalized output, in the backend's array type, if there is one.
        """
        backend, xp = self._backend, self._backend.xp
        weights = [backend.convert_to_float32(backend.convert_input(w)) for w in frame_weights]
        windows = [slice(*ends) for ends in pairwise(accumulate(map(len, weights), initial=0))]
        hidden = xp.concat([self._embed_frames(log_mel) for log_mel in log_mels])
        sums = []
        for number, (attention, feed_forward) in enumerate(self._layers, start=1):
            hidden += self._attend(hidden, attention, windows)
            inputs = backend.apply_layer_norm(hidden, *feed_forward.norm)
            units = backend.apply_gelu(backend.apply_linear(inputs, *feed_forward.input))
            if layers[0] <= number <= layers[1]:
                pairs = zip(weights, windows, strict=True)
                sums.append(
                    xp.stack([w @ backend.convert_to_float32(units[rows]) for w, rows in pairs])
                )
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

    def _attend(self, hidden: Any, attention: Attention, windows: list[slice]) -> Any:
        backend, xp = self._backend, self._backend.xp
        head_shape = len(hidden), self._n_heads, hidden.shape[1] // self._n_heads
        inputs = backend.apply_layer_norm(hidden, *attention.norm)
        queries = xp.reshape(backend.apply_linear(inputs, *attention.query), head_shape)
        queries *= head_shape[2] ** -0.5
        keys = xp.reshape(inputs @ attention.key_weight.T, head_shape)
        values = xp.reshape(backend.apply_linear(inputs, *attention.value), head_shape)
        contexts = [backend.apply_attention(queries[w], keys[w], values[w]) for w in windows]
        context = xp.reshape(xp.concat(contexts), hidden.shape)
        return backend.apply_linear(context, *attention.output)
