"""The width that each rival gives each sd, from the training rows in the units in which they came."""

import bambi as bmb
import numpy as np
import pandas as pd
from scipy import stats

from case_studies.multilevel_sets import MultilevelSet

_IN_BAMBI = {"normal": "gaussian", "negative_binomial": "negativebinomial", "ordinal": "cumulative"}
_LOG_LINKS = ("poisson", "negative_binomial", "gamma")


def widths(prior: str, data: MultilevelSet, rows: np.ndarray) -> np.ndarray:
    """Of a half-normal, a half-t, or the point that an exponential exceeds with probability 0.01."""
    if prior == "Bambi":
        model = bambi_model(data, rows)
        terms = model.parameters[model.family.likelihood.parent].group_specific_terms.values()
        return np.array([float(term.prior.args["sigma"].args["sigma"]) for term in terms])
    y = data.y[rows]
    width = _brms(data.family, y) if prior == "brms" else y.std() if data.family == "normal" else 1.0
    return np.full(len(data.terms), width)


def bambi_model(data: MultilevelSet, rows: np.ndarray) -> bmb.Model:
    """Columns of zeros and ones are factors, whose coefficients Bambi treats differently."""
    table, terms = {"y": data.y}, []
    for j, column in enumerate(data.X.T):
        table[f"x{j}"] = column.astype(str) if np.isin(column, [0, 1]).all() else column
        terms.append(f"x{j}")
    for k, term in enumerate(data.terms):
        table |= {f"g{k}": term.group, f"m{k}": term.multiplier}
        terms.append(f"(1 | g{k})" if term.multiplier is None else f"(0 + m{k} | g{k})")
    if data.family == "ordinal":
        table["y"] = pd.Categorical(data.y, ordered=True)
    return bmb.Model(
        f"{'y' if data.trials is None else 'p(y, trials)'} ~ {' + '.join(terms)}",
        pd.DataFrame(table | {"trials": data.trials}).iloc[rows],
        family=_IN_BAMBI.get(data.family, data.family),
        link="log" if data.family in _LOG_LINKS else None,
    )


def _brms(family: str, y: np.ndarray) -> float:
    """As in brms 2.23: 2.5, or the MAD of y on an identity or log link if that is larger."""
    if family not in ("normal", *_LOG_LINKS):
        return 2.5
    linked = y if family == "normal" else np.log(np.where(y == 0, 0.1, y))
    return max(2.5, round(stats.median_abs_deviation(linked, scale="normal"), 1))
