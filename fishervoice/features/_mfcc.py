"""Mel-frequency cepstral features."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array, check_choice, check_integer, check_number
from ..audio import HOP_DURATION, MAX_RATE, MIN_RATE, extract_regions, resample
from ..execution import ClipFunction, ClipStage, Frames, check_clips
from . import _temporal
from ._cepstra import Analysis, compute_cepstra
from ._gate import select_loud_frames


class MFCCFeaturizer(ClipStage):
    """Turn clips into frames of mel-frequency cepstral coefficients, 100 per second.

    The steps run in this order: cepstra, speech detection, RASTA, warping, deltas and shifted
    deltas, normalisation. The defaults give 39 features from the band that every recording has.

    Parameters
    ----------
    sample_rate : float, optional
        The rate of clips given as bare arrays. Other clips carry their own.
    analysis_rate : int, default=8000
        Clips are resampled to this rate. If a training clip has a lower one, that is used instead
        (but at least 8000), so that a model cannot learn the rate in place of the language.
    band : (float, float), optional
        The edges of the filterbank in Hz. By default, 100 Hz to 92% of half the analysis rate.
    convention : {"python_speech_features", "htk"}, default="python_speech_features"
        Whose framing, filterbank and coefficient order to reproduce. Both use a Hamming window
        and the smallest power of two that holds it as the FFT size.
    window : float, default=0.025
        The length of a frame in seconds.
    n_filters : int, default=24
        The number of mel filters.
    n_cepstra : int, default=13
        The number of static features, energy included.
    preemphasis : float, default=0.97
        The pre-emphasis coefficient; 0 turns it off.
    spectrum : {"power", "magnitude"}, default="power"
        The spectrum that the filters sum.
    compression : float, default=0.0
        The exponent ``p`` in ``((E / mean(E) + 1e-4)**p - 1) / p``, which replaces the logarithm of
        each band's energy ``E``. In [0, 1]; 0 keeps the logarithm. A power gives less weight to the
        low-energy frames and bands, where noise dominates.
    energy : {"log", "normalized", "c0"}, default="log"
        Log energy, HTK's normalised log energy, or the zeroth cepstrum.
    detect_speech : bool, default=True
        Use only the speech regions that `VoiceActivityDetector` finds, less their frames more than
        30 dB below the loud ones. A clip without speech then raises `NoSpeechError`.
    rasta : bool, default=False
        Band-pass the static features along time.
    warp : float, optional
        Warp the static features to a normal distribution within a window of so many seconds.
    deltas : {0, 1, 2}, default=2
        Append deltas (1), or deltas and accelerations (2).
    sdc : (N, d, P, k), optional
        Append shifted delta cepstra: `k` blocks, `P` frames apart, of the differences over
        ±`d` frames of the first `N` static features.
    normalize_mean, normalize_variance : bool, default=True
        Give each feature of each clip zero mean, and unit variance. The first also removes the
        waveform's level and DC offset.
    memory : str, path-like or Cache, optional
        Where to cache decoded audio and frames.

    Attributes
    ----------
    analysis_rate_ : int
        The rate in use.

    Examples
    --------
    >>> from fishervoice.datasets import load_sample
    >>> MFCCFeaturizer().fit_transform(load_sample().clips[:1])[0].shape[1]
    39
    """

    cache_key = "mfcc"  # every key also covers this package's source

    def __init__(
        self,
        *,
        sample_rate: float | None = None,
        analysis_rate: int = 8000,
        band: tuple[float, float] | None = None,
        convention: str = "python_speech_features",
        window: float = 0.025,
        n_filters: int = 24,
        n_cepstra: int = 13,
        preemphasis: float = 0.97,
        spectrum: str = "power",
        compression: float = 0.0,
        energy: str = "log",
        detect_speech: bool = True,
        rasta: bool = False,
        warp: float | None = None,
        deltas: int = 2,
        sdc: tuple[int, int, int, int] | None = None,
        normalize_mean: bool = True,
        normalize_variance: bool = True,
        memory: Any = None,
    ) -> None:
        self.sample_rate = sample_rate
        self.analysis_rate = analysis_rate
        self.band = band
        self.convention = convention
        self.window = window
        self.n_filters = n_filters
        self.n_cepstra = n_cepstra
        self.preemphasis = preemphasis
        self.spectrum = spectrum
        self.compression = compression
        self.energy = energy
        self.detect_speech = detect_speech
        self.rasta = rasta
        self.warp = warp
        self.deltas = deltas
        self.sdc = sdc
        self.normalize_mean = normalize_mean
        self.normalize_variance = normalize_variance
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and choose the analysis rate.

        Parameters
        ----------
        X : sequence of clips
            The training clips.
        y : ignored
            Present for scikit-learn's conventions.

        Returns
        -------
        self : MFCCFeaturizer
            The fitted stage.
        """
        return super().fit(X)

    def transform(self, X: Any) -> Frames:
        """Return the clips' features, to be computed when they are read.

        Parameters
        ----------
        X : sequence of clips
            The clips to analyse.

        Returns
        -------
        frames : Frames of shape (n_clips,)
            For each clip, a float32 array of shape (n_frames, n_features).
        """
        check_is_fitted(self)
        clips = check_clips(X, self.sample_rate)
        return Frames(clips, self.get_clip_function(), self._get_cache())

    def transform_waveform(
        self, samples: Array, sample_rate: float, speech_regions: Array
    ) -> Array:
        """Return the frames of one decoded clip.

        Parameters
        ----------
        samples : float32 ndarray of shape (n_samples,)
            The waveform.
        sample_rate : float
            Its rate in Hz.
        speech_regions : ndarray of shape (n_regions, 2)
            The start and end of each span to analyse, in seconds.

        Returns
        -------
        frames : float32 ndarray of shape (n_frames, n_features)
            The features.
        """
        speech = extract_regions(samples, sample_rate, speech_regions)
        speech = resample(speech, sample_rate, self.analysis_rate_)
        static, power = compute_cepstra(
            speech, self._get_analysis(), normalize_level=self.normalize_mean
        )
        if self.detect_speech:
            static = static[select_loud_frames(power)]
        if self.rasta:
            static = _temporal.apply_rasta(static)
        if self.warp:
            static = _temporal.warp_features(static, round(self.warp / HOP_DURATION) | 1)
        parts = [static]
        for _ in range(self.deltas):
            parts.append(_temporal.compute_deltas(parts[-1]))
        if self.sdc is not None:
            parts += _temporal.compute_shifted_deltas(static[:, : self.sdc[0]], *self.sdc[1:])
        frames = np.concatenate(parts, axis=1)
        if self.normalize_mean or self.normalize_variance:
            _temporal.standardize_features(
                frames, mean=self.normalize_mean, variance=self.normalize_variance
            )
        return frames

    def get_clip_function(self) -> ClipFunction:
        function = super().get_clip_function()
        return function._replace(detect_speech=self.detect_speech, workers="auto")

    def _get_analysis(self) -> Analysis:
        rate = self.analysis_rate_
        low, high = (100, 0.46 * rate) if self.band is None else self.band
        if rate < self.analysis_rate:  # the top of the band reveals which clips were resampled
            high = min(high, 0.46 * rate)
        return Analysis(
            htk=self.convention == "htk",
            rate=rate,
            window=int(self.window * rate + 0.5),
            hop=int(HOP_DURATION * rate + 0.5),
            band=(low, high),
            n_filters=self.n_filters,
            n_cepstra=self.n_cepstra,
            preemphasis=self.preemphasis,
            power=self.spectrum == "power",
            energy=self.energy,
            compression=self.compression,
        )

    def check_parameters(self) -> None:
        check_integer("analysis_rate", self.analysis_rate, MIN_RATE, MAX_RATE)
        check_choice("convention", self.convention, ("python_speech_features", "htk"))
        check_number("window", self.window, HOP_DURATION, 0.1, include_low=True)
        check_integer("n_filters", self.n_filters, 2, 128)
        check_integer("n_cepstra", self.n_cepstra, 1, self.n_filters)
        check_number("preemphasis", self.preemphasis, 0, 1, include_low=True)
        check_choice("spectrum", self.spectrum, ("power", "magnitude"))
        check_number("compression", self.compression, 0, 1, include_low=True)
        check_choice("energy", self.energy, ("log", "normalized", "c0"))
        check_integer("deltas", self.deltas, 0, 2)
        for name in "detect_speech", "rasta", "normalize_mean", "normalize_variance":
            check_choice(name, getattr(self, name), (True, False))
        if self.warp is not None:
            check_number("warp", self.warp, 0.1, 60, include_low=True)
        if self.band is not None:
            if np.shape(self.band) != (2,):
                raise ValueError(f"band must be (low, high) in Hz; got band={self.band!r}.")
            check_number("band[0]", self.band[0], 0, 2000, include_low=True)
            check_number("band[1]", self.band[1], self.band[0], self.analysis_rate / 2)
        if self.sdc is not None:
            if np.shape(self.sdc) != (4,):
                raise ValueError(f"sdc must be (N, d, P, k); got sdc={self.sdc!r}.")
            for letter, value in zip("NdPk", self.sdc, strict=True):
                check_integer(f"sdc's {letter}", value, 1, self.n_cepstra if letter == "N" else 100)
