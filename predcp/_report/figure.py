"""Prior against posterior, for each scale."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from predcp._plots import log_x_axis
from predcp._report.draws import Scale


def draw(figure: Figure, scales: list[Scale]) -> Figure:
    figure.set_size_inches(10, 0.3 + 2.6 * len(scales))
    figure.set_layout_engine("constrained")
    for scale, (left, right) in zip(scales, figure.subplots(len(scales), 2, squeeze=False), strict=True):
        _compare(left, scale.prior_log_kappa, scale.log_kappa, "κ (nats per row)")
        _compare(right, np.log(scale.prior_value), np.log(scale.value), scale.on)
        if np.isfinite(ceiling := np.median(scale.log_ceiling)):
            left.axvline(np.exp(ceiling), color="C3", linestyle="--", linewidth=1, label="ceiling")
        left.set_title(scale.name, loc="left", fontweight="bold", parse_math=False)
        left.set_ylabel("probability per decade")
        left.legend(frameon=False)
    return figure


def _compare(axes: Axes, log_prior: np.ndarray, log_posterior: np.ndarray, label: str) -> None:
    """Heavy tails are cut off in the picture, and the areas that remain are still probabilities."""
    ranges = {
        "prior": np.quantile(log_prior, [0.01, 0.99]),
        "posterior": np.quantile(log_posterior, [0.002, 0.998]),
    }
    ranges["prior"] = np.clip(ranges["prior"], *np.median(log_prior) + np.array([-15, 15]))
    for (name, ends), draws in zip(ranges.items(), (log_prior, log_posterior), strict=True):
        counts, edges = np.histogram(draws, 30, tuple(np.clip(ends, -500, 500)))
        heights = counts / draws.size / np.diff(edges) * np.log(10)
        axes.stairs(heights, np.exp(edges), fill=True, alpha=0.6, label=name)
    log_x_axis(axes)
    axes.set_xlabel(label)
