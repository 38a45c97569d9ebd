"""The study's tables. Each ± is a standard error over seeds, and differences are paired by seed."""

import numpy as np
import pandas as pd

from case_studies import store
from case_studies.few_shot.network import MODULES
from case_studies.store import Record


def ablation(fits: pd.DataFrame, names: list[str]) -> str:
    """The fits share their number of shots, and each has a name."""
    rows = []
    for name, fit in zip(names, fits.itertuples(), strict=True):
        row = {"arm": name, "accuracy (%)": store.mean_and_error(fit.accuracy, 1)}
        row["minus the first"] = _difference(fit.accuracy, fits.accuracy.iloc[0]) if rows else ""
        rows.append(row | _sds(fit.settings, fit.sd))
    return store.markdown(pd.DataFrame(rows))


def curves(fit: pd.Series) -> str:
    """What PredCP was at the end of training, and how often its curves were cut, over all seeds."""
    rows = [
        {"": "prior median of the sd"} | _sds(fit.settings, fit.prior_median),
        {"": "curves cut"} | {module: sum(fit.cuts[module]) for module in MODULES},
    ]
    return store.markdown(pd.DataFrame(rows))


def tuning(fits: pd.DataFrame) -> str:
    rows: dict[tuple, Record] = {}
    for fit in fits.itertuples():
        row = rows.setdefault((fit.shots, fit.settings["method"]), _label(fit.shots, fit.settings))
        row[_rates(fit.settings)] = f"{np.mean(fit.accuracy):.1f}"
    return store.markdown(pd.DataFrame(rows.values()))


def comparison(fits: pd.DataFrame) -> str:
    ours = {fit.shots: fit.accuracy for fit in fits.itertuples() if fit.settings["method"] == "PredCP"}
    rows = []
    for fit in fits.itertuples():
        row = _label(fit.shots, fit.settings) | {"rates": _rates(fit.settings)}
        row["accuracy (%)"] = store.mean_and_error(fit.accuracy, 1)
        row["by seed"] = ", ".join(f"{x:.1f}" for x in fit.accuracy)
        rival = fit.settings["method"] != "PredCP" and fit.shots in ours
        row["minus PredCP's"] = _difference(fit.accuracy, ours[fit.shots]) if rival else ""
        rows.append(row | _sds(fit.settings, fit.sd))
    return store.markdown(pd.DataFrame(rows))


def _label(shots: int, settings: Record) -> Record:
    return {"shots": shots, "method": settings["method"]}


def _rates(settings: Record) -> str:
    return f"{settings['inner_rate']:g}, {settings['outer_rate']:g}"


def _difference(ones: list[float], others: list[float]) -> str:
    return store.mean_and_error(np.subtract(ones, others), 1)


def _sds(settings: Record, sds: Record) -> Record:
    """The median over seeds."""
    return {
        module: f"{float(f'{np.median(sds[module]):.2g}'):g}"
        for module in MODULES
        if settings["method"] != "MAML"
    }
