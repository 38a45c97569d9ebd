"""The study's tables, beside the published figures."""

import pandas as pd

from case_studies.store import markdown, mean_and_error

DROPOUT = {
    "boston": 2.90,
    "concrete": 4.82,
    "energy": 0.54,
    "kin8nm": 0.08,
    "power": 4.01,
    "wine": 0.62,
    "yacht": 0.67,
}
"""The RMSE of Yarin Gal's MC dropout on the same splits."""

SLIDES = pd.DataFrame(
    {
        "fixed": [2.29, 3.51, 0.83, 0.06, 3.32, 0.58, 0.66],
        "shrinkage": [2.37, 3.76, 0.85, 0.06, 3.24, 0.54, 0.60],
        "PredCP": [2.26, 3.70, 0.82, 0.06, 3.27, 0.56, 0.57],
    },
    index=list(DROPOUT),
)
"""Called RMSE in Nalisnick's slides, and probably the mean absolute error."""

_USED = 0.02
"""A layer whose κ is below this many nats per row counts as switched off."""


def scores(fits: pd.DataFrame) -> str:
    rows = []
    for data, group in fits.groupby("data", sort=False):
        digits = 4 if data == "kin8nm" else 3 if data == "wine" else 2
        rmse = group.pivot(index="split", columns="prior", values="rmse")
        for prior, cell in group.groupby("prior", sort=False):
            paired = prior != "PredCP" and "PredCP" in rmse
            rows.append(
                {
                    "data": data,
                    "prior": prior,
                    "splits": len(cell),
                    "RMSE": mean_and_error(cell.rmse, digits),
                    "minus PredCP's": mean_and_error((rmse[prior] - rmse.PredCP).dropna(), digits)
                    if paired
                    else "",
                    "MC dropout": f"{DROPOUT[data]:.2f}" if data in DROPOUT else "",
                    "MAE": mean_and_error(cell.mae, digits),
                    "slides": f"{SLIDES[prior][data]:.2f}" if data in DROPOUT else "",
                    "log-likelihood": mean_and_error(cell.log_likelihood),
                }
            )
    return markdown(pd.DataFrame(rows))


def by_depth(fits: pd.DataFrame) -> str:
    rows = []
    for (data, prior), group in fits.groupby(["data", "prior"], sort=False):
        rmse = group.pivot(index="split", columns="depth", values="rmse").dropna()
        deepest = rmse.columns.max()
        used = group[group.depth == deepest].kappa.map(lambda kappas: sum(k > _USED for k in kappas))
        rows.append(
            {"data": data, "prior": prior, "splits": len(rmse)}
            | {f"depth {depth}": mean_and_error(rmse[depth]) for depth in rmse}
            | {f"{deepest} minus the best": mean_and_error(rmse[deepest] - rmse[rmse.mean().idxmin()])}
            | {f"layers used of {deepest}": mean_and_error(used, 1)}
        )
    return markdown(pd.DataFrame(rows))
