"""Draw each prior's claim as an interval, and the prior predictive beside the data."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from predcp._display.plots import intervals, label_rows, short
from predcp._priors.plot import log_x_axis

_MOST_ROWS, _MOST_OUTCOMES = 60, 8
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
    right.set(
        title="Against the data", xlabel="size of the effect\n(in spreads of y, or on the link's scale)"
    )
    if not shown.all():
        figure.supxlabel(f"{(~shown).sum()} more rows are in the summary.", fontsize="small")
    return figure


def draw_predictive(draws: xr.DataTree) -> Figure:
    """Draw distribution functions by ArviZ. For a yes or no they are of probabilities, beside the fit's."""
    if not draws.children or not (data := draws["observed_data"].dataset):
        raise ValueError("There is no prior predictive to draw, because no observed variable could be drawn.")
    names = [str(x) for x in data if f"{x}_probability" not in data][:_MOST_OUTCOMES]
    limits, shown = {x: _limits(draws["prior_predictive"][x], data[x]) for x in names}, draws.copy()
    for name, (low, high) in limits.items():  # Or a few wild draws would leave no points for the rest.
        shown["prior_predictive"][name] = draws["prior_predictive"][name].clip(2 * low - high, 2 * high - low)
    options = {"kind": "ecdf", "visuals": {"observed_dist": {}, "title": False, "remove_axis": False}}
    size = 10, 3 * -(-len(names) // 2)
    with warnings.catch_warnings(action="ignore"):
        plots = az.plot_ppc_dist(
            shown,
            var_names=names,
            group="prior_predictive",
            backend="matplotlib",
            col_wrap=2,
            figure_kwargs={"figsize": size, "layout": "constrained"},
            **options,
        )
    for name in names:
        is_fit = name.removesuffix("_probability") in data and name.endswith("_probability")
        title = f"{'The fit' if is_fit else 'The data'} in black, and draws from the prior"
        axes = plots.viz["plot"][name].item()
        axes.set(xlim=limits[name], xlabel=short(name), ylabel="share of rows below", title=title)
    return plots.viz["figure"].item()


def _limits(drawn: xr.DataArray, data: xr.DataArray) -> tuple[float, float]:
    """Return a range that holds the data and most of the draws, and in which the data can still be seen."""
    low, high = np.quantile(drawn, [0.02, 0.98], method="nearest")
    least, most = float(data.min()), float(data.max())
    reach = 100 * (max(most - least, abs(least), abs(most)) or 1)
    low, high = np.clip([min(low, least), max(high, most)], least - reach, most + reach)
    return low - (margin := 0.03 * ((high - low) or 1)), high + margin


def _remark(row: pd.Series) -> str:
    return str(row["verdict"]) or "see its note" * bool(np.isnan(row["r2_median"]))
