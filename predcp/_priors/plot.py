"""Draw a prior."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from predcp._priors.density import Density

_LOG_KAPPA_LIMIT = 25.0
"""Heavy tails are drawn this far either side of the median, in log κ, and no further."""


def plot_prior(density: Density) -> Figure:
    """The axes are logarithmic, so the densities are per decade and areas are probabilities."""
    draws = density.draws(np.linspace(0.0005, 0.9995, 2000))
    log_kappas = density.log_kappa(draws)
    middle = np.median(log_kappas)
    shown = draws[np.abs(log_kappas - middle) < _LOG_KAPPA_LIMIT]
    x = np.geomspace(np.quantile(shown, 0.002), np.quantile(shown, 0.998), 600)
    log_kappa = density.log_kappa(x)
    kappa, decade = np.exp(log_kappa), np.log(10)

    figure, (left, centre, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    kappa_label, x_label = "κ (nats per row)", density.on
    left.fill_between(kappa, np.exp(density.prior._log_density(log_kappa) - density.log_mass()) * decade)
    left.set(title=f"π(κ): {density.prior}", xlabel=kappa_label, ylabel="probability per decade")
    centre.plot(x, kappa)
    centre.set(title="The curve", xlabel=x_label, ylabel=kappa_label, yscale="log")
    right.fill_between(x, np.exp(density.logpdf(x)) * x * decade)
    right.set(title=f"The prior on the {x_label}", xlabel=x_label, ylabel="probability per decade")

    median = {"color": "black", "linestyle": ":", "linewidth": 1}
    left.axvline(np.exp(middle), label=f"median {np.exp(middle):.3g}", **median)
    right.axvline(np.median(draws), label=f"median {np.median(draws):.3g}", **median)
    if (log_ceiling := density.curve.log_ceiling()) is not None:
        ceiling = {
            "color": "C3",
            "linestyle": "--",
            "linewidth": 1,
            "label": f"ceiling {np.exp(log_ceiling):.3g}",
        }
        left.axvline(np.exp(log_ceiling), **ceiling)
        centre.axhline(np.exp(log_ceiling), **ceiling)
    for axes in figure.axes:
        log_x_axis(axes)
    for axes in (left, right):
        axes.collections[0].set_alpha(0.6)
        axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
        axes.legend(loc="upper left", framealpha=1, edgecolor="none")
    return figure


def log_x_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = np.log10(axes.get_xlim())
    if high - low < 3:  # Otherwise the minor ticks get labels, which collide.
        axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
        axes.tick_params(axis="x", which="minor", labelbottom=False)
