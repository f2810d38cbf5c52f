"""Optional dependencies, imported on first use."""

import importlib
from typing import Any


def import_extra(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}, which comes with fishervoice's '{extra}' extra: "
            f'run `pip install ".[{extra}]"` in a clone of fishervoice.'
        ) from error
