"""Embeddings from any speech encoder of the transformers library."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._base import Array, StrPath
from ..audio import resample
from ..execution import Speech
from ._checkpoint import Checkpoint, import_torch_extra, limit_worker_threads
from ._embedding import Embedder, NeuralEmbedding, choose_layers
from ._pooling import pool_windows
from ._windows import SAMPLE_RATE, Window

_MIN_INPUT_DURATION = 0.1  # longer than the receptive field of one frame


class TransformersEmbedding(NeuralEmbedding):
    """Turn each clip into one vector, with a speech encoder such as w2v-BERT, XLS-R or HuBERT.

    The vector holds the hidden states of some layers, averaged over the clip's speech, each divided
    by its standard deviation over the training clips. Later layers are neither loaded nor run. It
    needs the `whisper` extra.

    Parameters
    ----------
    checkpoint : str or path-like, default="facebook/w2v-bert-2.0"
        A Hugging Face name, downloaded on first use, or a directory written by `save_pretrained`,
        with its feature extractor.
    revision : str, optional
        A branch, tag or commit of that name. By default, the newest commit.
    layers : (int, int), optional
        The first and last layer to average, counted from 1. By default, the middle third.
    analysis_rate : int, default=16000
        Limits the band, as in `WhisperEmbedding`. The network always gets its own rate.
    detect_speech, precision, device, sample_rate, memory, n_jobs, verbose
        As in `WhisperEmbedding`.

    Attributes
    ----------
    revision_, layers_, analysis_rate_, scale_
        As in `WhisperEmbedding`.

    Examples
    --------
    >>> TransformersEmbedding("facebook/wav2vec2-xls-r-300m", layers=(11, 14)).layers
    (11, 14)
    """

    def __init__(
        self,
        checkpoint: StrPath = "facebook/w2v-bert-2.0",
        *,
        revision: str | None = None,
        layers: tuple[int, int] | None = None,
        analysis_rate: int = SAMPLE_RATE,
        detect_speech: bool = True,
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
        self.analysis_rate = analysis_rate
        self.detect_speech = detect_speech
        self.precision = precision
        self.device = device
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_network(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.load("AutoConfig")
        # Speech encoders are the architectures that can be given a CTC head.
        if type(config) not in import_torch_extra("transformers").MODEL_FOR_CTC_MAPPING:
            raise ValueError(
                f"{checkpoint.name!r} is a {config.model_type} model, not a speech encoder such "
                "as wav2vec2. For Whisper, use WhisperEmbedding."
            )
        self.layers_ = choose_layers(self.layers, config.num_hidden_layers)

    def _make_embedder(self, checkpoint: Checkpoint) -> Embedder:
        return partial(embed_hidden_states, checkpoint, self.layers_)


def embed_hidden_states(
    checkpoint: Checkpoint, layers: tuple[int, int], clips: Sequence[Speech]
) -> Array:
    """Return the clips' mean hidden states, of shape (n_clips, n_layers * width)."""
    encoder = checkpoint.get_shared(_SpeechEncoder, layers)
    with limit_worker_threads():
        return pool_windows(encoder.sum_windows, clips)[0]


class _SpeechEncoder:
    """A model cut after the last of `layers`. Threads can share it."""

    def __init__(self, checkpoint: Checkpoint, layers: tuple[int, int]) -> None:
        self._first_layer, n_layers = layers
        self._extractor = checkpoint.load("AutoFeatureExtractor")
        model = checkpoint.load_model("AutoModel", num_hidden_layers=n_layers)
        self._model = model.to(checkpoint.device)

    def sum_windows(self, windows: Sequence[Window]) -> Array:
        return np.array([self._sum_window(window) for window in windows])

    def _sum_window(self, window: Window) -> Array:
        torch, rate = import_torch_extra("torch"), self._extractor.sampling_rate
        samples = resample(window.samples, window.sample_rate, rate)
        samples = np.pad(samples, (0, max(0, round(_MIN_INPUT_DURATION * rate) - len(samples))))
        inputs = self._extractor(samples, sampling_rate=rate, return_tensors="pt")
        with torch.inference_mode():
            inputs = inputs.to(self._model.device, self._model.dtype)
            states = self._model(**inputs, output_hidden_states=True).hidden_states
        frames = torch.cat(states[self._first_layer :], dim=2)[0].float().cpu().numpy()
        frames = frames[: len(window.is_speech)]
        starts = np.arange(len(frames)) * len(window.is_speech) // len(frames)
        sums: Array = window.count_speech_hops(starts) @ frames
        return sums
