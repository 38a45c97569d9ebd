"""One picture of the test sets: what `auto_prior` gains over each rival."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from case_studies.comparison.protocol import MANY, RIVALS, ROWS
from case_studies.comparison.tables import gains

_LABELS = {
    "Bambi": "Bambi's default",
    "brms": "brms's default",
    "PC": "PC prior",
    "PredCP each": "a PredCP each",
}


def draw(small: pd.DataFrame, full: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    titles = [f"Subsamples of at most {ROWS} rows", "Full size"]
    for axes, title, fits in zip(figure.subplots(1, 2, sharey=True), titles, (small, full), strict=True):
        gain = gains(fits).mean()
        many = gain.index.get_level_values("components") >= MANY
        kinds = {f"{MANY} or more components": (many, -0.18, "#0072B2"), "fewer": (~many, 0.18, "#D55E00")}
        for label, (chosen, shift, colour) in kinds.items():
            rows, sets = np.arange(len(RIVALS)) + shift, gain[chosen]
            axes.scatter(sets, np.broadcast_to(rows, sets.shape), 16, colour, alpha=0.4, linewidths=0)
            label = f"{label} ({len(sets)} sets)"
            axes.errorbar(sets.mean(), rows, xerr=2 * sets.sem(), fmt="D", color=colour, ms=5, label=label)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(title=title, yticks=range(len(RIVALS)), yticklabels=[f"over {_LABELS[x]}" for x in RIVALS])
        axes.set_ylim(len(RIVALS) - 0.5, -0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    figure.supxlabel(
        "Gain of auto_prior in held-out log score, millinats a row; to the right it wins.\n"
        "A dot is a test set, and a diamond their mean, ± 2 standard errors.",
        fontsize="medium",
    )
    figure.savefig(path, dpi=130)
