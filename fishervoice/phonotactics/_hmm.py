"""A phone recogniser that can also discover its own units."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .._base import Array, check_integer, check_number
from ..audio import DEFAULT_SPEEDS, Augmentation
from ..execution import ClipFunction, ClipList, Frames, check_clips, map_frames
from ..features import MFCCFeaturizer
from ._splicer import FrameSplicer
from ._tokenizer import Tokenizer
from ._training import TrainingSettings, discover_units, train_phones
from ._transcriptions import MAX_DURATION, check_lengths, encode_phones
from ._units import Decoder, Units, extract_units

# The values of the parameters left as None: with transcriptions, and without.
_DEFAULTS = {
    "n_states": (3, 1),
    "n_gaussians": (8, 1),
    "stride": (1, 2),
    "penalty": (10, 0),
    "n_iter": (12, 6),
    "max_clips": (4000, 800),
}
_AUGMENTATIONS = Augmentation(DEFAULT_SPEEDS[0]), Augmentation(DEFAULT_SPEEDS[1], telephone=True)


class HMMTokenizer(Tokenizer):
    """Turn clips into sequences of phones, or of units discovered in the training clips.

    Each unit is a left-to-right HMM without skips, whose states are Gaussian mixtures. They are
    fitted by Viterbi training, and decoded in an open loop: any unit may follow any other.

    With transcriptions, `fit` learns their phones from a flat start. Without, it clusters frames
    into units, and aligns speed-perturbed and telephone variants of each clip to that clip's
    units. Where two defaults are given, the first applies with transcriptions, the second without.

    Parameters
    ----------
    n_units : int, default=1024
        How many units to discover; fewer if the speech is too short for them.
    features : MFCCFeaturizer, optional
        The front end; by default ``MFCCFeaturizer(deltas=0)``.
    n_components : int or None, default=32
        Each frame is concatenated with its neighbours, and reduced to this many features by
        a linear discriminant analysis of the states. None models `features` as they are.
    neighbours : int, default=3
        How many frames are concatenated on each side.
    n_states : int, optional
        The states in a unit: 3 or 1. With one, repeats of a unit make a single token.
    n_gaussians : int, optional
        The Gaussians in a state: 8 or 1.
    stride : int, optional
        The step between modelled frames: 1 or 2.
    penalty : float, optional
        Subtracted from a path's log-likelihood for each unit: 10 or 0. More gives fewer tokens.
    n_iter : int, optional
        The iterations of alignment and estimation: 12 or 6.
    max_clips : int, optional
        The maximum number of clips sampled for training: 4000 or 800.
    sample_rate : float, optional
        The rate of clips given as bare arrays. Other clips carry their own.
    memory : str, path-like or Cache, optional
        Where to cache decoded audio, frames and the trained units.
    n_jobs : int, optional
        How many workers read and decode clips.
    random_state : int, RandomState or None, default=0
        Seeds the sampling of clips and the clustering.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    symbols_ : list of str
        The units' names: the phones and ``"<pause>"``, or ``"u0"``, ``"u1"`` and so on.
    features_ : MFCCFeaturizer
        The fitted front end.
    projection_ : ndarray of shape ((2 * neighbours + 1) * n_features, n_components) or None
        The discriminant directions.
    stay_ : ndarray of shape (n_states, n_units)
        The probability that a state lasts another frame.
    weights_ : ndarray of shape (n_gaussians, n_states, n_units)
        The Gaussians' weights.
    means_, variances_ : ndarray of shape (n_gaussians, n_states, n_units, n_components)
        Their means and variances.
    stride_, neighbours_, penalty_ : int, int, float
        The values in use.

    Examples
    --------
    >>> from fishervoice.datasets import load_sample
    >>> clips = load_sample().clips[:8]
    >>> tokens = HMMTokenizer(n_units=3).fit(clips).transform(clips[:1])
    >>> sorted(set(tokens[0]))
    ['u0', 'u1', 'u2']
    """

    def __init__(
        self,
        n_units: int = 1024,
        *,
        features: MFCCFeaturizer | None = None,
        n_components: int | None = 32,
        neighbours: int = 3,
        n_states: int | None = None,
        n_gaussians: int | None = None,
        stride: int | None = None,
        penalty: float | None = None,
        n_iter: int | None = None,
        max_clips: int | None = None,
        sample_rate: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_units = n_units
        self.features = features
        self.n_components = n_components
        self.neighbours = neighbours
        self.n_states = n_states
        self.n_gaussians = n_gaussians
        self.stride = stride
        self.penalty = penalty
        self.n_iter = n_iter
        self.max_clips = max_clips
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, transcriptions: Any = None) -> Self:
        """Train the units on a seeded sample of the clips.

        Parameters
        ----------
        X : sequence of clips
            The training clips.
        y : ignored
            Present for scikit-learn's conventions.
        transcriptions : sequence of (list of str, or str), optional
            The phones of each clip, without times; a string is split at whitespace. A
            transcribed clip may contain at most 60 s of speech.

        Returns
        -------
        self : HMMTokenizer
            The fitted stage.
        """
        self.check_parameters()
        settings, max_clips = self._resolve_settings(is_unsupervised=transcriptions is None)
        self._open_cache()
        clips = check_clips(X, self.sample_rate).with_cache(self._get_cache())
        features = MFCCFeaturizer(deltas=0) if self.features is None else clone(self.features)
        features.fit(clips)
        seed = check_random_state(self.random_state).randint(2**31)
        description = self._get_description("Training the units")

        if transcriptions is None:
            frames = features.transform(_sample_with_variants(clips, max_clips, seed))
            task: object = self.n_units

            def train_units() -> tuple[FrameSplicer, Units]:
                arrays = self._load_frames(frames)
                return discover_units(
                    arrays, len(_AUGMENTATIONS), self.n_units, settings, seed, description
                )

        else:
            rows = _sample_rows(np.arange(len(clips)), max_clips, seed)
            symbols, sequences = encode_phones(transcriptions, clips, rows)
            frames = features.transform(clips[rows])
            task = [sequence.tobytes() for sequence in sequences]

            def train_units() -> tuple[FrameSplicer, Units]:
                arrays = self._load_frames(frames)
                check_lengths(frames.clips, arrays, sequences)
                return train_phones(arrays, sequences, len(symbols), settings, description)

        record = self._fetch_for_frames(
            frames, lambda: ("units", settings, task, seed), lambda: _pack_record(*train_units())
        )
        self.stay_, self.weights_, self.means_, self.variances_ = (
            record[name].copy() for name in Units._fields
        )
        self.projection_ = None if settings.n_components is None else record["projection"].copy()
        if transcriptions is None:
            symbols = [f"u{unit}" for unit in range(self.stay_.shape[1])]
        self.symbols_, self.features_ = symbols, features
        self.stride_, self.neighbours_ = settings.stride, settings.neighbours
        self.penalty_ = settings.penalty
        return self

    def get_clip_function(self) -> ClipFunction:
        splicer = FrameSplicer(self.stride_, self.neighbours_, self.projection_)
        units = Units(self.stay_, self.weights_, self.means_, self.variances_)
        return self.features_.get_clip_function()._replace(
            postprocess=splicer.transform_frames,
            postprocess_batch=partial(
                _decode_symbols, Decoder(units, self.penalty_), self.symbols_
            ),
        )

    def _load_frames(self, frames: Frames) -> list[Array]:
        description = self._get_description("Reading clips")
        return list(map_frames(frames, n_jobs=self.n_jobs, description=description))

    def check_parameters(self) -> None:
        check_integer("n_units", self.n_units, 2)
        check_integer("neighbours", self.neighbours, 0, 20)
        if self.n_components is not None:
            check_integer("n_components", self.n_components)
        if not isinstance(self.features, MFCCFeaturizer | None):
            raise ValueError(
                f"features must be an MFCCFeaturizer or None; got features={self.features!r}."
            )
        if self.penalty is not None:
            check_number("penalty", self.penalty, -1000, 1000, include_low=True)
        for name in _DEFAULTS:
            if name != "penalty" and getattr(self, name) is not None:
                check_integer(name, getattr(self, name))

    def _resolve_settings(self, *, is_unsupervised: bool) -> tuple[TrainingSettings, int]:
        """Return the settings and `max_clips`, with defaults for the parameters left as None."""
        values: dict[str, Any] = {"n_components": self.n_components, "neighbours": self.neighbours}
        for name, defaults in _DEFAULTS.items():
            value = getattr(self, name)
            values[name] = defaults[is_unsupervised] if value is None else value
        max_clips = values.pop("max_clips")
        return TrainingSettings(**values), max_clips


def _sample_rows(rows: Array, size: int, seed: int) -> Array:
    """Return at most `size` of `rows`, in order."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[:size])


def _sample_with_variants(clips: ClipList, size: int, seed: int) -> ClipList:
    """Sample `size` different clips, and follow an excerpt of each with its variants."""
    rows = _sample_rows(np.unique(clips.origins, return_index=True)[1], size, seed)
    duration = min(MAX_DURATION, 10 * size // len(rows))  # longer when there are few clips
    augmentations = [
        item._replace(excerpt_duration=duration) for item in (Augmentation(), *_AUGMENTATIONS)
    ]
    return clips.augment(rows.repeat(len(augmentations)), augmentations * len(rows))


def _pack_record(splicer: FrameSplicer, units: Units) -> Array:
    """Pack a recogniser's arrays into one structured array, for the cache."""
    arrays = units._asdict()
    if splicer.projection is not None:
        arrays["projection"] = splicer.projection
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    return np.array(tuple(arrays.values()), fields)


def _decode_symbols(decoder: Decoder, symbols: list[str], clips: list[Array]) -> list[list[str]]:
    """Return the symbols on the best path through each clip's frames."""
    names = np.array(symbols, object)
    return [
        names[extract_units(path, decoder.n_units)].tolist() for path in decoder.decode_clips(clips)
    ]
