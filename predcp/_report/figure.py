"""Draw prior against posterior, for each scale."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from predcp._display.plots import intervals, label_rows
from predcp._display.text import as_text
from predcp._priors.kappa.r2 import r2_form
from predcp._priors.plot import log_x_axis
from predcp._priors.scale_kinds import is_log, to_log_sd
from predcp._report.depth import LayerScale, above_prior_median, networks, verdict
from predcp._report.draws import Scale
from predcp._report.shares import BudgetScale
from predcp._report.summary import SENSITIVE

_COLOURS = {"prior": "C0", "posterior": "C1"}
_HEIGHT, _MOST_SHARES, _MOST_QUANTITIES = 2.6, 40, 12


def draw(figure: Figure, scales: list[Scale], sensitivity: pd.DataFrame) -> Figure:
    rows: list[tuple[str, Callable[[Axes, Axes], None], float]] = []
    for scale in scales:
        if isinstance(scale, BudgetScale):
            rows.append((scale.name, partial(_draw_total, scale), _HEIGHT))
            if (count := len(scale.labels)) > 1:
                title = f"{scale.name}: shares" + f", the largest {_MOST_SHARES} of {count}" * (
                    count > _MOST_SHARES
                )
                rows.append((title, partial(_draw_shares, scale), 1.2 + 0.27 * min(count, _MOST_SHARES)))
        elif not isinstance(scale, LayerScale):
            rows.append((scale.name, partial(_draw_scale, scale), _HEIGHT))
    rows += [(name, partial(_draw_network, layers), _HEIGHT) for name, layers in networks(scales).items()]
    if count := len(shown := most_sensitive(sensitivity, _MOST_QUANTITIES)):
        rows.append(("Sensitivity", partial(_draw_sensitivity, shown, len(sensitivity)), 1.5 + 0.27 * count))
    if not rows:
        return figure
    heights = np.array([height for *_, height in rows])
    figure.set_size_inches(10, 0.3 + heights.sum())
    figure.set_layout_engine("constrained")
    panels = figure.subplots(len(rows), 2, squeeze=False, height_ratios=heights - 0.9)
    for (title, fill, _), (left, right) in zip(rows, panels, strict=True):
        fill(left, right)
        left.set_title(as_text(title, "plot"), loc="left", fontweight="bold")
    return figure


def most_sensitive(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return at most so many rows, in their order."""
    if len(table) <= count:
        return table
    return table[table["prior_sensitivity"].fillna(0).rank(ascending=False, method="first") <= count]


def _draw_sensitivity(table: pd.DataFrame, total: int, left: Axes, right: Axes) -> None:
    at = np.arange(len(table))
    above: Any = {"frameon": False, "ncols": 2, "loc": "lower right", "borderpad": 0}
    for kind, style in [("prior", "oC0"), ("likelihood", "xk")]:
        left.plot(table[f"{kind}_sensitivity"], at, style, label=kind, markersize=5, clip_on=False)
    left.axvline(SENSITIVE, color="C3", linestyle="--", linewidth=1)
    label_rows(left, list(table.index))
    label = "sensitivity to power-scaling" + f" (the top {len(table)} of {total})" * (len(table) < total)
    left.set(xlim=(0, max(left.get_xlim()[1], 2 * SENSITIVE)), xlabel=label)
    left.legend(bbox_to_anchor=(1, 1), handletextpad=0, **above)
    if "old_median" not in table or table["old_median"].isna().all():
        right.set_axis_off()
        if "old_median" in table:
            right.text(0.5, 0.5, "The old priors need a refit.", ha="center", color="0.4")
        return
    sd = (table["95%"] - table["5%"]) / (2 * special.ndtri(0.95))
    for prefix, name, shift, colour in [
        ("", "these priors", -0.17, "C1"),
        ("old_", "the old priors", 0.17, "0.4"),
    ]:
        ends = (
            table[[prefix + x for x in ("5%", "median", "95%")]].sub(table["median"], axis=0).div(sd, axis=0)
        )
        intervals(right, at + shift, ends.to_numpy(), color=colour, label=name)
        for column, marker in zip(ends.columns[[0, 2]], "<>", strict=True):  # These ends need a refit.
            is_open = (ends[column].isna() & ends.iloc[:, 1].notna()).to_numpy()
            middle, reach = ends.iloc[is_open, 1], 1 if marker == ">" else -1
            right.hlines(at[is_open] + shift, middle, middle + 2 * reach, color=colour, linestyle=":")
            right.plot(middle + 2 * reach, at[is_open] + shift, marker, color=colour, markersize=4)
            other = ends.iloc[is_open, 1 - reach].fillna(middle)
            right.hlines(at[is_open] + shift, other, middle, color=colour, linewidth=2, alpha=0.7)
    right.set(ylim=left.get_ylim(), yticks=[], xlabel="median and 90% interval, in sds of this posterior")
    right.legend(bbox_to_anchor=(1, 1), handletextpad=0, **above)


def _draw_scale(scale: Scale, left: Axes, right: Axes) -> None:
    _draw_kappa(scale, left)
    on, label = (scale.on, "sd") if is_log(scale.on) else ("sd", scale.on)
    _compare(right, to_log_sd(scale.prior_value, on), to_log_sd(scale.value, on), label)


def _draw_total(budget: BudgetScale, left: Axes, right: Axes) -> None:
    if np.isnan(budget.log_kappa).all():  # A Stan fit may have none.
        _compare(left, np.log(budget.prior_value), np.log(budget.value), "total sd")
        left.set_ylabel("probability per decade")
        left.legend(frameon=False)
        right.set_axis_off()
        return
    _draw_kappa(budget, left)
    for name, log_kappa in [("prior", budget.prior_log_kappa), ("posterior", budget.log_kappa)]:
        counts, edges = np.histogram(r2_form(log_kappa), 50, (0, 1))
        right.stairs(50 * counts / log_kappa.size, edges, fill=True, alpha=0.6, color=_COLOURS[name])
    right.set(xlim=(0, 1), xlabel="R² form of the total κ", ylabel="density")


def _draw_shares(budget: BudgetScale, left: Axes, right: Axes) -> None:
    shares = np.exp(budget.log_shares)
    shown = np.sort(np.argsort(-np.median(shares, axis=(0, 1)))[:_MOST_SHARES])
    for axes, both in [(left, (budget.prior_shares, shares)), (right, (budget.prior_sds, budget.sds))]:
        for name, shift, draws in zip(_COLOURS, (-0.17, 0.17), both, strict=True):
            ends = np.quantile(draws.reshape(-1, draws.shape[-1])[:, shown], [0.05, 0.5, 0.95], axis=0)
            intervals(
                axes, np.arange(len(shown)) + shift, np.clip(ends.T, 1e-100, 1e100), color=_COLOURS[name]
            )
    label_rows(left, [budget.labels[k] for k in shown])
    left.set(xlim=(0, None), xlabel="share (median and 90% interval)")
    right.set(ylim=left.get_ylim(), yticks=[], xscale="log", xlabel="sd")
    log_x_axis(right)


def _draw_kappa(scale: Scale, left: Axes) -> None:
    unit = "total κ (nats per row or trial)" if isinstance(scale, BudgetScale) else "κ (nats per row)"
    _compare(left, scale.prior_log_kappa, scale.log_kappa, unit)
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
    """Draw the prior and the posterior without their heavy tails. Areas are still probabilities."""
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
