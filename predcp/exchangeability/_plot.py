"""Draw variance against performance, for several rules."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from predcp.exchangeability._result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^v"


def plot(results: Mapping[str, Result], *, baseline: float = 0.0, ax: "Axes | None" = None) -> "Axes":
    """Plot the fixed-seed variance of the log joint against its negated mean. Lower left is better.

    Each rule has a large mark with standard errors, and a small one for each data set. The vertical axis is
    logarithmic down to a tenth of the tolerance and linear below, so that an exact rule sits at zero.

    Parameters
    ----------
    results : dict
        From the name of each rule to what `check` or `check_many` returned.
    baseline : float
        A log joint to measure from, such as that of the true distribution.
    ax : Matplotlib axes
    """
    import matplotlib.pyplot as plt

    if not isinstance(results, Mapping) or {type(result) for result in results.values()} != {Result}:
        raise TypeError("results must be a dict from the name of each rule to what check returned.")
    if ax is None:
        _, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for index, (name, result) in enumerate(results.items()):
        color, marker = f"C{index % 10}", _MARKERS[index % len(_MARKERS) - index // 10]
        if len(result.zero_probability):
            ax.plot([], [], "x", color=color, label=f"{name} (zero probability: not shown)")
            continue
        each, variance, se = result.datasets, result.fixed_seed_variance, result.fixed_seed_variance_se
        if len(each) > 1:
            ax.scatter(baseline - each.log_joint_mean, each.fixed_seed_variance, 12, color, alpha=0.45, lw=0)
        ax.errorbar(
            baseline - result.log_joint_mean,
            variance,
            xerr=result.log_joint_mean_se,
            yerr=np.array([[min(se, variance)], [se]]),
            fmt=marker,
            color=color,
            elinewidth=1,
            label=name,
        )
    tolerance = min(result.tolerance for result in results.values())
    ax.axhline(tolerance, color="grey", linestyle=":", linewidth=1, label="tolerance")
    ax.set_yscale("symlog", linthresh=tolerance / 10)
    ax.set_ylim(-tolerance / 30, 3 * ax.dataLim.ymax)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel(f"{'excess ' if baseline else ''}negative log joint (nats)")
    ax.set_ylabel("variance of the log joint over orderings (nats²)")
    ax.legend(fontsize="small")
    return ax
