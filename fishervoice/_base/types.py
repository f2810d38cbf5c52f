"""Type aliases."""

from os import PathLike
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type StrPath = str | PathLike[str]
