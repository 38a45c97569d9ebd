"""Simulated regressions with an intercept, for each family, with the usual priors and with ours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.math import exp, invlogit, invprobit

import predcp
from case_studies.logistic.models import SLAB_SCALE, regularised

GROUPS = 4, 4, 16, 50, 5
"""Of the five varying effects, as in a survey weighted by age, education, both, state and region."""


class Likelihood(NamedTuple):
    distribution: Callable[..., Any]
    """From η and the parameters, the PyMC class and its keywords."""
    parameters: dict[str, float] = {}  # noqa: RUF012
    """Their true values. Each has a prior, but the trials."""
    exposure: bool = False
    """Whether people give it one."""


LIKELIHOODS = {
    "normal": Likelihood(lambda eta, sigma: (pm.Normal, {"mu": eta, "sigma": sigma}), {"sigma": 1}),
    "bernoulli": Likelihood(lambda eta: (pm.Bernoulli, {"logit_p": eta}), exposure=True),
    "binomial": Likelihood(lambda eta, trials: (pm.Binomial, {"n": trials, "logit_p": eta}), {"trials": 9}),
    "bernoulli_probit": Likelihood(lambda eta: (pm.Bernoulli, {"p": invprobit(eta)})),
    "bernoulli_cloglog": Likelihood(lambda eta: (pm.Bernoulli, {"p": -pt.expm1(-exp(eta))}), exposure=True),
    "poisson": Likelihood(lambda eta: (pm.Poisson, {"mu": exp(eta)}), exposure=True),
    "negative_binomial": Likelihood(
        lambda eta, alpha: (pm.NegativeBinomial, {"mu": exp(eta), "alpha": alpha}), {"alpha": 2}, True
    ),
    "gamma": Likelihood(
        lambda eta, alpha: (pm.Gamma, {"alpha": alpha, "beta": alpha * exp(-eta)}), {"alpha": 2}
    ),
    "weibull": Likelihood(lambda eta, alpha: (pm.Weibull, {"alpha": alpha, "beta": exp(eta)}), {"alpha": 2}),
    "wald": Likelihood(lambda eta, lam: (pm.Wald, {"mu": exp(eta), "lam": lam}), {"lam": 2}),
    "student_t": Likelihood(
        lambda eta, nu, sigma: (pm.StudentT, {"nu": nu, "mu": eta, "sigma": sigma}), {"nu": 4, "sigma": 1}
    ),
    "beta": Likelihood(lambda eta, kappa: (pm.Beta, {"mu": invlogit(eta), "nu": kappa}), {"kappa": 20}),
}


class Data:
    """Seeded rows. The first three columns explain about as much as the noise does."""

    def __init__(self, family: str, rows: int, columns: int = 5, exposure: bool = False) -> None:
        self.rng = rng = np.random.default_rng(0)
        self.family, self.likelihood, self.X = family, LIKELIHOODS[family], rng.normal(size=(rows, columns))
        self.log_exposure = rng.normal(0, 0.5, rows) if exposure else None
        self.true = {
            name: rng.integers(1, value, rows) if name == "trials" else value
            for name, value in self.likelihood.parameters.items()
        }
        kind, keywords = self.likelihood.distribution(
            self.with_exposure(self.X[:, :3] @ [0.5, -0.3, 0.2] - 0.5), **self.true
        )
        self.y = pm.draw(kind.dist(**keywords), random_seed=0, mode="FAST_COMPILE")

    def with_exposure(self, eta: Any) -> Any:
        return eta if self.log_exposure is None else eta + self.log_exposure

    def parameters(self) -> dict[str, Any]:
        return {name: x if name == "trials" else pm.Gamma(name, 2, 2 / x) for name, x in self.true.items()}

    def observe(self, eta: Any, parameters: dict[str, Any]) -> None:
        kind, keywords = self.likelihood.distribution(eta, **parameters)
        kind("y", **keywords, observed=self.y)


def sparse_regression(data: Data, divergence: str | None) -> pm.Model:
    """Without a divergence, the regularised horseshoe."""
    with pm.Model() as model:
        offset, parameters = data.with_exposure(pm.Normal("intercept", 0, 2)), data.parameters()
        options = {"offset": offset, "divergence": divergence, "slab_scale": SLAB_SCALE, **parameters}
        beta = predcp.horseshoe("beta", data.X, data.family, **options) if divergence else regularised(data.X)
        data.observe(offset + pm.math.dot(data.X, beta), parameters)
    return model


def multilevel(data: Data, slope: bool = False) -> tuple[pm.Model, list[str]]:
    """Fixed effects and five varying intercepts, or one varying slope; and the names of the scales."""
    rng, names = np.random.default_rng(1), ["sd"] if slope else [f"sd{k}" for k in range(len(GROUPS))]
    with pm.Model() as model:
        eta = data.with_exposure(pm.Normal("intercept", 0, 2))
        eta += pm.math.dot(data.X, pm.Normal("b", shape=data.X.shape[1]))
        for name, groups in zip(names, [max(GROUPS)] if slope else GROUPS, strict=True):
            effects = pm.HalfNormal(name) * pm.Normal(f"{name}_z", shape=groups)
            by_row = effects[rng.integers(groups, size=len(data.X))]
            eta += by_row * data.X[:, 0] if slope else by_row
        data.observe(eta, data.parameters())
    return model, names
