"""Make a fitted posterior of κ the prior for the next data."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from predcp._backend import Array, inputs, xp
from predcp._backend.roots import solve
from predcp._priors.kappa.kappa_prior import KappaPrior

_FEWEST_DRAWS, _MOST_POINTS, _MOST_COMPONENTS = 100, 2000, 6
_MISFIT = 0.03
"""This is the gap between the two CDFs that is tolerated, on top of sampling error."""


@dataclass(frozen=True, eq=False, init=False, repr=False)
class FromDraws(KappaPrior):
    """Fit a smooth density to posterior draws of κ: a mixture of up to six log-normals, chosen by BIC.

    It carries over what was learned about κ alone, and none of its correlation with other parameters. Beyond
    the most extreme draws its tails are an extrapolation.

    Parameters
    ----------
    kappa : at least 100 draws of one κ, in nats per row
        A vector, or an array by chain and draw, such as `idata.posterior["beta_kappa"]`, `prior.kappa(draws)`
        or `report.kappa[name]`. They are draws of κ, not of the scale.

    Examples
    --------
    >>> FromDraws(np.random.default_rng(0).lognormal(-2, 0.5, size=(4, 1000)))
    FromDraws(median=0.13)
    """

    _weights: np.ndarray
    _means: np.ndarray
    _sds: np.ndarray

    def __init__(self, kappa: Any) -> None:
        points = _log_draws(kappa)
        fits = [_fit(points, components) for components in range(1, _MOST_COMPONENTS + 1)]
        _, *parameters = max(fits, key=lambda fit: fit[0] - 1.5 * len(fit[1]) * np.log(len(points)))
        for name, values in zip(("_weights", "_means", "_sds"), parameters, strict=True):
            object.__setattr__(self, name, values)
        gap = stats.ks_1samp(points, lambda x: np.exp(self._log_cdf(x)), method="asymp").statistic
        if gap > _MISFIT + len(points) ** -0.5:
            warnings.warn(
                f"The density fits the draws of kappa badly: the CDFs differ by {gap:.2f}. Check that the "
                "chains moved and agree.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        with np.errstate(all="ignore"):
            return f"FromDraws(median={np.exp(self._log_typical()[0]):.2g})"

    def _log_density(self, log_kappa: Array) -> Array:
        return self._mix(-(self._z(log_kappa) ** 2) / 2 - np.log(self._sds * np.sqrt(2 * np.pi)))

    def _log_cdf(self, log_kappa: Array) -> Array:
        return self._log_tail(self._z(log_kappa))

    def _log_sf(self, log_kappa: Array) -> Array:
        return self._log_tail(-self._z(log_kappa))

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        return self._at_logit(log_p - xp.log1mexp(log_p))

    def _log_upper_quantile(self, log_p: np.ndarray) -> np.ndarray:
        return self._at_logit(xp.log1mexp(log_p) - log_p)

    def _at_logit(self, logit: np.ndarray) -> np.ndarray:
        def logit_cdf(log_kappa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            below, above = self._log_cdf(log_kappa), self._log_sf(log_kappa)
            return below - above, np.exp(self._log_density(log_kappa) - below - above)

        return solve(logit_cdf, logit, start=np.full_like(logit, self._weights @ self._means))

    def _log_tail(self, z: Array) -> Array:
        near, far = self._mix(xp.log_ndtr(z)), self._mix(xp.log_ndtr(-z))
        return xp.where(far < -1, xp.log1mexp(xp.minimum(far, -1.0)), near)

    def _z(self, log_kappa: Array) -> Array:
        return (xp.trailing(log_kappa) - self._means) / self._sds

    def _mix(self, log_terms: Array) -> Array:
        return xp.logsumexp(log_terms + np.log(self._weights), axis=-1)


def _log_draws(kappa: Any) -> np.ndarray:
    """Return the logs of the draws, or of evenly spaced quantiles if there are many."""
    others = set(getattr(kappa, "dims", ())) - {"chain", "draw", "sample"}
    draws = inputs.array(kappa, "kappa")
    if xp.is_symbolic(draws):
        raise TypeError("kappa must be posterior draws, not a variable of the model. Fit the model first.")
    if draws.ndim > 2 or (draws.ndim == 2 and (others or draws.shape[0] > draws.shape[1] > 1)):
        raise ValueError(
            f"kappa must hold draws of one κ, as a vector or by chain and draw, but has shape {draws.shape}. "
            "Select one element."
        )
    if draws.size < _FEWEST_DRAWS:
        raise ValueError(f"kappa needs at least {_FEWEST_DRAWS} draws, but has {draws.size}. Take more.")
    if draws.min() <= 0 or draws.min() == draws.max():
        raise ValueError("kappa must be positive and vary from draw to draw. Pass posterior draws of κ.")
    count = min(draws.size, _MOST_POINTS)
    return np.quantile(np.log(draws), (np.arange(count) + 0.5) / count, method="hazen")


def _fit(points: np.ndarray, components: int) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-likelihood and parameters, by expectation–maximisation from equal sorted slices."""
    shares = np.eye(components)[np.arange(len(points)) * components // len(points)]
    narrowest, previous = points.std() / 50, -np.inf
    for _ in range(300):
        counts = shares.sum(axis=0)
        weights, means = counts / len(points), points @ shares / counts
        sds = np.sqrt((shares * (points[:, None] - means) ** 2).sum(axis=0) / counts + narrowest**2)
        joint = np.log(weights / sds) - ((points[:, None] - means) / sds) ** 2 / 2
        total = special.logsumexp(joint, axis=1, keepdims=True)
        if total.sum() - previous < 0.01:
            break
        shares, previous = np.exp(joint - total), total.sum()
    return total.sum(), weights, means, sds
