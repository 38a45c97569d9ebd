"""Put one prior on the total κ of several components, and share it out by a Dirichlet.

With x_k = sd_k² · size_k, the total is S = Σ x_k and the shares are x_k / S.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from predcp._backend import Array, inputs, xp
from predcp._backend.tree import SymbolicTree
from predcp._curves import Linear
from predcp._likelihood.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, Link
from predcp._priors.density import Density
from predcp._priors.kappa import R2, KappaPrior
from predcp._priors.kappa.half_t import DEGREES, HalfT, R2OfSpread
from predcp._priors.kappa.tempered import Tempered
from predcp._reference.component import Component

DEFAULTS: dict[Link, KappaPrior] = {
    **dict.fromkeys([IDENTITY, LOG], R2(0.5, 0.25)),
    **dict.fromkeys([LOGIT, PROBIT, CLOGLOG], R2(0.5, 5)),
}
"""These go on κ where the user says how to measure it, by an offset or a divergence, but gives no prior."""

CONCENTRATION = 0.35
"""This is each share's default. Real components differ by orders of magnitude, which 1 all but rules out.
A smaller one predicts hardly better, and is slower to sample."""


@dataclass(frozen=True, eq=False)
class Budget(SymbolicTree):
    """This is the joint prior of a vector of sds, which is the last axis of every argument."""

    total: Density
    """This is the prior on S, as a variance."""
    sizes: Array
    """This is each component's mean of v over the rows."""
    concentration: np.ndarray
    labels: tuple[str, ...]
    divergence: str
    measured: "Budget | None" = None
    """The default prior does not read the model's own κ. This is then the budget whose curve gives that κ."""

    @classmethod
    def of(
        cls,
        reference: Component,
        sizes: Array,
        concentration: np.ndarray,
        labels: Collection[str],
        kappa_prior: Any,
        divergence: str | None,
    ) -> "Budget":
        """Return the budget for a reference from `typical`, with the link's defaults for what is None."""
        usual_prior = usual_kappa_prior([reference.family.link])
        if reference.family.uses_information and reference.family.overflows:
            usual_prior = Tempered(DEFAULTS[LOG], reference.curve("fisher").log_unit() + np.log(2))
        divergence = "kl" if divergence is None else divergence
        total = Density.of(
            reference, "variance", usual_prior if kappa_prior is None else kappa_prior, divergence
        )
        return cls(total, sizes, concentration, tuple(labels), divergence.lower())

    def against(
        self, spread: Array, sizes: Array, spread_name: str, prior: KappaPrior | None = None, source: str = ""
    ) -> "Budget":
        """Return the default budget for the same components: a half-t on √S, whose scale is the spread.

        The `source` of a fixed spread is the "link", the "outcome" or "each outcome".
        """
        shown = spread_name or ("from the noise" if xp.is_symbolic(spread) else f"{spread:.3g}")
        total = Density(Linear(-2 * xp.log(spread) - np.log(2)), prior or HalfT(DEGREES, shown), "variance")
        total = replace(total, reference={"spread": "noise" if xp.is_symbolic(spread) else source or "link"})
        return replace(self, total=total, sizes=sizes, measured=self)

    @property
    def is_on_kappa(self) -> bool:
        """Return whether the prior is on the model's own κ, as every one but the default is."""
        return not isinstance(self.total.prior, HalfT | R2OfSpread)

    def log_total_and_shares(self, log_sds: Array) -> tuple[Array, Array]:
        """Return log S and the log of each x_k / S."""
        log_parts = 2 * log_sds + xp.log(self.sizes)
        log_total = _log_sum(log_parts)
        return log_total, log_parts - xp.trailing(log_total)

    def log_kappa_and_shares(self, sds: Array) -> tuple[Array, Array]:
        """Return the log of the model's κ, and each x_k / S."""
        log_total, log_shares = self.log_total_and_shares(xp.log(sds))
        if self.measured:
            return self.measured.log_kappa_and_shares(sds)[0], xp.exp(log_shares)
        return self.total.curve.evaluate(log_total)[0], xp.exp(log_shares)

    def sds(self, total: Array, shares: Array) -> Array:
        """Return each sd_k = √(S · share_k / size_k)."""
        return xp.trailing(xp.sqrt(total)) * xp.sqrt(shares / self.sizes)

    def typical(self, like: np.ndarray) -> np.ndarray:
        """Fill an array with the sds at a typical total and the mean shares, where sampling can start."""
        sds = self.sds(self.total.typical(np.zeros(1)), self.concentration / self.concentration.sum())
        return np.resize(sds, like.shape)

    def logpdf(self, scales: Array, powers: np.ndarray | float = 2.0, logs: Any = False) -> Array:
        """Return the joint log density of scales s_k with sd_k² = s_k^power_k. By default they are sds.

        It is log p(log S) + log Dirichlet(shares) + Σ log share_k, which is the log density of the log x_k,
        plus Σ log |power_k / s_k|. Where `logs` is true, the argument and its density are those of log s_k.
        """
        inside, a = (scales > np.where(logs, -np.inf, 0.0)) & (scales < np.inf), self.concentration
        scales = xp.where(inside, scales, 1.0)
        log_scales = log_jacobians = xp.log(xp.where(logs, 1.0, scales) if np.any(logs) else scales)
        log_scales = xp.where(logs, scales, log_scales) if np.any(logs) else log_scales
        log_total, log_shares = self.log_total_and_shares(powers / 2 * log_scales)
        constant = special.gammaln(a.sum()) - np.sum(special.gammaln(a) - np.log(np.abs(powers)))
        by_share = xp.total(xp.where(inside, a * log_shares - log_jacobians, -np.inf), axis=-1)
        return self.total.logpdf_of_log(log_total) + by_share + constant

    def marginal(self, kept: np.ndarray) -> "Budget":
        """Return the prior of the components at these positions, for its `logpdf` alone.

        Their shares of their own total are still Dirichlet. That total is S·B, where B is an independent beta
        variable whose parameters are the sums of their concentrations and of the others'.
        """
        a, total = self.concentration[kept], self.total
        part = PartOfTotal(
            total.curve, total.prior, total.on, a.sum(), np.delete(self.concentration, kept).sum()
        )
        return Budget(part, self.sizes[kept], a, tuple(self.labels[k] for k in kept), self.divergence)


