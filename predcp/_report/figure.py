"""Prior against posterior, for each scale."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from predcp._priors.plot import log_x_axis
from predcp._report.depth import LayerScale, above_prior_median, networks, verdict
from predcp._report.draws import Scale

_COLOURS = {"prior": "C0", "posterior": "C1"}


def draw(figure: Figure, scales: list[Scale]) -> Figure:
    rows = [
        (scale.name, partial(_draw_scale, scale)) for scale in scales if not isinstance(scale, LayerScale)
    ]
    rows += [(name, partial(_draw_network, layers)) for name, layers in networks(scales).items()]
    figure.set_size_inches(10, 0.3 + 2.6 * len(rows))
    figure.set_layout_engine("constrained")
    for (title, fill), (left, right) in zip(rows, figure.subplots(len(rows), 2, squeeze=False), strict=True):
        fill(left, right)
        left.set_title(title, loc="left", fontweight="bold", parse_math=False)
    return figure


def intervals(axes: Axes, at: np.ndarray, ends: np.ndarray, **style: Any) -> None:
    """A line and a dot for each row of `ends`, which holds a low point, a median and a high point."""
    low, median, high = ends.T
    axes.hlines(at, low, high, color=style["color"], linewidth=2, alpha=0.7)
    axes.plot(median, at, "o", markersize=5, **style)


def label_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), list(map(_short, labels)), parse_math=False)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def _short(label: str) -> str:
    return label if len(label) <= 36 else f"{label[:20]}…{label[-15:]}"


def _draw_scale(scale: Scale, left: Axes, right: Axes) -> None:
    _compare(left, scale.prior_log_kappa, scale.log_kappa, "κ (nats per row)")
    _compare(right, np.log(scale.prior_value), np.log(scale.value), scale.on)
    if np.isfinite(ceiling := np.median(scale.log_ceiling)):
        left.axvline(np.exp(ceiling), color="C3", linestyle="--", linewidth=1, label="ceiling")
    left.set_ylabel("probability per decade")
    left.legend(frameon=False)


def _draw_network(layers: list[LayerScale], left: Axes, right: Axes) -> None:
    numbers = np.arange(1, len(layers) + 1)
    for label, shift, field in [("prior", -0.1, "prior_log_kappa"), ("posterior", 0.1, "log_kappa")]:
        ends = [np.quantile(getattr(layer, field), [0.05, 0.5, 0.95]) for layer in layers]
        low, median, high = np.exp(np.clip(ends, -500, 500)).T
        left.errorbar(numbers + shift, median, [median - low, high - median], fmt="o", label=label)
    left.set(yscale="log", ylabel="κ: median and 90% interval")
    left.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97))
    bars = right.bar(numbers, np.nan_to_num(list(map(above_prior_median, layers))), color="C1", width=0.6)
    right.bar_label(
        bars, list(map(verdict, layers)), padding=2, rotation=90 * (len(layers) > 5), fontsize="small"
    )
    right.axhline(0.5, color="C0", linestyle=":")
    right.set(ylim=(0, 1.3), yticks=[0, 0.5, 1], ylabel="P(κ above its prior median)")
    for axes in (left, right):
        axes.set(xlabel="layer", xlim=(0.5, len(layers) + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _compare(axes: Axes, log_prior: np.ndarray, log_posterior: np.ndarray, label: str) -> None:
    """Heavy tails are cut off in the picture, and the areas that remain are still probabilities."""
    ranges = {
        "prior": np.quantile(log_prior, [0.01, 0.99]),
        "posterior": np.quantile(log_posterior, [0.002, 0.998]),
    }
    ranges["prior"] = np.clip(ranges["prior"], *np.median(log_prior) + np.array([-15, 15]))
    for (name, ends), draws in zip(ranges.items(), (log_prior, log_posterior), strict=True):
        if np.isnan(ends).any():
            axes.plot([], [], " ", label=f"{name}: not computed")
            continue
        counts, edges = np.histogram(draws, 30, tuple(np.clip(ends, -500, 500)))
        heights = counts / draws.size / np.diff(edges) * np.log(10)
        axes.stairs(heights, np.exp(edges), fill=True, alpha=0.6, label=name, color=_COLOURS[name])
    log_x_axis(axes)
    axes.set_xlabel(label)
