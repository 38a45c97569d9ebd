"""Summarise the fits of the test sets. Every score here is in millinats a row."""

import numpy as np
import pandas as pd

from case_studies import store
from case_studies.comparison.protocol import OURS, PRIORS
from case_studies.comparison.sets import SETS


def by_prior(jobs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each prior of each job."""
    return pd.DataFrame([job | fit for job in jobs.to_dict("records") for fit in job.pop("fits")])


def scores(fits: pd.DataFrame) -> pd.DataFrame:
    """Return sets by priors: the mean over splits."""
    return 1000 * fits.pivot_table("score", "set", "prior", sort=False)[list(PRIORS)]


def gains(fits: pd.DataFrame) -> pd.DataFrame:
    """Return sets by priors: what `"all"` gains over each."""
    return (table := scores(fits)).rsub(table[OURS], axis=0)


def ranks(fits: pd.DataFrame) -> pd.DataFrame:
    return scores(fits).rank(axis=1, ascending=False)


def summary(fits: pd.DataFrame) -> str:
    gain = gains(fits)
    loss = gain.sub(gain.min(axis=1), axis=0)
    counts = fits.groupby("prior")[["refitted", "stuck", "floored"]].sum()
    table = {
        "mean rank": ranks(fits).agg(store.mean_and_error, digits=1),
        "worst loss": loss.agg(lambda x: f"{x.max():.0f} ({x.idxmax().split(':')[-1]})"),
        "our median gain": gain.median().map(_signed),
        "our mean gain": gain.agg(store.mean_and_error, digits=1),
        "our least gain": gain.min().map(_signed),
        "sets that we win": (gain > 0).sum(),
        "divergences in 1,000": (1000 * fits.groupby("prior").divergent.mean()).round(1),
        **counts,
    }
    return store.markdown(pd.DataFrame(table).loc[list(PRIORS)].reset_index(names="prior"))


def by_groups(fits: pd.DataFrame) -> str:
    """Give the mean rank, and our median gain, on the sets with groups and on those without."""
    kind = {name: "with groups" if entry.groupings else "without" for name, entry in SETS.items()}
    rank, gain = ranks(fits).groupby(kind).mean().T, gains(fits).groupby(kind).median().T
    return store.markdown((rank.map("{:.1f}, ".format) + gain.map(_signed)).reset_index())


def by_set(fits: pd.DataFrame) -> str:
    """Give our gain over each prior, with its standard error over the splits."""
    table = 1000 * fits.pivot_table("score", ["set", "split"], "prior", sort=False)
    gain = table.drop(columns=OURS).rsub(table[OURS], axis=0)
    return store.markdown(gain.groupby("set", sort=False).agg(store.mean_and_error, digits=1).reset_index())


def monte_carlo_error(fits: pd.DataFrame) -> str:
    """Analyse each of the two chains alone. Half their difference estimates the error of both together."""
    first, second = (fits.assign(score=fits.by_chain.str[chain]) for chain in range(2))
    errors = (gains(first) - gains(second)).drop(columns=OURS) / 2
    of_means = np.sqrt((errors**2).sum()) / len(errors)
    of_ranks = (ranks(first).mean() - ranks(second).mean()).abs() / 2
    return (
        f"The Monte Carlo error of one set's gain is typically {1.4826 * errors.abs().stack().median():.1f}, "
        f"and of a mean rank at most {of_ranks.max():.2f}. Of the mean gains: {of_means.round(2).to_dict()}."
    )


def _signed(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−")
