"""The log predictive density of held-out rows."""

import numpy as np
from scipy import special, stats

from case_studies.comparison.splits import Split

NEW_GROUPS = 8
"""How many times a new group's effect is drawn for each posterior draw."""


def log_densities(data: Split, draws: dict[str, np.ndarray], seed: int) -> np.ndarray:
    """Draws by held-out rows, with the effects of new groups drawn from their prior and averaged out."""
    test, sds = data.test, draws["sds"]
    extra = draws["cutpoints"] if data.family == "ordinal" else draws.get("extra")
    coefficients = np.hstack([draws["beta"], sds[:, data.component] * draws["z"]])
    eta = (test.design @ coefficients.T).T + test.log_exposure
    result = _log_likelihood(data.family, test.y, test.trials, eta, extra)

    new = test.unseen.any(axis=1)
    spread = np.sqrt(sds**2 @ test.unseen[new].T ** 2)
    jitter = np.random.default_rng(seed).uniform(size=spread.shape)
    noise = special.ndtri(
        (np.arange(NEW_GROUPS)[:, None, None] + jitter) / NEW_GROUPS
    )  # One from each stratum.
    each = _log_likelihood(data.family, test.y[new], test.trials[new], eta[:, new] + spread * noise, extra)
    result[:, new] = _log_mean_exp(each)
    return result


def score(densities: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean over rows of the log predictive density, for each row of `weights` on the draws."""
    return _log_mean_exp(densities, weights).mean(axis=-1)


def _log_mean_exp(x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    top = x.max(axis=0)
    relative = np.exp(x - top)
    return top + np.log(relative.mean(axis=0) if weights is None else weights @ relative)


def _log_likelihood(family: str, y: np.ndarray, trials: np.ndarray, eta: np.ndarray, extra) -> np.ndarray:
    """Written in η, since SciPy's forms take a mean, which rounds to its bounds under the widest priors."""
    if family == "normal":
        return stats.norm.logpdf(y, eta, extra)
    if family == "poisson":
        return y * eta - np.exp(eta) - special.gammaln(y + 1)
    if family == "gamma":
        return stats.loggamma.logpdf(np.log(y * extra) - eta, extra) - np.log(y)
    if family == "beta":
        return stats.beta.logpdf(y, *(extra * special.expit(np.clip(x, -500, 500)) for x in (eta, -eta)))
    if family == "ordinal":
        edges = np.pad(extra, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        low, high = edges[:, y], edges[:, y + 1]
        return special.log_expit(high - eta) + special.log_expit(eta - low) + np.log(-np.expm1(low - high))
    if family == "negative_binomial":
        eta, trials = eta - np.log(extra), y + extra
        ways = -np.log(trials) - special.betaln(extra, y + 1)
    else:
        ways = np.log(special.comb(trials, y))
    return ways + y * eta - trials * np.logaddexp(0, eta)
