"""Write a report as one self-contained HTML page."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from predcp._display import html
from predcp._display.html import cell, interval
from predcp._report.figure import most_sensitive
from predcp._statement import Statement

_NOTE = (
    "κ is in nats per row, or per trial for a budget, and its R² form is 2κ / (1 + 2κ). "
    "Brackets hold 90% intervals. A conditional prior is averaged over the posterior "
    "of what it is given. Sensitivity is that of the posterior of log κ to raising one density to a power; "
    "the prior's is its density on log κ, and values above 0.05 matter. A dash is a figure that could not "
    "be computed, or does not apply."
)
_SENSITIVITY = (
    "Sensitivity is how far the posterior moves when all the top-level priors, or the likelihood, are raised "
    "to a power. Values above 0.05 matter."
)
_OLD_PRIORS = " The old priors' figures come from reweighting these draws, and a dash there needs a refit."
_MOST_ROWS = 40


def fragment(
    warnings: list[str],
    figure: Figure,
    summary: pd.DataFrame,
    layers: pd.DataFrame,
    shares: pd.DataFrame,
    sensitivity: pd.DataFrame,
    diagnostics: pd.Series,
    prior: Statement | None,
) -> str:
    budgets = shares.index.unique("budget")
    scales = {name: _scale_cells(row, name in budgets) for name, row in summary.iterrows()}
    parts = [html.heading("Prior and posterior"), html.image(figure, "Each prior against the posterior")]
    parts += [] if sensitivity.empty else _sensitivity(sensitivity)
    parts += [] if layers.empty else [html.heading("Layers"), _layers(layers)]
    parts += (_shares(name, shares.loc[name]) for name in budgets)
    if scales:
        parts += html.heading("Scales"), html.table(pd.DataFrame(scales)), html.paragraph(_NOTE, "note")
    parts += (
        html.heading("The whole model"),
        html.table(pd.DataFrame({"": _model_cells(diagnostics)}), header=False),
    )
    parts += [html.heading("The prior"), *prior._parts()] if prior else []
    return html.fragment("PredCP report", warnings, parts)


def _sensitivity(table: pd.DataFrame) -> list[str]:
    def cells(row: pd.Series) -> dict[str, str]:
        old = {"Under the old priors": _figures(row, "old_")} if "old_median" in row else {}
        return {
            "Posterior": _figures(row, ""),
            **old,
            "Prior sensitivity": cell("{:.3f}", row["prior_sensitivity"]),
            "Likelihood sensitivity": cell("{:.3f}", row["likelihood_sensitivity"]),
            "R‑hat": cell("{:.3f}", row["r_hat"]),
            "": row["diagnosis"],
        }

    shown = most_sensitive(table, _MOST_ROWS)
    note = _SENSITIVITY + _OLD_PRIORS * ("old_median" in table)
    note += f" These are the most sensitive of {len(table)} in report.sensitivity." * (
        len(shown) < len(table)
    )
    rows = pd.DataFrame([cells(row) for _, row in shown.iterrows()], list(shown.index))
    return [html.heading("Sensitivity"), html.table(rows, classes="by-name"), html.paragraph(note, "note")]


def _figures(row: pd.Series, prefix: str) -> str:
    texts = [
        "–" if np.isnan(x := row[prefix + part]) else f"{float(f'{x:.3g}'):g}"
        for part in ("median", "5%", "95%")
    ]
    return "–" if set(texts) == {"–"} else "{} [{}, {}]".format(*texts)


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
        "Prior on κ": row["kappa_prior"] or "not known",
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
