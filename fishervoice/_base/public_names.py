"""Stable names for public objects, so that stored models do not depend on the file layout."""

from typing import Any


def set_public_module(item: Any, package: str) -> None:
    """Make pickles name the class or function `item` as ``package.Name``."""
    if callable(item):
        item.__module__ = package
