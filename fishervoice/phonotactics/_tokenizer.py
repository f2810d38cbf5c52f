"""The base of the stages that turn clips into tokens."""

from typing import Any

from ..execution import ClipStage


class Tokenizer(ClipStage):
    """A stage that gives a list of symbols for each clip."""

    n_jobs: int | None

    def transform(self, X: Any) -> list[list[str]]:
        """Return the clips' tokens.

        Parameters
        ----------
        X : sequence of clips
            The clips to decode.

        Returns
        -------
        sequences : list of list of str
            The symbols on each clip's best path.
        """
        sequences: list[list[str]] = self._transform_clips(X, "Decoding")
        return sequences
