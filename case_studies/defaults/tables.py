"""Scores against half-normal priors on the same splits, in millinats a row."""

import pandas as pd

from case_studies import store
from case_studies.defaults import plan


def paired(fits: pd.DataFrame) -> pd.DataFrame:
    """One row for each prior and split, with its `gain`. A screening fit gives one for each candidate."""
    if "scores" in fits:
        screens = fits[fits.prior == plan.SCREEN].explode(["candidates", "scores", "effective"])
        screens = screens.assign(prior=screens.candidates, score=screens.scores.astype(float))
        fits = pd.concat([fits[fits.prior != plan.SCREEN], screens])
    fits = fits.assign(
        set=fits["set"].where(fits.rows == plan.ROWS, fits["set"] + " " + fits.rows.astype(str))
    )
    baseline = fits.loc[fits.prior == plan.BASELINE, ["link", "set", "split", "score"]]
    fits = fits.merge(baseline, on=["link", "set", "split"], suffixes=("", "_baseline"))
    return fits.assign(gain=1000 * (fits.score - fits.score_baseline))


def summarise(gains: pd.DataFrame) -> pd.DataFrame:
    """By prior, for one link. Sets count equally, and errors are over the splits of these sets."""
    rows = {}
    for prior, fits in gains.groupby("prior", sort=False):
        by_set = fits.groupby("set").gain.agg(["mean", "sem"])
        worst = by_set["mean"].idxmin()
        rows[prior] = {
            "mean": by_set["mean"].mean(),
            "mean_error": (by_set["sem"] ** 2).sum(skipna=False) ** 0.5 / len(by_set),
            "worst": by_set["mean"][worst],
            "worst_error": by_set["sem"][worst],
            "worst_set": worst,
            "divergent": 1000 * fits.divergent.sum() / fits.draws.sum(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def tables(fits: pd.DataFrame) -> str:
    parts = []
    for link, gains in paired(fits).groupby("link", sort=False):
        summary = summarise(gains)
        table = pd.DataFrame(
            {
                "prior": summary.index,
                "mean": list(map(_signed, summary["mean"], summary.mean_error)),
                "worst": list(map(_signed, summary.worst, summary.worst_error)),
                "on": summary.worst_set,
            }
        )
        table.loc[plan.BASELINE, ["mean", "worst", "on"]] = ""
        parts.append(f"## {link} link")
        if "effective" in gains:
            least = gains.astype({"effective": float}).groupby(["prior", "set"]).effective.median()
            table["effective draws, in the set with fewest"] = least.groupby("prior").min().round()
            parts.append(store.markdown(table.loc[summary.sort_values("worst", ascending=False).index]))
        else:
            table["divergences in 1,000 draws"] = summary.divergent.round(1)
            parts += [store.markdown(table), store.markdown(_by_set(gains))]
            if len(summary) > len(plan.RIVALS):
                parts.append(f"The rule chooses {plan.choose(summary)}.")
    return "\n\n".join(parts)


def _by_set(gains: pd.DataFrame) -> pd.DataFrame:
    """Each cell is a score, and its divergent draws in brackets."""
    cells = gains.groupby(["set", "prior"], sort=False)[["gain", "divergent"]].apply(
        lambda fits: f"{_signed(fits.gain.mean(), fits.gain.sem())} ({fits.divergent.sum()})"
    )
    return cells.unstack().reindex(index=gains["set"].unique(), columns=gains.prior.unique()).reset_index()


def _signed(value: float, error: float) -> str:
    return f"{value:+.1f} ± {error:.1f}".replace("-", "−").removesuffix(" ± nan")
