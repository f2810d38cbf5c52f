"""The weights of the modules that Whisper's encoder and decoder have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._base import Array
from .._backends import Backend

type WeightAndBias = tuple[Any, Any]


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
