"""Draw the joint prior, with and without residual connections."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from predcp._backend import Array
from predcp._priors.layerwise.network import Network

_DRAWS = 2000
_DECADES = 6
"""Heavy tails are drawn this far either side of the median, and no further."""


def plot_layers(network: Network, rng: np.random.Generator) -> Figure:
    uniform = rng.random((_DRAWS, max(network.depth, 2)))
    figure, panels = plt.subplots(1, 3, figsize=(11.5, 3.7), layout="constrained")
    for residual, axes, colour, shades in [
        (False, panels[0], "C1", "Oranges"),
        (True, panels[1], "C0", "Blues"),
    ]:
        variant = replace(network, residual=residual, depth=uniform.shape[1])
        draws = variant.draws(uniform).T
        axes.set_title(kind := "Residual" if residual else "Plain")
        if np.isnan(draws).any():
            axes.text(0.5, 0.5, "kappa_prior has no mass\nabove the floor on κ", ha="center", va="center")
            axes.set_axis_off()
            continue
        _contours(axes, replace(variant, depth=2, priors=variant.priors[:2]), draws[:2], shades)
        low, median, high = np.quantile(draws[: network.depth], [0.25, 0.5, 0.75], axis=1)
        layers = np.arange(1, network.depth + 1) + (0.06 if residual else -0.06)
        panels[2].errorbar(layers, median, [median - low, high - median], fmt="o-", color=colour, label=kind)
    panels[2].set(title="Median and quartiles", xlabel="layer", ylabel=network.on, yscale="log")
    panels[2].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[2].legend(frameon=False, loc="lower left")
    return figure


def _contours(axes: Axes, network: Network, draws: np.ndarray, shades: str) -> None:
    """Shade the smallest regions of the log-log plane that hold 25%, 50%, 75% and 90% of the prior."""

    def log_density(x: np.ndarray) -> Array:
        return network.logpdf(np.moveaxis(x, 0, -1)).sum(axis=-1) + np.log(x).sum(axis=0)

    low, median, high = np.quantile(np.log10(draws), [0.003, 0.5, 0.997], axis=1)
    ends = np.maximum(low, median - _DECADES), np.minimum(high, median + _DECADES)
    grid = np.array(np.meshgrid(*np.logspace(*ends, 200).T))
    levels = np.nanquantile(log_density(draws), [0.1, 0.25, 0.5, 0.75], method="nearest")
    colours = plt.get_cmap(shades)(np.linspace(0.25, 0.9, 4))
    filled = axes.contourf(*grid, np.maximum(log_density(grid), -1e3), [*levels, 1e3], colors=colours)
    axes.legend(filled.legend_elements()[0], ["90%", "75%", "50%", "25%"], frameon=False, loc="upper right")
    axes.set(xscale="log", yscale="log", xlabel=f"{network.on} of layer 1", ylabel=f"{network.on} of layer 2")
