"""The forward pass of the detector's dilated convolutional network."""

from functools import cache
from pathlib import Path

import numpy as np

from .._base import Array

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
DILATIONS = (1, 2, 4, 8, 3)  # in steps of two frames
_TAP_OFFSETS = np.outer(DILATIONS, [-1, 0, 1])[:, None]


@cache
def load_weights() -> dict[str, Array]:
    """Return the bundled float32 weights by name."""
    with np.load(WEIGHTS_PATH) as archive:
        return dict(archive)


def compute_logits(features: Array, weights: dict[str, Array]) -> Array:
    """Return each frame's log-odds of speech, given features of an even number of frames."""
    n_steps, padding = len(features) // 2, max(DILATIONS)
    n_channels = len(weights["input_bias"])
    padded = np.zeros((n_steps + 2 * padding, n_channels), np.float32)
    hidden = padded[padding:-padding]
    np.matmul(features.reshape(n_steps, -1), weights["input_weight"], out=hidden)
    hidden += weights["input_bias"]
    taps = np.arange(padding, padding + n_steps)[:, None] + _TAP_OFFSETS
    zeros = np.zeros_like(hidden)  # `maximum` is several times slower against a scalar
    for indices, weight in zip(taps, weights["hidden_weights"], strict=True):
        update = padded.take(indices, axis=0).reshape(n_steps, -1) @ weight
        hidden += np.maximum(update, zeros, out=update)
    logits: Array = hidden @ weights["output_weight"] + weights["output_bias"]
    return logits.ravel()