@dataclass(frozen=True, eq=False)
class PartOfTotal(Density):
    """This gives the density of log(S·B), where S has the inherited prior and B ~ Beta(a, b)."""

    a: float
    b: float

    def logpdf_of_log(self, log_x: Array) -> Array:
        """Return the log of E[p(log x − log B)], by the trapezoidal rule in t = logit B.

        The density of t has exponential tails, whose mass goes to the two end nodes. The weights sum to one,
        so the result is a proper density even where p has a jump.
        """
        step = min(0.2, np.sqrt(1 / self.a + 1 / self.b) / 2)
        t = np.arange(-100, 20, step)
        log_weights = self.a * special.log_expit(t) + self.b * special.log_expit(-t)
        log_weights[[0, -1]] -= np.log(-np.expm1(-step * np.array([self.a, self.b])))
        log_weights = special.log_softmax(log_weights)
        t, log_weights = t[used := log_weights > -50], log_weights[used]
        return _log_sum(super().logpdf_of_log(xp.trailing(log_x) - special.log_expit(t)) + log_weights)


def _log_sum(logs: Array) -> Array:
    """Return log Σ exp(logs) over the last axis. It is −∞, and not NaN, where all are −∞."""
    top = xp.stop_gradient(xp.maximum(xp.largest(logs, axis=-1), np.float64(-1e300)))
    return top + xp.log(xp.total(xp.exp(logs - xp.trailing(top)), axis=-1))


def usual_kappa_prior(links: Collection[Link]) -> KappaPrior:
    """Return the links' default. The identity's rules out least, so it serves if they disagree."""
    usual, *others = {DEFAULTS.get(link, DEFAULTS[IDENTITY]) for link in links}
    return DEFAULTS[IDENTITY] if others else usual


def concentrations(shares: Any, names: Collection[str]) -> dict[str, float]:
    """Check the user's `shares`, and return the Dirichlet's concentration for each name."""
    if not isinstance(shares, Mapping):
        return dict.fromkeys(
            names, inputs.number(CONCENTRATION if shares is None else shares, "shares", above=0)
        )
    for key in shares.keys() - set(names):
        raise ValueError(f"shares has the key {key!r}, which is not in the budget. Use {list(names)}.")
    return {x: inputs.number(shares.get(x, CONCENTRATION), f"shares[{x!r}]", above=0) for x in names}
