"""The tables of the comparison. Scores are in millinats a row, and every ± is one standard error."""

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from case_studies import store
from case_studies.comparison.protocol import MANY, OURS, RIVALS, UNITS

PRIORS = [OURS, *RIVALS]
_BANDS = {"below 0.15": 0.15, "0.15 to 0.5": 0.5, "above 0.5": np.inf}


def scores(fits: pd.DataFrame) -> pd.DataFrame:
    """A column for each prior, on the splits that all have finished."""
    table = fits.pivot(index=["components", "set", "family", "split"], columns="prior", values="score")
    return 1000 * table.reindex(columns=PRIORS).dropna()


def gains(fits: pd.DataFrame) -> DataFrameGroupBy:
    """Our score less each rival's on each split, grouped by set."""
    table = scores(fits)
    return table[RIVALS].rsub(table[OURS], axis=0).groupby(["components", "set", "family"])


def summary(fits: pd.DataFrame) -> str:
    """Sets count equally, and errors are over sets. A loss is to the best prior of a set."""
    means, gain = scores(fits).groupby("set").mean(), gains(fits).mean()
    ranks, losses = means.rank(axis=1, ascending=False), means.rsub(means.max(axis=1), axis=0)
    many = gain.index.get_level_values("components") >= MANY
    rows = []
    for prior in PRIORS:
        own = fits[fits.prior == prior]
        row = {"prior": prior, "mean rank": store.mean_and_error(ranks[prior])}
        row["worst loss"] = f"{losses[prior].max():.1f} ({losses[prior].idxmax()})"
        for label, chosen in {"all": many | True, f"{MANY}+ components": many}.items():
            shown = prior != OURS and chosen.any()
            row[f"our gain: {label}, {chosen.sum()} sets"] = _signed(gain[prior][chosen]) if shown else ""
        row["divergences in 1,000 draws"] = _divergences(own)
        rows.append(row | {"fits with any": f"{(own.divergent > 0).mean():.0%}"})
    return store.markdown(pd.DataFrame(rows))


def by_set(fits: pd.DataFrame) -> str:
    table = gains(fits).agg(_signed).add_prefix("over ").reset_index()
    return store.markdown(
        table[["set", "family", "components", *table.columns[3:]]].replace("_", " ", regex=True)
    )


def units(fits: pd.DataFrame) -> str:
    """What changes, on the same split, when each predictor with varying slopes is multiplied."""
    slope = [np.log(np.compress(x.slopes, x.quantiles[1])).mean() for x in fits.itertuples()]
    pairs = fits.assign(slope=slope).pivot(index=["prior", "set", "split"], columns="units").dropna(how="all")
    rows = []
    for prior in PRIORS:
        own = pairs.loc[prior]
        change = (1000 * (own.score[UNITS] - own.score[1])).astype(float).dropna().groupby("set")
        ratio = np.exp((own.slope[UNITS] - own.slope[1]).astype(float).groupby("set").mean()) * UNITS
        worst = change.mean().abs().idxmax()
        rows.append(
            {
                "prior": prior,
                "change in score: mean": _signed(change.mean()),
                "largest": f"{_signed(change.get_group(worst))} ({worst})",
                "median sd of the slopes, after over before": f"{ratio.min():.2f} to {ratio.max():.2f}",
            }
        )
    return store.markdown(pd.DataFrame(rows))


def coverage(fits: pd.DataFrame) -> str:
    """The share of true sds inside their central 90% intervals. Errors are over data sets."""
    ends = {name: [x[i] for x in fits.quantiles] for name, i in [("low", 0), ("high", 2)]}
    sds = fits[["prior", "truth"]].assign(**ends).explode(["truth", *ends])
    sds = sds.astype(dict.fromkeys(["truth", *ends], float))
    sds["covered"] = 100 * sds.truth.between(sds.low, sds.high)
    sds["band"] = pd.cut(sds.truth, [0, *_BANDS.values()], labels=list(_BANDS))
    rows = []
    for prior in PRIORS:
        own = sds[sds.prior == prior]
        row = {"prior": prior, "covered (%)": store.mean_and_error(own.covered.groupby(level=0).mean(), 1)}
        row |= {f"true sd {band}": f"{own.covered[own.band == band].mean():.0f}" for band in _BANDS}
        rows.append(row | {"median width": f"{(own.high - own.low).median():.2f}"})
    return store.markdown(pd.DataFrame(rows))


def _divergences(fits: pd.DataFrame) -> str:
    return f"{1000 * fits.divergent.sum() / fits.draws.sum():.1f}"


def _signed(values: pd.Series) -> str:
    return f"{values.mean():+.1f} ± {values.sem():.1f}".replace("-", "−").removesuffix(" ± nan")
