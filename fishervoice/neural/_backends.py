"""The array libraries that run a network, each with the kernels that the array API lacks."""

from types import ModuleType
from typing import Any

import numpy as np

from .._base import Array

_EPSILON = 1e-5
_BLOCK_SIZE = 2**15  # elements; three such blocks fit in the L2 cache
# A minimax fit: x·sigmoid(x·(a + b·x² + c·x⁴)) is within 3e-5 of GELU, and 6 times as fast as erf.
_GELU_COEFFICIENTS = 1.5950158, 0.0740113, -0.00070303
_GELU_RANGE = 7.0
_MIN_LOGIT = -50.0  # avoids subnormal attention weights, which slow matrix products down


class NumpyBackend:
    """float32 on the CPU."""

    xp: ModuleType = np

    def convert_input(self, array: Array) -> Array:
        """Return a NumPy array in the precision and on the device of this backend."""
        return array

    def convert_to_float32(self, array: Array) -> Array:
        """Return an array of this backend in float32."""
        return array

    def convert_to_numpy(self, array: Array) -> Array:
        """Return a float32 array of this backend as a NumPy array."""
        return array

    def apply_linear(self, inputs: Array, weight: Array, bias: Array | None = None) -> Array:
        """Return ``inputs @ weight.T + bias``. A float16 `weight` is converted on each call."""
        outputs: Array = inputs @ weight.astype(np.float32, copy=False).T
        if bias is not None:
            outputs += bias
        return outputs

    def apply_layer_norm(self, inputs: Array, weight: Array, bias: Array) -> Array:
        """Standardize each row of `inputs`, then scale and shift it."""
        outputs: Array = inputs - inputs.mean(axis=1, keepdims=True)
        variances = np.vecdot(outputs, outputs) / inputs.shape[1]
        outputs *= (variances[:, None] + _EPSILON) ** -0.5
        outputs *= weight
        outputs += bias
        return outputs

    def apply_gelu(self, inputs: Array) -> Array:
        """Return the GELU of the C-contiguous `inputs`, overwriting them."""
        linear, cubic, quintic = _GELU_COEFFICIENTS
        flattened = inputs.reshape(-1, copy=False)
        for start in range(0, inputs.size, _BLOCK_SIZE):
            block = flattened[start : start + _BLOCK_SIZE]
            clipped = block.clip(-_GELU_RANGE, _GELU_RANGE)
            squares = np.square(clipped)
            exponents = squares * -quintic
            exponents -= cubic
            exponents *= squares
            exponents -= linear
            exponents *= clipped
            denominators = np.exp(exponents, out=exponents)
            denominators += 1
            block /= denominators
        return inputs

    def apply_attention(self, queries: Array, keys: Array, values: Array) -> Array:
        """Return unscaled dot-product attention. All shapes are (n_frames, n_heads, head_size)."""
        outputs = np.empty(queries.shape, np.float32)
        # One head's weights fit in the cache. Keys index their rows, as NumPy reduces those faster.
        for head in range(queries.shape[1]):
            weights = keys[:, head] @ queries[:, head].T
            weights -= weights.max(axis=0)
            np.exp(weights.clip(_MIN_LOGIT, 0, out=weights), out=weights)
            np.divide(weights.T @ values[:, head], weights.sum(axis=0)[:, None], outputs[:, head])
        return outputs


class TorchBackend:
    """The methods of `NumpyBackend`, in any precision and on any device of torch."""

    def __init__(self, torch: ModuleType, device: str, precision: str) -> None:
        self.xp = torch
        self._functional = torch.nn.functional
        self._device = device
        self._dtype = getattr(torch, precision)

    def convert_input(self, array: Array) -> Any:
        return self.xp.from_numpy(array).to(self._device, self._dtype)

    def convert_to_float32(self, tensor: Any) -> Any:
        return tensor.float()

    def convert_to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor.cpu().numpy())

    def apply_linear(self, inputs: Any, weight: Any, bias: Any = None) -> Any:
        return self._functional.linear(inputs, weight, bias)

    def apply_layer_norm(self, inputs: Any, weight: Any, bias: Any) -> Any:
        inputs = inputs.to(self._dtype)
        return self._functional.layer_norm(inputs, weight.shape, weight, bias, _EPSILON)

    def apply_gelu(self, inputs: Any) -> Any:
        return self._functional.gelu(inputs)

    def apply_attention(self, queries: Any, keys: Any, values: Any) -> Any:
        # On windows this short, plain products are faster than torch's fused kernel on a CPU.
        weights = (queries.transpose(0, 1) @ keys.permute(1, 2, 0)).softmax(dim=-1)
        return (weights @ values.transpose(0, 1)).transpose(0, 1)


type Backend = NumpyBackend | TorchBackend
