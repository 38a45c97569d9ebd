"""One picture of the test sets: what `auto_prior(model, "all")` gains over each other prior."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from case_studies.comparison.protocol import FULL, OURS
from case_studies.comparison.sets import SETS
from case_studies.comparison.tables import gains

_LINEAR = 10
"""The axis is linear within so many millinats of zero, and logarithmic beyond."""


def draw(fits: pd.DataFrame, path: Path) -> None:
    figure, sizes = Figure(figsize=(10, 4), layout="constrained"), fits.groupby("rows", sort=False)
    panels = figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (rows, part) in zip(panels, sizes, strict=True):
        gain = gains(part).drop(columns=OURS)
        at, has_groups = np.arange(gain.shape[1]), np.array([bool(SETS[x].groupings) for x in gain.index])
        kinds = [
            ("a set with groups", has_groups, -0.13, "#0072B2"),
            ("without", ~has_groups, 0.13, "#D55E00"),
        ]
        for label, chosen, shift, colour in kinds:
            heights = np.broadcast_to(at + shift, gain[chosen].shape)
            axes.scatter(gain[chosen], heights, 18, colour, alpha=0.55, linewidths=0, label=label)
        axes.scatter(gain.median(), at, 330, "black", marker="|", label="the median of all")
        axes.axvline(0, color="grey", linewidth=0.8, zorder=0)
        axes.set_xscale("symlog", linthresh=_LINEAR)
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}".replace("-", "−"))
        axes.set(title="Full size" if rows == FULL else f"{rows} rows", ylim=(len(at) - 0.5, -0.5))
        axes.set_yticks(at, [f"over {x}" for x in gain])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel(
        f"Gain of {OURS} in held-out log score, in millinats a row. To the right of 0 it wins.\n"
        f"The axis is logarithmic beyond ±{_LINEAR}.",
        fontsize="medium",
    )
    figure.savefig(path, dpi=130)
