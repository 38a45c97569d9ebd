"""Draw the parts of a plot that has a named row for each interval."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from predcp._display.text import as_text


def intervals(axes: Axes, at: np.ndarray, ends: np.ndarray, **style: Any) -> None:
    """Draw a line and a dot for each row of `ends`, which holds a low point, a median and a high point."""
    low, median, high = ends.T
    axes.hlines(at, low, high, color=style["color"], linewidth=2, alpha=0.7)
    axes.plot(median, at, "o", markersize=5, **style)


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Name the rows, from the top down."""
    axes.set_yticks(range(len(labels)), list(map(short, labels)))
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def short(name: str) -> str:
    """Return a name as the text of a plot, without its middle if it is long."""
    return as_text(name if len(name) <= 30 else f"{name[:16]}…{name[-13:]}", "plot")
