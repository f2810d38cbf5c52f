"""Figures, and grouped bar charts that several displays can share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base import import_extra
from ._text import escape_plot_text

# The labels that name a row: one language, or a pair of languages.
type RowKey = tuple[Any, ...]

LEGEND_STYLE = {"fontsize": 8, "handlelength": 1.6, "handletextpad": 0.4, "labelspacing": 0.3}
MIN_ROW_POINTS = 8
LINE_PROPERTIES = {"linestyle", "ls", "linewidth", "lw"}


def create_axes(width: float, height: float, n_columns: int = 1) -> Any:
    """Return the axes of a new figure, whose size is in inches."""
    pyplot = import_extra("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots(1, n_columns, figsize=(width, height), layout="constrained")[1]


@dataclass
class BarSeries:
    """One system's horizontal bars."""

    label: str
    style: dict[str, Any]
    widths: dict[RowKey, float]  # NaN where undefined
    annotations: dict[RowKey, str]
    default_annotation: str = ""  # for a row that only another system has
    stacked_widths: dict[RowKey, float] = field(default_factory=dict)  # drawn translucent
    mean: float | None = None
    artists: list[Any] = field(default_factory=list)


def add_bar_series(
    ax: Any, series: BarSeries, *, row_name: str, min_bar_points: float, max_rows: int | None = None
) -> None:
    """Redraw `ax` with a bar for `series` in each row, below the bars of earlier series.

    Rows are sorted by their longest bar. If `ax` is too short for legible labels, its limits show
    only the first rows, and its y label gives their number.
    """
    # The containers hold the state, so that `ax.clear()` resets it.
    all_series = [bars.series for bars in ax.containers if hasattr(bars, "series")] + [series]
    maxima: dict[RowKey, float] = {}
    for item in all_series:
        for key, width in item.widths.items():
            total = width + item.stacked_widths.get(key, 0)
            maxima[key] = float(np.fmax(maxima.get(key, -1), total))
    keys = sorted(maxima, key=lambda key: maxima[key], reverse=True)[:max_rows] or [("no errors",)]

    bar_height = 0.8 / len(all_series)
    for index, item in enumerate(all_series):
        positions = np.arange(len(keys)) - 0.4 + (index + 0.5) * bar_height
        _redraw_bars(ax, item, keys, positions, bar_height, f"C{index}")
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, frameon=False, **LEGEND_STYLE
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(True, axis="x", color="0.9")
    ax.set_xlim(0, 1.2 * max([*maxima.values(), *(item.mean or 0 for item in all_series)]) or 1)

    # The layout engine sets the height of the axes.
    ax.set_yticks([])
    ax.get_figure(root=True).draw_without_rendering()
    axes_points = 72 * ax.bbox.height / ax.figure.dpi
    row_points = max(MIN_ROW_POINTS, min_bar_points / bar_height)
    n_visible = int(np.clip(axes_points // row_points, 1, len(keys)))
    row_points = axes_points / n_visible
    row_labels = [" → ".join(map(escape_plot_text, key)) for key in keys]
    ax.set_yticks(range(len(keys)), row_labels, fontsize=min(9, 0.85 * row_points))
    ax.set_ylim(n_visible - 0.5, -0.5)
    if n_visible < len(maxima):
        ax.set_ylabel(f"Worst {n_visible} of {len(maxima)} {row_name}", fontsize="small")


def _redraw_bars(
    ax: Any, series: BarSeries, keys: list[RowKey], positions: Any, height: float, color: str
) -> None:
    for artist in series.artists:
        artist.remove()
    widths = np.nan_to_num([series.widths.get(key, 0) for key in keys])
    stacked_widths = np.nan_to_num([series.stacked_widths.get(key, 0) for key in keys])
    style: dict[str, Any] = {"color": color} | series.style
    bars = ax.barh(positions, widths, height, **{"label": series.label} | style)
    bars.series = series
    series.artists = [bars]
    if series.stacked_widths:
        style["alpha"] = 0.4 * style.get("alpha", 1)
        series.artists.append(ax.barh(positions, stacked_widths, height, left=widths, **style))
    for key, end, position in zip(keys, widths + stacked_widths, positions, strict=True):
        default = "" if key in series.widths else series.default_annotation
        if text := series.annotations.get(key, default):
            series.artists.append(
                ax.annotate(f" {text}", (end, position), size=7, color="0.3", va="center_baseline")
            )
    if series.mean is not None:
        line = ax.axvline(series.mean, color=bars[0].get_facecolor(), linestyle="--", linewidth=1)
        line.set(**{name: style[name] for name in LINE_PROPERTIES & style.keys()})
        series.artists.append(line)
