"""Reading single tensors from the weight files of a checkpoint."""

import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array
from ._checkpoint import Checkpoint, import_torch_extra

# What `save_pretrained` writes or wrote, in order of preference.
_WEIGHT_FILES = [
    f"{name}{suffix}"
    for name in ("model.safetensors", "pytorch_model.bin")
    for suffix in ("", ".index.json")
]
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def open_weights(checkpoint: Checkpoint, prefixes: Iterable[str]) -> Callable[[str], Array]:
    """Return a function that reads a tensor by its name after one of `prefixes`.

    It gives float32, except for a float16 matrix. Only the shards that hold the requested tensors
    are downloaded.
    """

    @cache
    def open_file(filename: str) -> dict[str, Callable[[], Array]]:
        path = checkpoint.fetch_file(filename)
        return _open_torch_file(path) if path.suffix == ".bin" else _open_safetensors(path)

    def read_tensor(name: str) -> Array:
        for key in (prefix + name for prefix in prefixes):
            if key in filenames:
                return open_file(filenames[key])[key]()
        raise ValueError(f"The checkpoint {checkpoint.name!r} lacks the tensor {name!r}.")

    path = checkpoint.fetch_file(*_WEIGHT_FILES)
    if path.suffix == ".json":
        filenames = json.loads(path.read_bytes())["weight_map"]
    else:
        filenames = dict.fromkeys(open_file(path.name), path.name)
    return read_tensor


def _open_safetensors(path: Path) -> dict[str, Callable[[], Array]]:
    """Return a reader for each tensor of a memory-mapped safetensors file.

    Float32 and float16 matrices are views, so they load at once and processes share them. The
    safetensors package would copy them, and cannot give bfloat16 to NumPy.
    """
    try:
        contents = np.asarray(np.memmap(path, mode="c"))
        data_start = 8 + int.from_bytes(contents[:8].tobytes(), "little")
        if data_start > len(contents):
            raise ValueError("its header exceeds the file")
        header = json.loads(contents[8:data_start].tobytes())
        header.pop("__metadata__", None)
        data = contents[data_start:]
        if any(entry["data_offsets"][1] > len(data) for entry in header.values()):
            raise ValueError("it is truncated")
    except ValueError as error:
        raise OSError(f"{str(path)!r} is not a valid safetensors file: {error}") from error
    return {key: partial(_decode_tensor, data, entry) for key, entry in header.items()}


def _decode_tensor(data: Array, entry: dict[str, Any]) -> Array:
    if (dtype := entry["dtype"]) not in _DTYPES:
        raise ValueError(f"The checkpoint has {dtype} weights; expected one of {list(_DTYPES)}.")
    tensor = data[slice(*entry["data_offsets"])].view(_DTYPES[dtype]).reshape(entry["shape"])
    if dtype == "BF16":  # the upper half of a float32
        tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
    is_half_matrix = dtype == "F16" and tensor.ndim == 2
    return np.require(tensor, np.float16 if is_half_matrix else np.float32, ["ALIGNED"])


def _open_torch_file(path: Path) -> dict[str, Callable[[], Array]]:
    def convert_tensor(tensor: Any) -> Array:
        return np.asarray(tensor.float().numpy())

    tensors = import_torch_extra("torch").load(path, map_location="cpu", weights_only=True)
    return {key: partial(convert_tensor, tensor) for key, tensor in tensors.items()}
