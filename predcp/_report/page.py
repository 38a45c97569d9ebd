"""Write a report as one self-contained HTML page."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from predcp._display import html
from predcp._display.html import cell, interval

_NOTE = (
    "κ is in nats per row, or per trial for a budget, and its R² form is 2κ / (1 + 2κ). "
    "Brackets hold 90% intervals. A conditional prior is averaged over the posterior "
    "of what it is given. Sensitivity is that of the posterior of log κ to raising one density to a power; "
    "the prior's is its density on log κ, and values above 0.05 matter. A dash is a figure that could not "
    "be computed, or does not apply."
)


def fragment(
    summary: pd.DataFrame, layers: pd.DataFrame, shares: pd.DataFrame, warnings: list[str], figure: Figure
) -> str:
    budgets = shares.index.unique("budget")
    scales = {name: _scale_cells(row, name in budgets) for name, row in summary.iterrows()}
    parts = [
        "<h2>Prior and posterior</h2>",
        html.image(figure, "The prior and posterior of κ and of each scale"),
        *([] if layers.empty else ["<h2>Layers</h2>", _layers(layers)]),
        *(_shares(name, shares.loc[name]) for name in budgets),
        "<h2>Scales</h2>",
        html.table(pd.DataFrame(scales)),
        f'<p class="note">{_NOTE}</p>',
        "<h2>The whole model</h2>",
        html.table(pd.DataFrame({"": _model_cells(summary.iloc[0])}), header=False),
    ]
    return html.fragment("PredCP report", warnings, parts)


def _layers(layers: pd.DataFrame) -> str:
    cells = {
        "κ, posterior": [interval(row, "kappa") for _, row in layers.iterrows()],
        "Above its prior median": layers["above_prior_median"].map(lambda share: cell("{:.0%}", share)),
        "Verdict": layers["verdict"],
    }
    table = pd.DataFrame(cells, index=layers.index).reset_index(names=["Network", "Layer"])
    return html.table(table, index=False)


def _shares(name: str, shares: pd.DataFrame) -> str:
    def cells(row: pd.Series) -> dict[str, str]:
        return {
            "Share, prior": interval(row, "prior_share", ".3f"),
            "Share, posterior": interval(row, "share", ".3f"),
            "sd, posterior": interval(row, "sd", ".2g"),
            "Simulated κ over assumed": _ratio(row),
            "R-hat": cell("{:.3f}", row["r_hat"]),
        }

    table = pd.DataFrame([cells(row) for _, row in shares.iterrows()], list(shares.index))
    return html.heading(f"The shares of {name}") + html.table(table, classes="by-name")


def _ratio(row: pd.Series) -> str:
    return cell("{:.3g} ± {:.2g}", row["kappa_ratio"], row["kappa_ratio_se"])


def _scale_cells(row: pd.Series, is_budget: bool) -> dict[str, str]:
    has_r2 = "r2_median" in row  # A stored report may lack it.
    r2 = {"R² form, prior": "prior_r2", "R² form, posterior": "r2"} if has_r2 else {}
    return {
        "The variable is a": "budget, whose scale is its total sd" if is_budget else row["on"],
        "Prior on κ": row["kappa_prior"],
        "Conditional on": row["given"] or "nothing",
        "κ, prior": interval(row, "prior_kappa"),
        "κ, posterior": interval(row, "kappa"),
        **{title: interval(row, label, ".2f") for title, label in r2.items()},
        "Scale, prior": interval(row, "prior_scale"),
        "Scale, posterior": interval(row, "scale"),
        "Prior mass below the posterior κ": cell("{:.1%}", row["prior_below"]),
        "Ceiling on κ": "none" if np.isinf(row["ceiling"]) else cell("{:.3g}", row["ceiling"]),
        "Share of π removed by truncation": cell("{:.1%}", row["truncated"]),
        "Posterior within 10% of the ceiling": cell("{:.1%}", row["near_ceiling"]),
        "Sensitivity to this prior": cell("{:.3f}", row["prior_sensitivity"]),
        "Sensitivity to the likelihood": cell("{:.3f}", row["likelihood_sensitivity"]),
        "Simulated κ over assumed κ": _ratio(row),
        "R-hat": cell("{:.3f}", row["r_hat"]),
        "Effective sample size": cell("{:.0f} bulk, {:.0f} tail", row["ess_bulk"], row["ess_tail"]),
    }


def _model_cells(row: pd.Series) -> dict[str, str]:
    return {
        "Divergences": cell("{:.0f}", row["divergences"]),
        "Expected log predictive density (PSIS-LOO)": cell(
            "{:.1f} ± {:.1f}", row["elpd_loo"], row["elpd_loo_se"]
        ),
        "Effective number of parameters": cell("{:.1f}", row["p_loo"]),
        "Largest Pareto k": cell("{:.2f}", row["pareto_k_max"]),
    }
