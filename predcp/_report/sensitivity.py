"""Tabulate how far each quantity depends on the priors, by power-scaling (Kallioinen et al. 2024)."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from predcp._backend.progress import track
from predcp._report import summary
from predcp._report.blanks import blank_on_failure
from predcp._report.summary import SENSITIVE

COLUMNS = ["median", "5%", "95%", "prior_sensitivity", "likelihood_sensitivity", "diagnosis"]
COLUMNS += ["r_hat", "ess_bulk", "ess_tail"]

CONFLICT, WEAK, SENSITIVE_TO_PRIOR = "possible conflict", "weak likelihood", "sensitive to the prior"
_ADVICE = {
    CONFLICT: "The posterior of {} is sensitive both to the priors and to the data, so the two may be in "
    "conflict. Make sure that you believe the priors, and compare a fit with wider ones.",
    WEAK: "The data say little about {}, and the posterior follows the priors. Make sure that you "
    "believe them.",
    SENSITIVE_TO_PRIOR: "The posterior of {} is sensitive to the priors. Make sure that you believe them.",
}
_BATCH, _MOST_NAMED = 50, 3


def table(
    draws: Mapping[str, np.ndarray],
    log_prior: np.ndarray | None,
    log_likelihood: np.ndarray | None,
    warnings: list[str],
) -> pd.DataFrame:
    """All the arrays are by chain and draw."""
    found = pd.DataFrame(np.nan, pd.Index(list(draws), object, name="quantity"), COLUMNS)
    batches = [found.index[i : i + _BATCH] for i in range(0, len(found), _BATCH)]
    for labels in track(batches, "Scaling the priors"):
        values = np.stack([draws[x] for x in labels], axis=-1)
        found.loc[labels, COLUMNS[:3]] = np.quantile(values, [0.5, 0.05, 0.95], axis=(0, 1)).T
        found.loc[labels, COLUMNS[-3:]] = [[*summary.convergence(draws[x]).values()] for x in labels]
        for kind, log_density in [("prior", log_prior), ("likelihood", log_likelihood)]:
            with blank_on_failure(f"The sensitivity to the {kind} could not be computed", warnings):
                found.loc[labels, f"{kind}_sensitivity"] = summary.sensitivity(values, log_density)
    prior, likelihood = found["prior_sensitivity"] > SENSITIVE, found["likelihood_sensitivity"]
    kinds = [prior & (likelihood >= SENSITIVE), prior & (likelihood < SENSITIVE), prior]
    return found.assign(diagnosis=np.select(kinds, list(_ADVICE), "").astype(object))


def warnings_of(rows: pd.DataFrame, checked: Collection[str], chains: int) -> Iterator[str]:
    """Yield at most one of each kind. The rows that are `checked` have had warnings of their own."""
    rows = rows.drop(index=list(checked)).sort_values("prior_sensitivity", ascending=False)
    for diagnosis, text in _ADVICE.items():
        if labels := [*map(repr, rows.index[rows["diagnosis"] == diagnosis])]:
            more = f" and {len(labels) - _MOST_NAMED} more" * (len(labels) > _MOST_NAMED)
            yield text.format(", ".join(labels[:_MOST_NAMED]) + more)
    if len(rows := rows[rows["5%"] < rows["95%"]]):  # What hardly varies has no R-hat.
        ess = rows[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
        if (row := rows.loc[rows["r_hat"].fillna(0).idxmax()]).notna()["r_hat"]:
            yield from summary.disagreement(repr(row.name), row)
        yield from summary.few_draws(repr((row := rows.loc[ess.fillna(0).idxmin()]).name), row, chains)
