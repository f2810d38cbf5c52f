"""A plot of where each language is spoken."""

from collections.abc import Sequence
from typing import Any, Self

from ..metrics import create_axes, escape_plot_text
from ._segments import Segment


class TimelineDisplay:
    """A row of bars for each language, more transparent where the confidence is lower.

    Parameters
    ----------
    segments : sequence of Segment
        As `LanguageVerifier.segment` gives them.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments

    @classmethod
    def from_estimator(cls, verifier: Any, clip: Any, *, ax: Any = None, **options: Any) -> Self:
        """Draw ``verifier.segment(clip, **options)`` on `ax`, or in a new figure."""
        return cls(verifier.segment(clip, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        rows: dict[Any, list[Segment]] = {}
        for segment in self.segments:
            rows.setdefault(segment.language, []).append(segment)
        ax = ax or create_axes(8, 1 + 0.35 * len(rows))
        end = max((segment.end for segment in self.segments), default=1)
        first = min((segment.start for segment in self.segments), default=0)
        # A late span of a long recording would be a sliver on an axis from 0.
        first = first if first > end / 4 else 0
        unit, name = (60, "minutes") if end > 600 else (1, "seconds")
        for row, segments in enumerate(rows.values()):
            spans = [(start / unit, (stop - start) / unit) for start, stop, *_ in segments]
            colors = [(f"C{row}", 0.25 + 0.75 * segment.confidence) for segment in segments]
            ax.broken_barh(spans, (row - 0.4, 0.8), facecolors=colors)
        ax.set_yticks(range(len(rows)), [escape_plot_text(language) for language in rows])
        ax.set(
            xlim=(first / unit, end / unit),
            ylim=(max(len(rows), 1) - 0.5, -0.5),
            xlabel=f"Time ({name})",
        )
        if not rows:
            ax.set(xticks=[], xlabel="")
            ax.text(0.5, 0.5, "No speech", ha="center", va="center", transform=ax.transAxes)
        self.ax_, self.figure_ = ax, ax.figure
        return self
