"""The study's tables. Each ± is a standard error over seeds, and differences are paired by seed."""

from typing import Any

import numpy as np
import pandas as pd

from case_studies import store
from case_studies.few_shot.network import MODULES
from case_studies.few_shot.settings import Settings
from case_studies.store import Record


def ablation(fits: pd.DataFrame, names: dict[Settings, str]) -> str:
    """The fits share their number of shots. The first arm's priors follow in a table of their own."""
    arms, rows = _by_seed(fits), []
    for runs in arms:
        row = {"arm": names[runs.settings.iloc[0]], "accuracy (%)": store.mean_and_error(runs.accuracy, 1)}
        row["minus the first"] = _difference(runs, arms[0]) if rows else ""
        rows.append(row | _medians(runs.sd))
    table, first = store.markdown(pd.DataFrame(rows)), arms[0]
    if first.settings.iloc[0].method != "PredCP":
        return table
    priors = [
        {rows[0]["arm"]: "last prior median of the sd"} | _medians(first.prior_median),
        {rows[0]["arm"]: "curves cut, over all seeds"} | dict(pd.DataFrame(list(first.cuts)).sum()),
    ]
    return f"{table}\n\n{store.markdown(pd.DataFrame(priors))}"


def tuning(fits: pd.DataFrame) -> str:
    rows: dict[tuple, Record] = {}
    for fit in fits.itertuples():
        row = rows.setdefault((fit.shots, fit.settings.method), _label(fit))
        row[_rates(fit.settings)] = f"{fit.accuracy:.1f}"
    return store.markdown(pd.DataFrame(rows.values()))


def comparison(fits: pd.DataFrame) -> str:
    methods, rows = _by_seed(fits), []
    ours = {runs.shots.iloc[0]: runs for runs in methods if runs.settings.iloc[0].method == "PredCP"}
    for runs in methods:
        fit = runs.iloc[0]
        row = _label(fit) | {"accuracy (%)": store.mean_and_error(runs.accuracy, 1)}
        row["by seed"] = ", ".join(f"{x:.1f}" for x in runs.accuracy)
        rival = fit.settings.method != "PredCP" and fit.shots in ours
        row["minus PredCP's"] = _difference(runs, ours[fit.shots]) if rival else ""
        rows.append(row | ({} if fit.settings.method == "MAML" else _medians(runs.sd)))
    return store.markdown(pd.DataFrame(rows))


def _by_seed(fits: pd.DataFrame) -> list[pd.DataFrame]:
    return [runs.set_index("seed") for _, runs in fits.groupby(["shots", "settings"], sort=False)]


def _label(fit: Any) -> Record:
    return {"shots": fit.shots, "method": fit.settings.method}


def _rates(settings: Settings) -> str:
    return f"{settings.inner_rate:g}, {settings.outer_rate:g}"


def _difference(ones: pd.DataFrame, others: pd.DataFrame) -> str:
    return store.mean_and_error((ones.accuracy - others.accuracy).dropna(), 1)


def _medians(runs: pd.Series) -> Record:
    """Of each module's sd, over seeds."""
    return {module: f"{float(f'{np.median([x[module] for x in runs]):.2g}'):g}" for module in MODULES}
