"""The base class of the stages that run a Hugging Face checkpoint."""

from .._base import StrPath
from ..execution import ClipStage
from ._checkpoint import Checkpoint


class CheckpointStage(ClipStage):
    """A stage whose weights may move to another path, device or precision after `fit`."""

    runtime_parameters = (*ClipStage.runtime_parameters, "checkpoint", "device", "precision")
    checkpoint: StrPath
    revision: str | None
    precision: str
    device: str

    def _resolve_checkpoint(self, name: StrPath, revision: str | None) -> Checkpoint:
        return Checkpoint.resolve(name, revision, device=self.device, precision=self.precision)
