"""The weights of the modules that Whisper's encoder and decoder have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._base import Array
from .._backends import Backend

type WeightAndBias = tuple[Any, Any]

# Weight decay has shrunk a unit that never fires to under this fraction of a strong unit's gain.
_MIN_RELATIVE_GAIN = 0.25


class Attention(NamedTuple):
    norm: WeightAndBias
    query: WeightAndBias
    key_weight: Any
    value: WeightAndBias
    output: WeightAndBias


class FeedForward(NamedTuple):
    norm: WeightAndBias
    input: WeightAndBias
    output: WeightAndBias


class ModuleReader(NamedTuple):
    """Reads modules for `backend`. `read_tensor` takes a name such as "conv1.weight"."""

    read_tensor: Callable[[str], Array]
    backend: Backend

    def read_weight(self, name: str) -> Any:
        weight = self.read_tensor(f"{name}.weight")
        if weight.ndim == 3:  # a convolution becomes a product with concatenated frames
            weight = weight.mT.reshape(len(weight), -1)
        return self.backend.convert_input(weight)

    def read_module(self, name: str) -> WeightAndBias:
        return self.read_weight(name), self.backend.convert_input(self.read_tensor(f"{name}.bias"))

    def read_attention(self, name: str) -> Attention:
        return Attention(
            self.read_module(f"{name}_layer_norm"),
            self.read_module(f"{name}.q_proj"),
            self.read_weight(f"{name}.k_proj"),
            self.read_module(f"{name}.v_proj"),
            self.read_module(f"{name}.out_proj"),
        )

    def read_feed_forward(self, layer: str) -> FeedForward:
        names = "final_layer_norm", "fc1", "fc2"
        return FeedForward(*(self.read_module(f"{layer}.{name}") for name in names))

    def prune_feed_forward(self, layer: str) -> FeedForward:
        """Return a copy of the feed-forward module without the units that never fire."""
        inputs, outputs = (self.read_tensor(f"{layer}.fc{i}.weight") for i in (1, 2))
        gains = np.linalg.norm(inputs, axis=1) * np.linalg.norm(outputs, axis=0)
        units = np.flatnonzero(gains >= _MIN_RELATIVE_GAIN * np.quantile(gains, 0.9))
        norm, (input_weight, input_bias), (output_weight, bias) = self.read_feed_forward(layer)
        return FeedForward(
            norm, (input_weight[units], input_bias[units]), (output_weight[:, units], bias)
        )
