"""A report as one self-contained HTML page."""

import base64
import io
from html import escape

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

_STYLE = """
.predcp { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 62em;
  margin: auto; padding: 1em; overflow-wrap: anywhere }
.predcp h1 { font-size: 1.5em } .predcp h2 { font-size: 1.15em; margin-top: 1.6em }
.predcp img { max-width: 100% } .predcp .scroll { overflow-x: auto }
.predcp table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
.predcp th, .predcp td { text-align: left; padding: .3em 1.4em .3em 0; border-bottom: 1px solid #dde2e8 }
.predcp tbody th { font-weight: normal; color: #4a5563 }
.predcp .warning { border-left: 4px solid #c2410c; background: #fff4ec; padding: .5em .8em }
.predcp .note { color: #4a5563; font-size: .9em }
"""
_NOTE = (
    "κ is in nats per row. Brackets hold 90% intervals. A conditional prior is averaged over the posterior "
    "of what it is given. Sensitivity is that of the posterior of log κ to raising one density to a power; "
    "the prior's is its density on log κ, and values above 0.05 matter. A dash is a figure that could not "
    "be computed, or does not apply."
)


def fragment(summary: pd.DataFrame, layers: pd.DataFrame, warnings: list[str], figure: Figure) -> str:
    """The body of the page. Its styles reach nothing outside it, so a notebook can show it too."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    said = (
        "".join(f'<p class="warning">{escape(warning)}</p>' for warning in warnings) or "<p>No warnings.</p>"
    )
    scales = pd.DataFrame({name: _scale_cells(row) for name, row in summary.iterrows()})
    model = pd.DataFrame({"": _model_cells(summary.iloc[0])})
    return f"""<div class="predcp"><style>{_STYLE}</style>
<h1>PredCP report</h1>
{said}
<h2>Prior and posterior</h2>
<img alt="The prior and posterior of κ and of each scale"
 src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">
{"" if layers.empty else _layers(layers)}
<h2>Scales</h2>
<div class="scroll">{scales.to_html(escape=True, border=0)}</div>
<p class="note">{_NOTE}</p>
<h2>The whole model</h2>
{model.to_html(escape=True, border=0, header=False)}
</div>"""


def page(body: str) -> str:
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>PredCP report</title></head><body>{body}</body></html>
"""


def _layers(layers: pd.DataFrame) -> str:
    cells = {
        "κ, posterior": [_interval(row, "kappa") for _, row in layers.iterrows()],
        "Above its prior median": layers["above_prior_median"].map(lambda share: _cell("{:.0%}", share)),
        "Verdict": layers["verdict"],
    }
    table = pd.DataFrame(cells, index=layers.index).reset_index(names=["Network", "Layer"])
    return f'<h2>Layers</h2>\n<div class="scroll">{table.to_html(escape=True, border=0, index=False)}</div>'


def _cell(template: str, *values: float) -> str:
    return "–" if np.isnan(values[0]) else template.format(*values)


def _interval(row: pd.Series, label: str) -> str:
    return _cell("{:.3g} [{:.3g}, {:.3g}]", *row[[f"{label}_{part}" for part in ("median", "5%", "95%")]])


def _scale_cells(row: pd.Series) -> dict[str, str]:
    return {
        "The variable is a": row["on"],
        "Prior on κ": row["kappa_prior"],
        "Conditional on": row["given"] or "nothing",
        "κ, prior": _interval(row, "prior_kappa"),
        "κ, posterior": _interval(row, "kappa"),
        "Scale, prior": _interval(row, "prior_scale"),
        "Scale, posterior": _interval(row, "scale"),
        "Prior mass below the posterior κ": _cell("{:.1%}", row["prior_below"]),
        "Ceiling on κ": "none" if np.isinf(row["ceiling"]) else _cell("{:.3g}", row["ceiling"]),
        "Share of π removed by truncation": _cell("{:.1%}", row["truncated"]),
        "Posterior within 10% of the ceiling": _cell("{:.1%}", row["near_ceiling"]),
        "Sensitivity to this prior": _cell("{:.3f}", row["prior_sensitivity"]),
        "Sensitivity to the likelihood": _cell("{:.3f}", row["likelihood_sensitivity"]),
        "Simulated κ over assumed κ": _cell("{:.3g} ± {:.2g}", row["kappa_ratio"], row["kappa_ratio_se"]),
        "R-hat": _cell("{:.3f}", row["r_hat"]),
        "Effective sample size": _cell("{:.0f} bulk, {:.0f} tail", row["ess_bulk"], row["ess_tail"]),
    }


def _model_cells(row: pd.Series) -> dict[str, str]:
    return {
        "Divergences": _cell("{:.0f}", row["divergences"]),
        "Expected log predictive density (PSIS-LOO)": _cell(
            "{:.1f} ± {:.1f}", row["elpd_loo"], row["elpd_loo_se"]
        ),
        "Effective number of parameters": _cell("{:.1f}", row["p_loo"]),
        "Largest Pareto k": _cell("{:.2f}", row["pareto_k_max"]),
    }
