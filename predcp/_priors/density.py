"""Change variables by p(τ) = π(κ(τ))·κ′(τ), with π truncated to the range of the curve."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from predcp._backend import Array, inputs, xp
from predcp._backend.tree import SymbolicTree
from predcp._curves import Curve
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._priors.scale_kinds import POWERS, is_log, limits, power_of, to_log, to_sd
from predcp._reference.black_box import BlackBox, Simulation
from predcp._reference.component import Component
from predcp._reference.glm import GLM

type Reference = GLM | BlackBox

_LARGEST_LOG_KAPPA = np.float64(1e90)
"""Curves that grow exponentially are cut off a little past this, so there is no density beyond it."""


@dataclass(frozen=True, eq=False)
class Density(SymbolicTree):
    """This is the prior on x, whose kind is `on`. NumPy callers silence floating-point warnings."""

    curve: Curve
    prior: KappaPrior
    on: str
    reference: dict[str, Any] | None = field(default=None, kw_only=True)
    """This says where the curve came from, in plain data. Only `describe` reads it."""

    @classmethod
    def of(cls, ref: Reference | Component, on: str, kappa_prior: Any, divergence: str) -> "Density":
        reference = reference_of(ref)
        if not (isinstance(ref, Component) and is_log(on)):  # Only the reader finds logarithms.
            on = inputs.choice(on, "on", POWERS)
        with np.errstate(all="ignore"):
            prior = as_kappa_prior(kappa_prior)
            density = cls(reference.curve(divergence), prior, on, reference=_facts(reference, divergence))
            ceiling = reference.known_ceiling(divergence)
            prior._check_ceiling(ceiling)
            density.log_mass()  # Raises now, rather than when sampling, if truncation lacks a CDF.
            if ceiling < np.inf and not prior._symbols() and prior._log_cdf(np.log(ceiling)) == -np.inf:
                raise ValueError(
                    f"kappa_prior ({prior}) has no mass below the ceiling on κ, {ceiling:.6g} nats per row. "
                    "Choose a prior on smaller values."
                )
        return density

    def log_mass(self) -> Array:
        """Return the log of the share of π that truncation keeps."""
        return self._log_mass(self.curve.log_ceiling())

    def log_kappa(self, x: Array) -> Array:
        return self.curve.evaluate(power_of(self.on) * to_log(x, self.on))[0]

    def logpdf(self, x: Array) -> Array:
        inside = (x > self._least) & (x < np.inf)
        log_x = to_log(xp.where(inside, x, 1.0), self.on)
        density = self.logpdf_of_log(log_x)
        return xp.where(inside, density if is_log(self.on) else density - log_x, -np.inf)

    def logpdf_of_log(self, log_x: Array) -> Array:
        log_kappa, log_elasticity, log_ceiling = self.curve.with_ceiling(power_of(self.on) * log_x)
        log_jacobian = log_elasticity + np.log(abs(power_of(self.on)))
        value = self.prior._log_density(log_kappa) + log_jacobian - self._log_mass(log_ceiling)
        return xp.where(log_kappa > _LARGEST_LOG_KAPPA, -np.inf, value)

    def logcdf(self, x: Array) -> Array:
        return self._log_tail(x, lower=True)

    def logsf(self, x: Array) -> Array:
        return self._log_tail(x, lower=False)

    # The rest is for numbers only, and takes vectors.

    def from_log_kappa(self, log_kappa: np.ndarray) -> np.ndarray:
        log_x = self.curve.invert(log_kappa) / power_of(self.on)
        return log_x if is_log(self.on) else np.exp(log_x)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        inside = (q > 0) & (q < 1)
        log_p = np.log(q[inside]) if power_of(self.on) > 0 else np.log1p(-q[inside])
        x = np.select([q == 0, q == 1], [self._least, np.inf], np.nan)
        x[inside] = self.from_log_kappa(self.prior._log_quantile(log_p + self.log_mass()))
        return x

    def draws(self, uniform: np.ndarray) -> np.ndarray:
        """Turn uniform draws into draws of x. Those that float64 cannot hold end at its limits."""
        if self.curve.log_ceiling() is None:
            return representable(self.from_log_kappa(self.prior._log_draws(uniform)), self.on)
        return representable(self.ppf(uniform), self.on)

    def typical(self, like: np.ndarray) -> np.ndarray:
        """Fill an array with a value at which sampling can start: the median, if the prior has a CDF."""
        if self.curve.log_ceiling() is None:
            x = self.from_log_kappa(self.prior._log_typical())
        else:
            x = self.ppf(np.array([0.5]))
        return np.full_like(like, representable(x, self.on)[0])

    def implied_sd(self) -> str:
        """Describe the prior on the sd in words, or return "" if the prior on κ has no quantiles."""
        try:
            with np.errstate(all="ignore"):
                low, median, high = np.sort(to_sd(self.ppf(np.array([0.05, 0.5, 0.95])), self.on))
        except ValueError:
            return ""
        return f"median {median:.3g}, 90% from {low:.3g} to {high:.3g}" if median > 0 else ""

    @property
    def _least(self) -> float:
        return -np.inf if is_log(self.on) else 0.0

    def _log_mass(self, log_ceiling: Array | None) -> Array:
        return 0.0 if log_ceiling is None else self.prior._log_cdf(log_ceiling)

    def _log_tail(self, x: Array, lower: bool) -> Array:
        inside = (x > self._least) & (x < np.inf)
        log_below, log_above = self._log_tails(self.log_kappa(xp.where(inside, x, 1.0)))
        value = log_below if lower == (power_of(self.on) > 0) else log_above
        at_zero, at_infinity = (-np.inf, 0.0) if lower else (0.0, -np.inf)
        return xp.where(inside, value, xp.where(x > self._least, at_infinity, at_zero))

    def _log_tails(self, log_kappa: Array) -> tuple[Array, Array]:
        log_below = xp.minimum(self.prior._log_cdf(log_kappa) - self.log_mass(), 0.0)
        return log_below, xp.log1mexp(log_below)


def reference_of(ref: Reference | Component) -> Component | Simulation:
    if not isinstance(ref, GLM | BlackBox | Component):
        raise TypeError(f"ref must be a reference such as predcp.GLM(X, family), not a {type(ref).__name__}.")
    return ref if isinstance(ref, Component) else ref._reference


def _facts(reference: Component | Simulation, divergence: str) -> dict[str, Any]:
    """Return the divergence that is used, the family, and the range of each part that is fixed."""
    if not isinstance(reference, Component):
        return {"divergence": divergence.lower(), "family": None}
    family, divergence = reference.family, divergence.lower()
    parts = family.parameters | ({"linear predictor": reference.offset} if family.needs_offset else {})
    numbers = {
        name: np.ravel(x) for name, x in parts.items() if isinstance(x, np.ndarray | np.number | float)
    }
    finite = {name: x[np.isfinite(x)] for name, x in numbers.items()}
    return {
        "divergence": "fisher" if family.uses_information and divergence == "kl" else divergence,
        "family": family.name,
        "link": family.link.name,
        "fixed": {name: [float(x.min()), float(x.max())] for name, x in finite.items() if x.size},
    }


def representable(x: np.ndarray, on: str = "sd") -> np.ndarray:
    return np.clip(x, *limits(on))
