"""Find the spread that a budget's default prior measures effects against, on the predictor's scale.

It is the spread of y under a model with only an intercept and the known offset, so no prior affects it.
Counts, rare events and yes-or-no outcomes can show any spread at all, so each link without units has a limit.
"""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from scipy import special, stats

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import at_centre
from predcp._families import Family
from predcp._families.beta import Beta
from predcp._families.censored import Censored
from predcp._families.power_link import PowerLink
from predcp._likelihood.links import CLOGLOG, LOG, LOGIT, PROBIT, Link
from predcp._likelihood.wrapper import Wrapper
from predcp._likelihood.zeros import WithZeros
from predcp._reference.component import Component

_LOGISTIC_SD = np.pi / 3**0.5

LIMITS = {LOG: 1.0, LOGIT: 1.0, PROBIT: 1 / _LOGISTIC_SD, CLOGLOG: 0.5**0.5}
"""The last three are in proportion to the sds of the links' latent noise."""

_OVER_NOISE = 2**0.5
"""Without y, its spread is taken to be what it would be if the effects were as large as the noise."""
_CONFIDENCE = 0.9
_MANY_CENSORED = 0.1
"""With a larger share of censored times, y shows too little of their spread, and the limit serves."""


def spread_of(rows: Component, y: np.ndarray | None = None, known: Array = 0.0) -> Array:
    """Return the spread for one predictor's rows. It is random only if it has to be taken from a random σ.

    That is so where there is no y, or y does not vary, and the predictor has units.
    """
    if isinstance(family := rows.family, PowerLink) and y is not None:
        # It is the log link's spread, where η matches y. An effect as large as η leaves no distribution.
        in_logs = spread_of(replace(rows, family=family.base), y)
        eta = family.link.intercept(y, np.zeros(1), _at_start(rows.weights))
        return min(abs(family.power) * in_logs, 1.0) * eta
    layers = [rows.family]
    while isinstance(base := layers[-1], Wrapper):
        layers.append(base.base)
    link, limit = rows.family.link, LIMITS.get(rows.family.link, np.inf)
    if link is PROBIT:
        limit = limit * _at_median_row(base.parameters.get("sigma", 1.0))
    is_categorical = link in (LOGIT, PROBIT, CLOGLOG) and not isinstance(base, Beta)
    if is_categorical or rows.family.predicts:
        return limit
    if y is not None and not (link is LOG and _censored_share(layers, y) > _MANY_CENSORED):
        weights = np.broadcast_to(_at_start(rows.weights), y.shape)
        if any(isinstance(x, WithZeros) and not x.of_counts for x in layers):
            weights = weights * (y != 0)
        if shown := spread_of_y(link, y, known, weights, None if base._symbols() else base):
            return shown
    return limit if link in LIMITS else _OVER_NOISE * _noise(base, rows.offset)


@np.errstate(all="ignore")
def spread_of_y(
    link: Link, y: np.ndarray, known: Array = 0.0, weights: Array = 1.0, family: Family | None = None
) -> float:
    """Return the spread that y shows about an intercept, up to the link's limit, or 0 if it shows none.

    A few rows may agree by chance. So if a family with known parameters has more noise than they show, that
    noise is returned, as far as a confidence limit for their sd allows.
    """
    y, known, weights = np.broadcast_arrays(y, known, weights)
    used = np.isfinite(y) & np.isfinite(known) & (weights > 0)
    if link is LOG and used.any():  # Censoring can put nearly all the rows at one limit.
        used[np.flatnonzero(used & (y == y[used].max()))[1:]] = False
    if used.sum() < 2:
        return 0.0
    family = family and family.mapped(lambda x: x[used] if np.ndim(x) else x)
    y, known, weights, ones = y[used], known[used], weights[used], np.ones(used.sum())
    weights = np.minimum(weights, weights.sum() - weights.max())  # No row outweighs all the rest.
    if link is LOG:
        mean, sd = _mean_and_sd(y * np.exp(known.min() - known), weights)
        sd = np.nan_to_num(sd / mean)
    elif link is LOGIT:
        sd = _mean_and_sd(np.clip(special.logit(y), -40, 40) - known, weights)[1]
    else:  # What looks known may be a part of a coefficient, and then y can be the less spread.
        sds = [_mean_and_sd(x, weights)[1] for x in (y - known, y)]
        sd = min(sds[0], sds[1] or np.inf)
    if family and sd:
        upper = sd * np.sqrt(len(y) / stats.chi2.ppf(1 - _CONFIDENCE, len(y) - 1))
        sd = np.clip(np.nan_to_num(_noise(family, known + link.intercept(y, known, ones))), sd, upper)
    return float(min(sd, LIMITS.get(link, np.inf)))


def _censored_share(layers: list[Family], y: np.ndarray) -> float:
    censored = (x for x in layers if isinstance(x, Censored))
    return max(
        (np.mean((y <= _at_start(x.lower)) | (y >= _at_start(x.upper))) for x in censored), default=0.0
    )


def _mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return them with wild values drawn in: those further beyond the others' range than that range is wide.

    The others are all but the √m/2 lowest and highest of the m distinct values. An sd of rounding error is 0.
    """
    if len(distinct := np.unique(values)) >= 5:
        low, high = distinct[[k := round(len(distinct) ** 0.5 / 2), -1 - k]]
        values = np.clip(values, 2 * low - high, 2 * high - low)
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return mean, sd * (sd > 1e-14 * abs(mean))


def _noise(family: Family, eta: Array) -> Array:
    """Return 1/√information in the median row, which for a normal family is its σ."""
    return _at_median_row(xp.exp(-family.log_information(eta) / 2))


def _at_median_row(x: Array) -> Array:
    """Return the median of positive values. Of random ones, it is that row which is the median at the start.

    Where several rows tie there, it is their geometric mean.
    """
    if not np.ndim(x):
        return x
    start = _at_start(x)
    tied = np.flatnonzero(start == np.quantile(start, 0.5, method="lower"))
    return xp.exp(xp.log(x[tied]).mean())


def _at_start(x: Array) -> np.ndarray:
    return evaluate(at_centre(pt.as_tensor(x)))
