"""Show an audit's tables as text and as a page."""

from textwrap import fill

import pandas as pd
import xarray as xr

from predcp._audit.predictive import EXTREME
from predcp._display import html
from predcp._display.text import as_text, printable

_NOTE = (
    "Brackets hold 90% intervals. A move is the root mean square change in the prediction, in the outcome's "
    "units or in probability, when that variable alone is drawn from its prior. The R² form, 2κ / (1 + 2κ), "
    "compares that change with the noise, where κ is a KL divergence for each row or trial. The value of a "
    "hierarchical scale is an sd, even if the prior is on a variance or a precision."
)
_METHODS = {
    "information": "the information, which gives its limit for small effects",
    "simulated": "simulated information, at a fit of the model without its hierarchical effects",
}
_MOST_SHOWN, _LONGEST = 60, 40


def text(summary: pd.DataFrame, predictive: pd.DataFrame, warnings: list[str]) -> str:
    tables = [x for x in (_priors(summary, predictive), _statistics(predictive)) if len(x)]
    shown = [printable(x).to_string(max_rows=_MOST_SHOWN, max_colwidth=_LONGEST) for x in tables]
    said = [*_notes(summary, predictive), *(warnings or ["No warnings."])]
    return "\n\n".join(shown + [fill(as_text(x), 100) for x in said])


def fragment(summary: pd.DataFrame, predictive: pd.DataFrame, draws: xr.DataTree, warnings: list[str]) -> str:
    import matplotlib.pyplot as plt  # Matplotlib is slow to import.
    from matplotlib.figure import Figure

    from predcp._audit.chart import draw, draw_predictive

    parts = []
    if len(summary):
        parts += [
            html.heading("What the priors claim"),
            html.image(draw(Figure(), summary), "How far each prior moves the predictions"),
            html.table(_priors(summary, predictive), classes="by-name"),
            *(html.paragraph(x, "note") for x in (*_notes(summary, predictive), _NOTE)),
        ]
    if len(predictive):
        plt.close(figure := draw_predictive(draws))  # ArviZ draws through pyplot.
        parts += [
            html.heading("The prior predictive"),
            html.image(figure, "The distribution of the data, beside draws of it from the prior"),
            html.table(_statistics(predictive), classes="by-name"),
        ]
    return html.fragment("PredCP audit", warnings, parts)


def _priors(summary: pd.DataFrame, predictive: pd.DataFrame) -> pd.DataFrame:
    """Return the table of priors as text. If no move is known in the outcome's units, κ takes its place."""

    def column(label: str, form: str = ".2g") -> pd.Series:
        return pd.Series([html.interval(row, label, form) for _, row in summary.iterrows()], summary.index)

    def has(label: str) -> bool:
        return summary.filter(like=f"{label}_median").notna().any(axis=None)

    table = {"prior": summary["prior"]}
    if has("value"):
        table["value"] = column("sd").where(summary["sd_median"].notna(), column("value"))
    else:
        table["sd"] = column("sd")
    outcomes = [f"P({x})" if (x, EXTREME) in predictive.index else x for x in summary["observed"]]
    if not has("move"):
        table["κ"] = column("kappa")
    elif len(names := {*outcomes} - {""}) == 1:
        table[f"moves {names.pop()} by"] = column("move")
    else:
        table |= {"moves": pd.Series(outcomes, summary.index), "by": column("move")}
    table["R² form"] = column("r2", ".2f")
    if len(methods := {*summary["method"]} - {""}) > 1 or "simulated" in methods:
        table["method"] = summary["method"] + [f" ± {x:.1%}" * (x > 0) for x in summary["error"]]
    table |= {"": summary["verdict"]} if any(summary["verdict"]) else {}
    return pd.DataFrame(table, summary.index.rename(None))


def _statistics(predictive: pd.DataFrame) -> pd.DataFrame:
    cells = {
        f"{statistic} of {name}" if statistic != EXTREME else f"P({name}) beyond 0.01, 0.99": (
            f"{float(f'{row["data"]:.3g}'):g}",
            html.interval(row, "prior"),
        )
        for (name, statistic), row in predictive.iterrows()
        if statistic in ("mean", EXTREME) or tuple(predictive.loc[name, "data"][["min", "max"]]) != (0, 1)
    }
    return pd.DataFrame(cells.values(), list(cells), ["data", "prior predictive"])


def _notes(summary: pd.DataFrame, predictive: pd.DataFrame) -> list[str]:
    """Say which method each predictor's scales have, and each distinct note with its rows."""
    pairs = summary.loc[summary["method"] != "", ["observed", "method"]].drop_duplicates()
    said = [f"κ for {name!r} uses {_METHODS.get(x, f'divergence={x!r}')}." for name, x in pairs.to_numpy()]
    for note, rows in summary[summary["note"] != ""].groupby("note", sort=False):
        said.append(f"{rows.index[0]}{f' and {len(rows) - 1} more' * (len(rows) > 1)}: {note}")
    return said + [x for x in predictive["note"].unique() if x]
