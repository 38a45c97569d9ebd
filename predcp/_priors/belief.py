"""Turn a belief about how far a term moves a prediction into a log-normal prior on its sds."""

import numpy as np
from scipy import optimize, special, stats

from predcp._backend.ops import Refusal
from predcp._reference.movement import Movement

LEVELS = np.array([0.05, 0.95])
"""The ends of a belief are these quantiles of the movement."""
_DRAWS, _MOST_VALUES = 2**14, 2**21


def lognormal_through(move: Movement, low: float, high: float, parts: int = 1) -> tuple[float, float]:
    """Return the mean and the sd of the log sd of each of a term's independent parts, whose variances add.

    The whole term then moves the prediction by less than `low`, or by more than `high`, 5% of the time each.
    """
    if not high < (most := move(1e4)) * 0.999 and np.isclose(most, move(2e4), rtol=1e-3):
        raise Refusal(f"no effect can move a typical row by {high:g}: the limit is {most:.3g}")
    ends = np.array([optimize.brentq(lambda x, m=m: move(np.exp(x)) - m, -300, 300) for m in (low, high)])
    if parts == 1:
        return ends.mean(), np.ptp(ends) / np.ptp(special.ndtri(LEVELS))
    count = min(_DRAWS, max(2**11, 2 ** int(np.log2(_MOST_VALUES / parts))))
    z = stats.qmc.MultivariateNormalQMC(np.zeros(parts), seed=0).random(count)

    def total(sd: float) -> np.ndarray:
        return np.quantile(special.logsumexp(2 * sd * z, axis=1) / 2, LEVELS)

    sd = optimize.brentq(lambda x: np.ptp(total(x)) - np.ptp(ends), 0, 2 + 4 * np.ptp(ends), rtol=1e-4)
    return np.mean(ends - total(sd)), sd
