"""What the stages that embed clips with a pretrained network have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array, check_choice, check_integer, compute_digest
from ..audio import resample
from ..execution import ClipFunction, Speech, check_clips
from ._checkpoint import Checkpoint
from ._stage import CheckpointStage
from ._windows import SAMPLE_RATE

type Embedder = partial[Array]


class NeuralEmbedding(CheckpointStage):
    """A stage that turns each clip into one vector, with a network that is not trained.

    A subclass defines `_fit_network` and `_make_embedder`.
    """

    detect_speech: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Resolve the revision, the layers and the rate, and estimate each unit's scale.

        Parameters
        ----------
        X : sequence of clips
            The training clips.
        y : ignored
            Present for scikit-learn's conventions.

        Returns
        -------
        self : estimator
            The fitted stage.
        """
        self.fit_transform(X)
        return self

    def fit_without_clips(self) -> Self:
        """Resolve the revision and the layers, at `analysis_rate` and with no scale estimated."""
        self.check_parameters()
        checkpoint = self._resolve_checkpoint(self.checkpoint, self.revision)
        self.revision_, self.analysis_rate_ = checkpoint.revision, self.analysis_rate
        self.scale_ = np.ones(1, np.float32)
        self._fit_network(checkpoint)
        self._open_cache()
        return self

    def transform(self, X: Any) -> Array:
        """Return the clips' embeddings.

        Parameters
        ----------
        X : sequence of clips
            The clips to embed.

        Returns
        -------
        embeddings : float32 ndarray of shape (n_clips, n_features)
            The layers' means, side by side, divided by `scale_`.
        """
        check_is_fitted(self, "scale_")
        vectors: Array = self._transform_clips(X, "Embedding")
        return vectors

    def fit_transform(self, X: Any, y: Any = None) -> Array:  # type: ignore[override]
        """Run `fit` and return the clips' embeddings, computing each once."""
        clips = check_clips(X, self.sample_rate)
        self.fit_without_clips()
        self.analysis_rate_ = clips.find_common_rate(self.analysis_rate)
        vectors = self.transform(clips)
        if self.scale_.size == 1:  # the network brings no scale of its own
            self.scale_ = _estimate_scale(vectors)
            vectors /= self.scale_
        return vectors

    def transform_waveform(
        self, samples: Array, sample_rate: float, speech_regions: Array
    ) -> Array:
        """Return the embedding of one decoded clip, before it is divided by `scale_`.

        Parameters
        ----------
        samples : float32 ndarray of shape (n_samples,)
            The waveform.
        sample_rate : float
            Its rate in Hz.
        speech_regions : ndarray of shape (n_regions, 2)
            The start and end of each span to embed, in seconds.

        Returns
        -------
        embedding : float32 ndarray of shape (n_features,)
            The mean activations.
        """
        samples = resample(samples, sample_rate, self.analysis_rate_)
        return self.get_clip_function().transform(samples, self.analysis_rate_, speech_regions)

    def _fit_network(self, checkpoint: Checkpoint) -> None:
        """Set the fitted attributes that depend on the checkpoint, such as `layers_`."""
        raise NotImplementedError

    def _make_embedder(self, checkpoint: Checkpoint) -> Embedder:
        """Return a `partial` from a sequence of `Speech` to float32 (n_clips, n_features).

        Its function's name and the `repr` of its arguments are the cache key.
        """
        raise NotImplementedError

    def get_clip_function(self) -> ClipFunction:
        embed = self._make_embedder(self._resolve_checkpoint(self.checkpoint, self.revision_))
        return ClipFunction(
            partial(_embed_clip, embed),
            self.analysis_rate_,
            partial(compute_digest, _describe_value(embed)),
            detect_speech=self.detect_speech,
            transform_batch=embed,
            postprocess=partial(_apply_scale, self.scale_),
            stack=True,
        )

    def check_parameters(self) -> None:
        check_integer("analysis_rate", self.analysis_rate, 8000, SAMPLE_RATE)
        check_choice("detect_speech", self.detect_speech, (True, False))


def choose_layers(layers: tuple[int, int] | None, n_layers: int) -> tuple[int, int]:
    """Return `layers` after validation, or for None the middle third of `n_layers`."""
    if layers is None:
        return n_layers // 3 + 1, n_layers - n_layers // 3
    if np.shape(layers) != (2,):
        raise ValueError(f"layers must be (first, last); got layers={layers!r}.")
    check_integer("layers[0]", layers[0], 1, n_layers)
    check_integer("layers[1]", layers[1], layers[0], n_layers)
    return int(layers[0]), int(layers[1])


def _describe_value(value: object) -> object:
    """Return `value` with each `partial` expanded, since its `repr` has a memory address."""
    if not isinstance(value, partial):
        return value
    arguments = [_describe_value(argument) for argument in value.args]
    return value.func.__module__, value.func.__qualname__, arguments, value.keywords


def _embed_clip(embed: Callable[[Sequence[Speech]], Array], *clip: Any) -> Array:
    vector: Array = embed([clip])[0]
    return vector


def _apply_scale(scale: Array, vector: Array) -> Array:
    scaled: Array = vector / scale
    return scaled


def _estimate_scale(vectors: Array) -> Array:
    """Return each unit's standard deviation, with a floor that matters for few clips."""
    variances = vectors.var(axis=0)
    floor = np.median(variances) / len(vectors)
    scale: Array = np.sqrt(variances + floor) if floor > 1e-12 else np.ones_like(variances)
    return scale
