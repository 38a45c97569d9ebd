"""The study's tables, from whichever fits have finished."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from case_studies.logistic.models import PRIORS
from case_studies.store import markdown, mean_and_error

_RIVAL = "regularised"
_CONVERGED = 1.05
"""The largest R-hat, over the global scale and the training rows' predictors, of a converged fit."""

# Table 1 of the slides. Their ECP is zero at every scale in this model, so "joint" stands beside it.
_PUBLISHED = {
    ("MCMC", "allaml"): ("−0.19 ± 0.02", "−0.17 ± 0.02", "−0.17 ± 0.02"),
    ("MCMC", "colon"): ("−0.54 ± 0.05", "−0.52 ± 0.05", "−0.54 ± 0.04"),
    ("MCMC", "breast"): ("−0.55 ± 0.02", "−0.55 ± 0.01", "−0.55 ± 0.02"),
    ("VI", "allaml"): ("−0.43 ± 0.01", "−0.32 ± 0.01", "−0.32 ± 0.01"),
    ("VI", "colon"): ("−0.61 ± 0.02", "−0.63 ± 0.03", "−0.66 ± 0.02"),
    ("VI", "breast"): ("−0.60 ± 0.01", "−0.58 ± 0.01", "−0.58 ± 0.01"),
}
_PUBLISHED_COLUMN = {"half-Cauchy": 0, "joint": 1, "PredCP": 2, "PredCP, no slab": 2}


def tables(fits: pd.DataFrame) -> str:
    parts = {
        f"Test log-likelihood per row, by {method}": _log_likelihoods(group)
        for method, group in fits.groupby("method")
    }
    if len(jumped := fits[fits["method"] == "jumps"]):
        sizes = jumped.groupby(["data", "prior"])[["ess_sd", "ess_predictor", "ess_weights"]]
        parts["Median effective sample sizes, by jumps"] = sizes.median().astype(int).reset_index()
    if len(sampled := fits[fits["method"] == "MCMC"]):
        sampled = sampled.assign(ess=sampled[["ess_sd", "ess_predictor"]].min(axis=1))
        sampled = sampled.assign(speed=sampled["ess"] / sampled["seconds"])
        parts |= {"Sampling": _sampling(sampled), "Effective samples per second": _speeds(sampled)}
    return "\n\n".join(f"{title}\n\n{markdown(table)}" for title, table in parts.items() if len(table))


def _cells(fits: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for name, group in fits.groupby("data"):
        for prior in PRIORS:
            if len(cell := group[group["prior"] == prior]):
                yield str(name), prior, cell.set_index("split")


def _paired(fits: pd.DataFrame, name: str, prior: str, rival: str, column: str) -> pd.DataFrame:
    """The two priors' values, on the splits that both have."""
    wide = fits[fits["data"] == name].pivot(index="split", columns="prior", values=column)
    return wide.reindex(columns=[prior, rival]).dropna()


def _log_likelihoods(fits: pd.DataFrame) -> pd.DataFrame:
    rows, method = [], fits["method"].iloc[0]
    for name, prior, cell in _cells(fits):
        pairs = _paired(fits, name, prior, _RIVAL, "log_likelihood").to_numpy()
        difference = mean_and_error(pairs @ [1, -1], 3) if prior != _RIVAL and len(pairs) else ""
        published = (
            _PUBLISHED.get((method.replace("jumps", "MCMC"), name)) if prior in _PUBLISHED_COLUMN else None
        )
        rows.append(
            {
                "data": name,
                "prior": prior,
                "splits": f"{len(cell)}" + (_caveat(cell) if method != "VI" else ""),
                "log-likelihood": mean_and_error(cell["log_likelihood"], 3),
                f"less the {_RIVAL}": difference
                + (f" ({len(pairs)} splits)" if difference and len(pairs) < len(cell) else ""),
                "slides": published[_PUBLISHED_COLUMN[prior]] if published else "",
            }
        )
    return pd.DataFrame(rows)


def _caveat(cell: pd.DataFrame) -> str:
    if cell["chains"].max() == 1:
        return " (one chain, convergence unknown)"
    unconverged = int((~(cell["r_hat"] <= _CONVERGED)).sum())
    return f" ({unconverged} not converged)" if unconverged else ""


def _sampling(fits: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "data": name,
            "prior": prior,
            "divergences": f"{cell['divergences'].sum():.0f} in {cell['chains'] @ cell['draws']:,.0f}",
            "at depth limit": f"{cell['at_depth_limit'].mean():.0%}",
            "R-hat": f"{cell['r_hat'].median():.2f}" if cell["chains"].min() > 1 else "",
            "ESS": f"{cell['ess'].median():.0f}",
            "steps a draw": f"{cell.eval('gradients / chains / (tune + draws)').median():.0f}",
            "µs a step": f"{(1e6 * cell['seconds'] / cell['gradients']).median():.0f}",
            "ESS a second": f"{cell['speed'].median():.3g}",
        }
        for name, prior, cell in _cells(fits)
    )


def _speeds(fits: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, prior, _ in _cells(fits):
        for rival in ("half-Cauchy", _RIVAL):
            pairs = _paired(fits, name, prior, rival, "speed").to_numpy()
            if prior not in ("half-Cauchy", _RIVAL) and len(pairs):
                logs = pd.Series(np.log(pairs) @ [1, -1])
                low, ratio, high = np.exp(logs.mean() + np.array([-1, 0, 1]) * np.nan_to_num(logs.sem()))
                shown = f"{ratio:.3g}" + (f" ({low:.3g} to {high:.3g})" if len(pairs) > 1 else "")
                rows.append(
                    {"data": name, "prior": prior, "over": rival, "splits": len(pairs), "ratio": shown}
                )
    return pd.DataFrame(rows)
