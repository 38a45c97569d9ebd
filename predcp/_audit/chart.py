"""Draw each prior's claim as an interval: against the noise, and against the data's own spread."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from predcp._display.plots import intervals, label_rows
from predcp._priors.plot import log_x_axis

_MOST_ROWS = 60
_REACH = 1e6
"""An effect further than this from the data's spread is drawn at the edge."""


def draw(figure: Figure, summary: pd.DataFrame) -> Figure:
    is_total = summary["prior"] == ""
    shown = is_total | ((summary["verdict"] != "").rank(ascending=False, method="first") <= _MOST_ROWS)
    rows = summary[shown]
    figure.set_size_inches(10, 1.6 + 0.26 * max(len(rows), 2))
    figure.set_layout_engine("constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    ends = {x: rows[[f"{x}_5%", f"{x}_median", f"{x}_95%"]].to_numpy() for x in ("r2", "effect")}
    at, warned = np.arange(len(rows)), (rows["verdict"] != "").to_numpy()
    for axes, values in [(left, ends["r2"]), (right, np.clip(ends["effect"], 1 / _REACH, _REACH))]:
        intervals(axes, at[~warned], values[~warned], color="C0")
        intervals(axes, at[warned], values[warned], color="C3")
    for i, (_, row) in enumerate(rows.iterrows()):
        place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": "small"}
        right.annotate(_remark(row), (1.02, i), color="C3" if row["verdict"] else "0.4", **place)

    label_rows(left, list(rows.index))
    for label, bold in zip(left.get_yticklabels(), is_total[shown], strict=True):
        label.set_fontweight("bold" if bold else "normal")
    left.set(xlim=(-0.02, 1.02), title="Against the noise", xlabel="R² form of κ\n(median and 90% interval)")
    right.axvline(1, color="0.3", linestyle=":", linewidth=1)
    right.set_xscale("log")
    log_x_axis(right)
    right.set(title="Against the data", xlabel="sd of the effects\n(in spreads of y, or on the link's scale)")
    if not shown.all():
        figure.supxlabel(f"{(~shown).sum()} more rows are in the summary.", fontsize="small")
    return figure


def _remark(row: pd.Series) -> str:
    if np.isnan(row["r2_median"]):
        return "not audited"
    if np.isnan(row["effect_median"]):
        return "simulated, no verdict" if row["method"] == "simulated" else "no verdict"
    return str(row["verdict"])
