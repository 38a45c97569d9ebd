"""One prior on the total κ of several components, which is shared out by a Dirichlet.

With x_k = sd_k² · size_k, the total is S = Σ x_k and the shares are x_k / S.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from predcp._backend import Array, inputs, xp
from predcp._backend.tree import SymbolicTree
from predcp._likelihood.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, Link
from predcp._priors.density import Density
from predcp._priors.kappa import R2, KappaPrior
from predcp._priors.kappa.tempered import Tempered
from predcp._reference.component import Component

DEFAULTS: dict[Link, tuple[str, KappaPrior]] = {
    IDENTITY: ("kl", R2(0.5, 0.25)),
    **dict.fromkeys([LOGIT, PROBIT, CLOGLOG], ("kl", R2(0.5, 5))),
    LOG: ("kl", R2(0.5, 0.25)),
}
"""The divergence and the prior on κ. docs/results-comparison.md has the evidence."""

CONCENTRATION = 0.35
"""The default for each share. Real components differ by orders of magnitude, which 1 would all but rule out.
A smaller one predicts hardly better, and is slower to sample."""


@dataclass(frozen=True, eq=False)
class Budget(SymbolicTree):
    """The joint prior of a vector of sds, which is the last axis of every argument."""

    total: Density
    """The prior on S, as a variance."""
    sizes: Array
    """Each component's mean of v over the rows."""
    concentration: np.ndarray
    labels: tuple[str, ...]
    divergence: str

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
        """The reference comes from `typical`."""
        usual_divergence, usual_prior = DEFAULTS[reference.family.link]
        if reference.family.uses_information and reference.family.overflows:
            usual_prior = Tempered(DEFAULTS[LOG][1], reference.curve("fisher").log_unit() + np.log(2))
        divergence = usual_divergence if divergence is None else divergence
        total = Density.of(
            reference, "variance", usual_prior if kappa_prior is None else kappa_prior, divergence
        )
        return cls(total, sizes, concentration, tuple(labels), divergence.lower())

    def log_total_and_shares(self, log_sds: Array) -> tuple[Array, Array]:
        log_parts = 2 * log_sds + xp.log(self.sizes)
        top = xp.stop_gradient(xp.largest(log_parts, axis=-1))
        log_total = top + xp.log(xp.total(xp.exp(log_parts - xp.trailing(top)), axis=-1))
        return log_total, log_parts - xp.trailing(log_total)

    def log_kappa_and_shares(self, sds: Array) -> tuple[Array, Array]:
        log_total, log_shares = self.log_total_and_shares(xp.log(sds))
        return self.total.curve.evaluate(log_total)[0], xp.exp(log_shares)

    def sds(self, total: Array, shares: Array) -> Array:
        return xp.trailing(xp.sqrt(total)) * xp.sqrt(shares / self.sizes)

    def logpdf(self, sds: Array) -> Array:
        inside = (sds > 0) & (sds < np.inf)
        log_sds, a = xp.log(xp.where(inside, sds, 1.0)), self.concentration
        log_total, log_shares = self.log_total_and_shares(log_sds)
        # The density of the log x_k is that of log S, times the Dirichlet's, times the product of the shares.
        constant = special.gammaln(a.sum()) - special.gammaln(a).sum() + len(a) * np.log(2)
        by_share = xp.total(xp.where(inside, a * log_shares - log_sds, -np.inf), axis=-1)
        return self.total.logpdf_of_log(log_total) + by_share + constant


def concentrations(shares: Any, names: Collection[str]) -> dict[str, float]:
    """Check the user's `shares`, and return the Dirichlet's concentration for each name."""
    if not isinstance(shares, Mapping):
        return dict.fromkeys(
            names, inputs.number(CONCENTRATION if shares is None else shares, "shares", above=0)
        )
    for key in shares.keys() - set(names):
        raise ValueError(f"shares has the key {key!r}, which is not in the budget. Use {list(names)}.")
    return {x: inputs.number(shares.get(x, CONCENTRATION), f"shares[{x!r}]", above=0) for x in names}
