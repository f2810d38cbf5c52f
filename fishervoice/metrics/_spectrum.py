"""The plot of a Fishervoice stage's two spectra."""

from typing import Any, Self

import numpy as np

from .._base import Array
from ..pipeline import flatten_steps, get_refitted
from ._plotting import create_axes


class SpectrumDisplay:
    """The eigenvalues of :class:`~fishervoice.TwoDFisherVoice`, and where `e1` and `e2` cut them.

    Bars give each eigenvalue's fraction of the total, and a line the cumulative sum that `e1` and
    `e2` are compared with.

    Parameters
    ----------
    pca_spectrum, lda_spectrum : ndarray of shape (n_eigenvalues,)
        The eigenvalues of the total scatter and of Fisher's criterion, largest first.
    pca_rank, lda_rank : int
        How many of each are kept.
    e1, e2 : float
        The requested fractions of each total.

    Attributes
    ----------
    ax_, figure_
        An array of the two axes, and their figure.
    """

    def __init__(
        self,
        *,
        pca_spectrum: Array,
        lda_spectrum: Array,
        pca_rank: int,
        lda_rank: int,
        e1: float,
        e2: float,
    ) -> None:
        self.pca_spectrum = pca_spectrum
        self.lda_spectrum = lda_spectrum
        self.pca_rank = pca_rank
        self.lda_rank = lda_rank
        self.e1 = e1
        self.e2 = e2

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **style: Any) -> Self:
        """Plot a fitted stage's spectra.

        Parameters
        ----------
        estimator : TwoDFisherVoice, or a pipeline or search that holds one
        ax : pair of matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.
        **style
            Matplotlib properties of the cumulative line, such as ``color`` or ``linestyle``.

        Returns
        -------
        SpectrumDisplay
        """
        models = map(get_refitted, flatten_steps(estimator))
        steps = (step for model in models for step in flatten_steps(model))
        stage = next((step for step in steps if hasattr(step, "pca_spectrum_")), None)
        if stage is None:
            raise ValueError(f"This {type(estimator).__name__} contains no fitted TwoDFisherVoice.")
        return cls(
            pca_spectrum=stage.pca_spectrum_,
            lda_spectrum=stage.lda_spectrum_,
            pca_rank=stage.pca_rank_,
            lda_rank=stage.lda_rank_,
            e1=stage.e1,
            e2=stage.e2,
        ).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw on a pair of axes, or in a new figure, and return the display."""
        self.ax_ = np.ravel(create_axes(9, 3.8, n_columns=2) if ax is None else ax)
        if len(self.ax_) != 2:
            raise ValueError(f"ax must be two axes, one for each spectrum; got {len(self.ax_)}.")
        self.figure_ = self.ax_[0].figure
        _draw_spectrum(self.ax_[0], "PCA", self.pca_spectrum, self.pca_rank, "e1", self.e1, style)
        _draw_spectrum(
            self.ax_[1], "Fisher", self.lda_spectrum, self.lda_rank, "e2", self.e2, style
        )
        return self


def _draw_spectrum(
    ax: Any,
    title: str,
    spectrum: Array,
    rank: int,
    name: str,
    threshold: float,
    style: dict[str, Any],
) -> None:
    fractions = spectrum / (spectrum.sum() or 1)
    edges = np.arange(len(fractions) + 1) + 0.5
    ax.stairs(fractions, edges, fill=True, color="0.75")
    ax.stairs(fractions[:rank], edges[: rank + 1], fill=True, color="C0")
    (line,) = ax.plot(edges[1:] - 0.5, fractions.cumsum(), ".-C1", markersize=4)
    line.set(**style)
    ax.axhline(threshold, color="0.2", linestyle=":", linewidth=1)
    ax.axvline(edges[rank], color="0.2", linestyle="--", linewidth=1)
    ax.set(xlabel="Eigenvalue", ylabel="Fraction (line: cumulative)", ylim=(0, 1.05))
    ax.set_title(
        f"{title}, {name} = {threshold:g}\n{rank} of {len(fractions)} kept", fontsize="medium"
    )
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
