"""Base classes of the stages that the executor runs."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, ClassVar, Self
from uuid import uuid4

from sklearn.utils.validation import check_is_fitted

from .._base import Array, Stage, TransformerMixin, compute_digest
from ._cache import Cache, fetch_cached, open_cache
from ._clip_list import check_clips
from ._executor import apply_function
from ._frames import Frames
from ._function import ClipFunction


class CachingStage(Stage):
    """A stage with a `memory` parameter."""

    memory: Any
    # Set by `fit` and dropped by pickling, so that a loaded model writes nothing.
    _fit_cache: tuple[Any, Cache | None] = (None, None)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted stage, a new `memory` applies at once."""
        super().set_params(**params)
        if "memory" in params and any(name.endswith("_") for name in vars(self)):
            self._open_cache()
        return self

    def _open_cache(self) -> None:
        self._fit_cache = self.memory, open_cache(self.memory)

    def close_cache(self) -> None:
        """Stop using the cache until the next `fit`."""
        self.__dict__.pop("_fit_cache", None)

    def _get_cache(self) -> Cache | None:
        """Return the cache that `fit` opened, unless `memory` has changed since."""
        memory, cache = self._fit_cache
        return cache if memory == self.memory else None

    def _fetch_for_frames(
        self, frames: Sequence[Array], get_key: Callable[[], object], compute: Callable[[], Array]
    ) -> Array:
        """Return ``compute()``, cached unless `frames` are arrays, which have no cheap key."""
        if not isinstance(frames, Frames):
            return compute()
        cache = frames.clips.with_cache(self._get_cache()).cache
        return fetch_cached(cache, lambda: compute_digest(get_key(), frames._get_key()), compute)


class ClipStage(TransformerMixin, CachingStage):
    """A transformer that takes clips. `SpeechPipeline` gives it variants to train on.

    A subclass need only define ``transform_waveform(samples, sample_rate, speech_regions)``, which
    returns one clip's array. It may have `analysis_rate`, `sample_rate`, `memory`, `n_jobs` and
    `verbose` as parameters, with the meaning that they have in `MFCCFeaturizer`.

    Attributes
    ----------
    cache_key : str
        Identifies the subclass's code in a cache. Set it in the class body, and change it whenever
        the results change. It is not inherited: by default it is random, so that an edited class
        gets no stale results, and no entry is reused after a restart.
    """

    transform_waveform: Callable[..., Array]
    analysis_rate: int = 8000
    sample_rate: float | None = None
    memory: Any = None
    cache_key: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "cache_key" not in vars(cls):
            cls.cache_key = uuid4().hex

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose `analysis_rate_`: the highest up to `analysis_rate` that all clips cover."""
        self.check_parameters()
        self.analysis_rate_ = check_clips(X, self.sample_rate).find_common_rate(self.analysis_rate)
        self._open_cache()
        return self

    def transform(self, X: Any) -> Any:
        """Return a list with each clip's result of `transform_waveform`."""
        return self._transform_clips(X, "Transforming")

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Run `fit` with `params`, then `transform`, validating the clips once."""
        clips = check_clips(X, self.sample_rate)
        return self.fit(clips, y, **params).transform(clips)

    def get_clip_function(self) -> ClipFunction:
        """Return this fitted stage's work on one clip, unaffected by later parameter changes."""
        snapshot = copy(self)
        return ClipFunction(snapshot.transform_waveform, self.analysis_rate_, snapshot._get_key)

    def _get_key(self) -> str:
        return compute_digest(self.compute_fingerprint(), self.cache_key)

    def _transform_clips(self, X: Any, description: str) -> Any:
        check_is_fitted(self)
        return apply_function(
            check_clips(X, self.sample_rate).with_cache(self._get_cache()),
            self.get_clip_function(),
            n_jobs=getattr(self, "n_jobs", None),
            description=self._get_description(description),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags


class FrameStage(TransformerMixin, CachingStage):
    """A transformer that reduces each clip's frames to an array, inside the executor's workers."""

    def get_frame_function(self) -> Callable[[Array], Array]:
        """Return this fitted stage's work on one clip's frames."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def overrides_transform(step: object) -> bool:
    """Return whether `step` has a `transform` that its clip or frame function would bypass.

    A class that defines such a function declares it equivalent to the `transform` that it defines
    or inherits. That does not hold for a `transform` earlier in the method resolution order.
    """
    for attributes in map(vars, type(step).__mro__):
        if "get_clip_function" in attributes or "get_frame_function" in attributes:
            return False
        if "transform" in attributes:
            break
    return True
