"""Show an audit's table as text and as a page."""

from html import escape

import pandas as pd

from predcp._display import html

_NOTE = (
    "Brackets hold 90% intervals. κ is how far a component moves the prediction for a typical row, in nats "
    "per row or trial. Its R² form, 2κ / (1 + 2κ), is the component's variance over that plus the noise's. "
    "The sd is that of the coefficients, even for a prior on a variance or a precision. A total's is that "
    "of the sum of the components, if they have the same units."
)
_METHODS = {
    "information": "the information, which gives its limit for small effects",
    "simulated": "simulated information, at a fit of the model without its hierarchical effects",
}


def cells(summary: pd.DataFrame) -> pd.DataFrame:
    def column(label: str, form: str) -> list[str]:
        return [html.interval(row, label, form) for _, row in summary.iterrows()]

    table = {"prior": summary["prior"], "sd": column("sd", ".2g"), "κ": column("kappa", ".2g")}
    table["R² form"] = column("r2", ".2f")
    if len(methods := {*summary["method"]} - {""}) > 1 or "simulated" in methods:
        table["method"] = summary["method"] + [f" ± {x:.1%}" * (x > 0) for x in summary["error"]]
    table |= {"": summary["verdict"]} if any(summary["verdict"]) else {}
    return pd.DataFrame(table, summary.index.rename(None))


def notes(summary: pd.DataFrame) -> list[str]:
    """Say which method each predictor has, and each distinct note with the rows that it is about."""
    pairs = summary.loc[summary["method"] != "", ["observed", "method"]].drop_duplicates()
    said = [f"κ for {name!r} uses {_METHODS.get(x, f'divergence={x!r}')}." for name, x in pairs.to_numpy()]
    has_warning = summary["kappa_median"].isna()
    for note, rows in summary[(summary["note"] != "") & ~has_warning].groupby("note", sort=False):
        said.append(f"{rows.index[0]}{f' and {len(rows) - 1} more' * (len(rows) > 1)}: {note}")
    return said


def fragment(summary: pd.DataFrame, warnings: list[str]) -> str:
    from matplotlib.figure import Figure

    from predcp._audit.chart import draw

    if summary.empty:
        return html.fragment("PredCP audit", warnings, [])
    parts = [
        "<h2>What the priors claim</h2>",
        html.image(
            draw(Figure(), summary), "The prior's R² form and the size of the effects, for each scale"
        ),
        html.table(cells(summary), classes="by-name"),
        *(f'<p class="note">{escape(text)}</p>' for text in (*notes(summary), _NOTE)),
    ]
    return html.fragment("PredCP audit", warnings, parts)
