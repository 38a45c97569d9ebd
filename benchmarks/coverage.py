"""What a gradient costs after `auto_prior` and `replace_prior`, by kind of model.

    python -m benchmarks.coverage [kind ...] [--rows 1000 10000]

Each model has an intercept, a fixed slope and a varying intercept of 50 groups. It prints a Markdown table.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.math import exp, invlogit

import predcp
from benchmarks.timing import cpu_seconds, gradient

GROUPS = 50
SIDE = 10
"""Of the square of areas."""


class Rows:
    """Seeded columns, and the predictors that are made from them."""

    def __init__(self, count: int) -> None:
        self.rng = rng = np.random.default_rng(0)
        self.count, self.x, self.group = count, rng.normal(size=count), rng.integers(GROUPS, size=count)
        self.truth = 0.3 * self.x + rng.normal(0, 0.4, GROUPS)[self.group]
        self.real, self.counts = rng.normal(self.truth), rng.poisson(np.exp(self.truth + 0.5))
        self.positive = np.exp(self.truth) * rng.weibull(1.5, count)
        self.scales: list[str] = []

    def sd(self, name: str) -> Any:
        self.scales.append(name)
        return pm.HalfNormal(name)

    def fixed(self, stem: str = "") -> Any:
        return pm.Normal(f"{stem}a") + pm.Normal(f"{stem}b") * self.x

    def eta(self, stem: str = "") -> Any:
        return self.fixed(stem) + (self.sd(f"{stem}sd") * pm.Normal(f"{stem}z", shape=GROUPS))[self.group]


def positive(name: str) -> Any:
    return pm.Gamma(name, 2, 1)


def beta(r: Rows, kappa: Any) -> None:
    pm.Beta("y", mu=invlogit(r.eta()), nu=kappa, observed=1 / (1 + np.exp(-r.real)))


def beta_binomial(r: Rows) -> None:
    mu, kappa, trials = invlogit(r.eta()), positive("kappa"), r.counts + r.rng.integers(1, 20, r.count)
    pm.BetaBinomial("y", n=trials, alpha=mu * kappa, beta=(1 - mu) * kappa, observed=r.counts)


def ordinal(r: Rows) -> None:
    ordered = pm.distributions.transforms.ordered
    cutpoints = pm.Normal("cutpoints", [-1, 0, 1], 1, transform=ordered)
    pm.OrderedLogistic("y", r.eta(), cutpoints, observed=np.digitize(r.real, [-1, 0, 1]), compute_p=False)


def categorical(r: Rows) -> None:
    effects = r.sd("sd") * pm.Normal("z", shape=(GROUPS, 3))
    logits = pm.Normal("a", shape=3) + pm.Normal("b", shape=3) * r.x[:, None] + effects[r.group]
    pm.Categorical("y", logit_p=logits, observed=np.digitize(r.real, [-0.5, 0.5]))


def survival(r: Rows) -> None:
    end, latent = r.rng.uniform(0.5, 3, r.count), pm.Weibull.dist(positive("shape"), exp(r.eta()))
    pm.Censored("y", latent, None, end, observed=np.minimum(r.positive, end))


def tobit(r: Rows) -> None:
    pm.Censored("y", pm.Normal.dist(r.eta(), positive("sigma")), 0, None, observed=np.maximum(r.real, 0))


def weighted(r: Rows) -> None:
    weights = r.rng.uniform(0.5, 2, r.count)
    pm.CustomDist(
        "y",
        exp(r.eta()),
        dist=lambda mu, size: pm.Poisson.dist(mu, size=size),
        logp=lambda y, mu: weights * pm.logp(pm.Poisson.dist(mu), y),
        observed=r.counts,
    )


def correlated_slopes(r: Rows) -> None:
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    r.scales.append("chol")
    effects = (chol @ pm.Normal("z", shape=(2, GROUPS))).T
    eta = r.fixed() + effects[r.group, 0] + effects[r.group, 1] * r.x
    pm.Normal("y", eta, positive("sigma"), observed=r.real)


def bym2(r: Rows) -> None:
    path = np.eye(SIDE, k=1, dtype=int) + np.eye(SIDE, k=-1, dtype=int)
    W = np.kron(path, np.eye(SIDE, dtype=int)) + np.kron(np.eye(SIDE, dtype=int), path)
    scaling = np.exp(np.log(np.diag(np.linalg.pinv(np.diag(W.sum(axis=1)) - W, hermitian=True))).mean())
    rho, expected = pm.Beta("rho", 0.5, 0.5), r.rng.lognormal(0, 0.5, r.count)
    mixed = pt.sqrt(1 - rho) * pm.Normal("theta", shape=len(W)) + pt.sqrt(rho / scaling) * pm.ICAR("phi", W=W)
    by_row = (r.sd("sd_area") * mixed)[r.rng.integers(len(W), size=r.count)]
    pm.Poisson("y", expected * exp(r.fixed() + by_row), observed=r.counts)


def hsgp(r: Rows) -> None:
    kernel = r.sd("amplitude") ** 2 * pm.gp.cov.Matern52(1, ls=pm.LogNormal("ell", 0, 0.5))
    f = pm.gp.HSGP(m=[20], c=1.5, cov_func=kernel).prior("f", X=r.x[:, None])
    pm.Normal("y", r.eta() + f, positive("sigma"), observed=r.real)


KINDS: dict[str, Callable[[Rows], object]] = {
    "Student-t": lambda r: pm.StudentT(
        "y", positive("nu"), mu=r.eta(), sigma=positive("sigma"), observed=r.real
    ),
    "beta": lambda r: beta(r, positive("kappa")),
    "beta-binomial": beta_binomial,
    "gamma, by mean and sd": lambda r: pm.Gamma(
        "y", mu=exp(r.eta()), sigma=positive("sigma"), observed=r.positive
    ),
    "Weibull": lambda r: pm.Weibull("y", positive("shape"), exp(r.eta()), observed=r.positive),
    "probit": lambda r: pm.Bernoulli("y", pm.math.invprobit(r.eta()), observed=r.real > 0),
    "cloglog": lambda r: pm.Bernoulli("y", -pt.expm1(-exp(r.eta())), observed=r.real > 0),
    "ordinal": ordinal,
    "categorical": categorical,
    "zero-inflated Poisson": lambda r: pm.ZeroInflatedPoisson(
        "y", pm.Beta("psi", 2, 2), exp(r.eta()), observed=r.counts
    ),
    "zero-inflated Poisson, effects on ψ too": lambda r: pm.ZeroInflatedPoisson(
        "y", invlogit(r.eta("psi_")), exp(r.eta()), observed=r.counts
    ),
    "hurdle negative binomial": lambda r: pm.HurdleNegativeBinomial(
        "y", pm.Beta("psi", 2, 2), exp(r.eta()), positive("alpha"), observed=r.counts
    ),
    "censored Weibull": survival,
    "censored normal": tobit,
    "truncated normal": lambda r: pm.TruncatedNormal(
        "y", r.eta(), positive("sigma"), lower=0, observed=r.positive
    ),
    "weighted Poisson": weighted,
    "normal, effects on log σ too": lambda r: pm.Normal("y", r.eta(), exp(r.eta("sigma_")), observed=r.real),
    "beta, effects on log precision too": lambda r: beta(r, exp(r.eta("kappa_"))),
    "negative binomial, effects on log α too": lambda r: pm.NegativeBinomial(
        "y", exp(r.eta()), exp(r.eta("alpha_")), observed=r.counts
    ),
    "correlated slopes, normal": correlated_slopes,
    "BYM2, Poisson": bym2,
    "HSGP, normal": hsgp,
}
CALLS: dict[str, Callable[[pm.Model, list[str]], pm.Model]] = {
    "prior": lambda model, scales: predcp.auto_prior(model, reparameterize=False),
    "default": lambda model, scales: predcp.auto_prior(model),
    "replace": predcp.replace_prior,
}


def build(kind: str, count: int) -> tuple[pm.Model, list[str]]:
    with pm.Model() as model:
        KINDS[kind](rows := Rows(count))
    return model, rows.scales


def cells(kind: str, count: int, calls: list[str]) -> list[str]:
    """The original's time, and each call's as a multiple of that."""
    model, scales = build(kind, count)
    gradients = [gradient(x) for x in (model, *(CALLS[call](model, scales) for call in calls))]
    for x in gradients:
        if not np.isfinite(x()[0]):  # type: ignore[index]
            raise FloatingPointError(f"A log density of {kind} is not finite, so its time means nothing.")
    original, *others = cpu_seconds(*gradients, number=max(50_000 // count, 1), rounds=21)
    return [f"{original * 1e6:.0f}", *(f"{x / original:.2f}" for x in others)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[""], help="parts of the names of the models")
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 10_000])
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS))
    given = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.WARNING)
    show = partial(print, "|", sep=" ", end=" |\n", flush=True)
    show(" | ".join(["model", *(f"{x}, {n:,}" for n in given.rows for x in ("µs", *given.calls))]))
    for kind in (kind for kind in KINDS if any(x in kind for x in given.kinds)):
        show(" | ".join([kind, *(x for count in given.rows for x in cells(kind, count, given.calls))]))
