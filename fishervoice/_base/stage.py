"""The base class of every estimator."""

import hashlib
import os
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import joblib
import sklearn.base

from .checks import check_choice
from .migrations import FORMAT_VERSION, migrate_state
from .types import Array

# scikit-learn sets the second on each step while a pipeline fits it.
_TRANSIENT_ATTRIBUTES = ("_fit_cache", "_parent_callback_ctx")
# Outside the estimators, because inference must not modify them.
_derived_values: WeakKeyDictionary[Stage, tuple[Array, Any]] = WeakKeyDictionary()


def compute_digest(*parts: object) -> str:
    """Return a cache key for values that their `repr` determines completely."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _make_atomic(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def fit_atomically(self: Stage, *args: Any, **kwargs: Any) -> Any:
        snapshots = [(vars(item), dict(vars(item))) for item in self._list_fitted_in_place()]
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            for attributes, snapshot in snapshots:
                attributes.clear()
                attributes.update(snapshot)
            raise

    return fit_atomically


class Stage(sklearn.base.BaseEstimator):
    """An estimator with a versioned stored state, which a failed `fit` leaves unchanged.

    Attributes
    ----------
    runtime_parameters : tuple of str
        The names of the parameters that only say where and how to run, and so may be set on a
        fitted stage without another `fit`. A subclass extends the tuple, and need not have every
        parameter in it.
    """

    runtime_parameters: ClassVar[tuple[str, ...]] = ("memory", "n_jobs", "verbose")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in "fit", "fit_transform", "fit_predict":
            if callable(method := vars(cls).get(name)):
                setattr(cls, name, _make_atomic(method))

    def __getstate__(self) -> dict[str, Any]:
        # A string, unlike a path object, unpickles on every operating system.
        state = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in vars(self).items()
            if name not in _TRANSIENT_ATTRIBUTES
        }
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        migrate_state(type(self), state, state.pop("_format_version"))
        self.__dict__.update(state)

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of nested estimators are named ``step__parameter``."""
        try:
            super().set_params(**params)
        except ValueError:
            valid_names = self.get_params()
            for name in sorted(params.keys() - valid_names.keys()):
                if matches := [valid for valid in valid_names if valid.endswith(f"__{name}")]:
                    raise ValueError(
                        f"Invalid parameter {name!r} for {type(self).__name__}: it belongs to a "
                        f"nested step. Use {' or '.join(map(repr, matches))}."
                    ) from None
            raise
        return self

    def check_parameters(self) -> None:
        """Validate the parameters. A pipeline calls this on every step before it decodes audio."""

    def _list_fitted_in_place(self) -> list[Any]:
        """Return the estimators whose attributes `fit` sets."""
        return [self]

    def compute_fingerprint(self, *, fitted: bool = True) -> str:
        """Hash what determines this stage's results: its parameters and, if `fitted`, its state."""
        state = self.__getstate__() if fitted else self.get_params(deep=False)
        # Those of a subclass count: before `fit`, only `checkpoint` says which weights are used.
        names = sorted(name for name in state.keys() - Stage.runtime_parameters if name[0] != "_")
        # One by one: a pickle of them all also records which objects happen to be shared.
        hashes = [joblib.hash(state[name], hash_name="sha1") for name in names]
        return compute_digest(type(self).__name__, names, hashes)

    def _get_derived[Derived](self, build: Callable[[Array], Derived], fitted: Array) -> Derived:
        """Return ``build(fitted)``, computed once per fit: it would dominate a single clip."""
        entry = _derived_values.get(self)
        if entry is None or entry[0] is not fitted:
            entry = _derived_values[self] = fitted, build(fitted)
        return entry[1]

    def _get_description(self, text: str) -> str | None:
        """Return the description of a progress bar, or None unless `verbose` is set."""
        return text if getattr(self, "verbose", False) else None


class TransformerMixin(sklearn.base.TransformerMixin):
    """A transformer whose output has no feature names, and so no data frame form."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept scikit-learn's ``"default"`` output container, which is the only one."""
        check_choice("transform", transform, (None, "default"))
        return self
