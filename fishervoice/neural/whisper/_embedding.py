"""Embeddings from Whisper's encoder."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._base import Array, StrPath, check_choice, check_integer, compute_digest
from ...audio import resample
from ...execution import ClipFunction, ClipStage, check_clips
from .._checkpoint import Checkpoint
from ._mel import SAMPLE_RATE
from ._network import embed_speech, read_config, read_encoder_bias

# (first, last), by the encoder's layer count. Later layers cost time for little accuracy.
_DEFAULT_LAYERS = {4: (2, 3), 6: (3, 4), 12: (5, 8), 32: (21, 24)}


class WhisperEmbedding(ClipStage):
    """Turn each clip into one vector, with the encoder of a Whisper model.

    The vector holds the activations of the feed-forward units of some layers, averaged over the
    clip's speech, each divided by its standard deviation over the training clips. The encoder is
    not trained. It runs on the speech regions, unpadded, in windows of up to 15 s, and stops at
    the last layer needed.

    Parameters
    ----------
    checkpoint : str or path-like, default="openai/whisper-small"
        A Hugging Face name, downloaded on first use, or a directory written by `save_pretrained`.
    revision : str, optional
        A branch, tag or commit of that name. By default, the newest commit.
    layers : (int, int), optional
        The first and last layer to average, counted from 1. The default depends on the model:
        (2, 3) for Whisper tiny, (3, 4) for base, (5, 8) for small, (21, 24) for large, and
        otherwise the middle third.
    decoder : bool, default=False
        Run the whole encoder and the decoder's first step. The vector then ends with the logit of
        each of Whisper's languages, its logit for no speech, and the seconds of speech.
    analysis_rate : int, default=16000
        Clips are resampled to this rate, or to the lowest rate of a training clip (but at least
        8000), so that a model cannot learn the rate instead of the language.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        float32 on the CPU runs on NumPy; all else needs torch, from the `whisper` extra. "auto"
        selects bfloat16 if torch is installed and the device has instructions for it.
    device : str, default="cpu"
        A torch device, such as "cuda".
    sample_rate : float, optional
        The rate of clips given as bare arrays. Other clips carry their own.
    memory : str, path-like or Cache, optional
        Where to cache decoded audio and embeddings.
    n_jobs : int, optional
        How many clips to embed at once. Each job uses one thread. By default, one clip at a
        time uses all BLAS threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    revision_ : str
        The checkpoint's commit, or the digest of its directory. `transform` raises on any other.
    layers_ : (int, int)
        The layers in use.
    decoder_ : bool
        Whether the decoder is in use.
    analysis_rate_ : int
        The rate in use.
    scale_ : ndarray of shape (n_layers * n_units,)
        The divisor of each unit's mean.

    Examples
    --------
    >>> from fishervoice.datasets import load_sample
    >>> clips = load_sample()[0][:3]
    >>> WhisperEmbedding("openai/whisper-tiny").fit_transform(clips).shape
    (3, 3072)
    """

    runtime_parameters = (*ClipStage.runtime_parameters, "checkpoint", "device", "precision")

    def __init__(
        self,
        checkpoint: StrPath = "openai/whisper-small",
        *,
        revision: str | None = None,
        layers: tuple[int, int] | None = None,
        decoder: bool = False,
        analysis_rate: int = SAMPLE_RATE,
        precision: str = "auto",
        device: str = "cpu",
        sample_rate: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.revision = revision
        self.layers = layers
        self.decoder = decoder
        self.analysis_rate = analysis_rate
        self.precision = precision
        self.device = device
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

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
        self : WhisperEmbedding
            The fitted stage.
        """
        self.fit_transform(X)
        return self

    def transform(self, X: Any) -> Array:
        """Return the clips' embeddings.

        Parameters
        ----------
        X : sequence of clips
            The clips to embed.

        Returns
        -------
        embeddings : float32 ndarray of shape (n_clips, n_layers * n_units)
            A layer has 1536 units in Whisper tiny, 2048 in base and 3072 in small.
        """
        check_is_fitted(self, "scale_")
        vectors: Array = self._transform_clips(X, "Embedding")
        return vectors

    def fit_transform(self, X: Any, y: Any = None) -> Array:  # type: ignore[override]
        """Run `fit` and return the clips' embeddings, computing each once."""
        check_integer("analysis_rate", self.analysis_rate, 8000, SAMPLE_RATE)
        check_choice("decoder", self.decoder, (True, False))
        clips = check_clips(X, self.sample_rate)
        self._fit_without_clips()
        self.analysis_rate_ = clips.find_common_rate(self.analysis_rate)
        vectors = self.transform(clips)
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
        embedding : float32 ndarray of shape (n_layers * n_units,)
            The mean activations.
        """
        samples = resample(samples, sample_rate, self.analysis_rate_)
        return self._get_clip_function().transform(samples, self.analysis_rate_, speech_regions)

    def _fit_without_clips(self) -> Self:
        """Resolve the revision and the layers. The output is left unscaled."""
        checkpoint = self._resolve_checkpoint(self.revision)
        n_layers = read_config(checkpoint)["encoder_layers"]
        self.revision_, self.layers_ = checkpoint.revision, _choose_layers(self.layers, n_layers)
        self.decoder_ = self.decoder
        self.analysis_rate_, self.scale_ = self.analysis_rate, np.ones(1, np.float32)
        self._open_cache()
        return self

    def _read_bias(self, layer: int) -> Array:
        """Return a layer's feed-forward bias, which identifies the weights wherever they are."""
        return read_encoder_bias(self._resolve_checkpoint(self.revision_), layer)

    def _get_clip_function(self) -> ClipFunction:
        checkpoint = self._resolve_checkpoint(self.revision_)
        settings = checkpoint, self.layers_, self.decoder_
        embed = partial(_embed_clip, partial(embed_speech, *settings))
        get_key = partial(compute_digest, "whisper", *settings)
        return ClipFunction(
            embed, self.analysis_rate_, get_key, postprocess=self.scale_.__rtruediv__, stack=True
        )

    def _resolve_checkpoint(self, revision: str | None) -> Checkpoint:
        return Checkpoint.resolve(
            self.checkpoint, revision, device=self.device, precision=self.precision
        )


def _embed_clip(embed: Any, *clip: Any) -> Array:
    return embed([clip])[0]  # type: ignore[no-any-return]


def _choose_layers(layers: tuple[int, int] | None, n_layers: int) -> tuple[int, int]:
    if layers is None:
        return _DEFAULT_LAYERS.get(n_layers, (n_layers // 3 + 1, n_layers - n_layers // 3))
    if np.shape(layers) != (2,):
        raise ValueError(f"layers must be (first, last); got layers={layers!r}.")
    check_integer("layers[0]", layers[0], 1, n_layers)
    check_integer("layers[1]", layers[1], layers[0], n_layers)
    return int(layers[0]), int(layers[1])


def _estimate_scale(vectors: Array) -> Array:
    """Return each unit's standard deviation, with a floor that matters for few clips."""
    variances = vectors.var(axis=0)
    floor = np.median(variances) / len(vectors)
    scale: Array = np.sqrt(variances + floor) if floor > 1e-12 else np.ones_like(variances)
    return scale
