"""Stable names for public objects, so that stored models do not depend on the file layout."""

from typing import Any, Self


class _PublicModuleName(str):
    """A class's ``__module__``: its text names the package, and as a key it finds the source.

    pickle and skops store the text, while `inspect` looks the value up in ``sys.modules``.
    """

    source_module: str

    def __new__(cls, package: str, source_module: str) -> Self:
        name = super().__new__(cls, package)
        name.source_module = source_module
        return name

    def __hash__(self) -> int:
        return hash(self.source_module)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.source_module)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def set_public_module(item: Any, package: str) -> None:
    """Make pickles name the class or function `item` as ``package.Name``."""
    if isinstance(item, type):
        # Setting the module deletes this attribute, which `inspect` needs.
        first_line = vars(item).get("__firstlineno__")
        item.__module__ = _PublicModuleName(package, item.__module__)
        item.__firstlineno__ = first_line  # type: ignore[attr-defined]
    elif callable(item):
        item.__module__ = package
