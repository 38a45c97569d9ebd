"""Models with no linear predictor under a known likelihood, but which can be simulated."""

import numpy as np
import pymc as pm
from scipy.special import expit

from tests.census.entry import SIMULATED, entry, grouped, labels, no, partly

GROUP = "Mixtures, nonlinear and custom models"


@entry(
    GROUP,
    "a mixture of two regressions",
    "sd_subject",
    auto_prior=SIMULATED,
    audit=SIMULATED,
    replace_prior=no("sd_subject"),
    reparameterize=no("u"),
)
def mixture(rng):
    """A mixture is of no family, so κ has no formula, but it can be drawn from."""
    subject, x, eta = grouped(rng, 8, 120)
    y = rng.normal(eta + 3 * rng.binomial(1, 0.3, 120), 0.5)
    with pm.Model(coords={"subject": labels("subject", 8), "state": ["fast", "slow"]}) as model:
        w = pm.Dirichlet("w", [2, 2], dims="state")
        level = pm.Normal("level", [0, 3], 1, transform=pm.distributions.transforms.ordered, dims="state")
        slope = pm.Normal("slope", 0, 1)
        sd_subject = pm.HalfNormal("sd_subject", 1)
        u = pm.Normal("u", 0, sd_subject, dims="subject")
        sigma = pm.HalfNormal("sigma", 1, dims="state")
        pm.NormalMixture("y", w=w, mu=level + (slope * x + u[subject])[:, None], sigma=sigma, observed=y)
    return model


@entry(
    GROUP,
    "a logistic growth curve for each tree",
    "sd_asymptote",
    "sd_midpoint",
    auto_prior=partly("rate"),
    audit=partly("rate"),
    replace_prior=no("sd_asymptote", "sd_midpoint"),
    reparameterize=no("z", "midpoint"),
)
def growth_curve(rng):
    """The mean is linear in neither effect, so both sds are simulated.

    `rate` is positive and multiplies `midpoint`, as a scale would, so a warning says that it is kept.
    """
    tree, age = np.repeat(np.arange(7), 9), np.tile(np.linspace(0.5, 8, 9), 7)
    girth = rng.normal(rng.lognormal(3, 0.2, 7)[tree] * expit(age - rng.normal(4, 0.5, 7)[tree]), 0.8)
    with pm.Model(coords={"tree": labels("tree", 7)}) as model:
        sd_asymptote = pm.HalfNormal("sd_asymptote", 0.5)
        sd_midpoint = pm.HalfNormal("sd_midpoint", 1)
        log_asymptote = pm.Normal("mu_asymptote", 3, 0.5) + sd_asymptote * pm.Normal("z", dims="tree")
        asymptote = pm.Deterministic("asymptote", pm.math.exp(log_asymptote), dims="tree")
        midpoint = pm.Normal("midpoint", pm.Normal("mu_midpoint", 4, 2), sd_midpoint, dims="tree")
        rate = pm.LogNormal("rate", 0, 0.5)
        mu = asymptote[tree] / (1 + pm.math.exp(-rate * (age - midpoint[tree])))
        pm.Normal("girth", mu, pm.HalfNormal("sigma", 2), observed=girth)
    return model


@entry(
    GROUP,
    "two-parameter item response",
    "sd_difficulty",
    "sd_discrimination",
    auto_prior=SIMULATED,
    audit=SIMULATED,
    replace_prior=partly("sd_discrimination"),
    reparameterize=no("ability", "difficulty"),
)
def item_response(rng):
    """The predictor is a product. Given the discriminations it is linear in the difficulties alone."""
    correct = rng.binomial(
        1, expit(rng.lognormal(0, 0.3, 8) * (rng.normal(size=(25, 1)) - rng.normal(size=8)))
    )
    with pm.Model(coords={"person": labels("person", 25), "item": labels("item", 8)}) as model:
        ability = pm.Normal("ability", 0, 1, dims="person")
        sd_difficulty = pm.HalfNormal("sd_difficulty", 2)
        sd_discrimination = pm.HalfNormal("sd_discrimination", 0.5)
        difficulty = pm.Normal("difficulty", pm.Normal("mu_difficulty", 0, 1), sd_difficulty, dims="item")
        discrimination = pm.LogNormal("discrimination", 0, sd_discrimination, dims="item")
        logit_p = discrimination * (ability[:, None] - difficulty)
        pm.Bernoulli("correct", logit_p=logit_p, observed=correct, dims=("person", "item"))
    return model


@entry(
    GROUP,
    "`CustomDist`: shifted log-normal reaction times",
    "sd_subject",
    auto_prior=SIMULATED,
    audit=SIMULATED,
    replace_prior=no("sd_subject"),
    reparameterize=no("z"),
)
def custom_dist(rng):
    """A `CustomDist` is of no family, so κ has no formula, but `dist=` lets it be drawn from."""
    subject, load, eta = grouped(rng)
    seconds = 0.2 + rng.lognormal(-1 + eta / 2, 0.3)

    def shifted_lognormal(mu, sigma, shift, size):
        return shift + pm.LogNormal.dist(mu, sigma, size=size)

    with pm.Model(coords={"subject": labels("subject", 8)}) as model:
        intercept = pm.Normal("intercept", -1, 1)
        b_load = pm.Normal("b_load", 0, 0.5)
        sd_subject = pm.HalfNormal("sd_subject", 0.5)
        z = pm.Normal("z", dims="subject")
        sigma = pm.HalfNormal("sigma", 0.5)
        shift = pm.Uniform("shift", 0, seconds.min())
        mu = intercept + b_load * load + sd_subject * z[subject]
        pm.CustomDist("rt", mu, sigma, shift, dist=shifted_lognormal, observed=seconds)
    return model


@entry(GROUP, "stochastic volatility", "step_size")
def stochastic_volatility(rng):
    returns = 0.01 * np.exp(np.cumsum(rng.normal(0, 0.1, 100))) * rng.standard_t(8, 100)
    with pm.Model(coords={"time": np.arange(100)}) as model:
        step_size = pm.Exponential("step_size", 10)
        start = pm.Normal.dist(-4, 2)
        volatility = pm.GaussianRandomWalk("volatility", sigma=step_size, init_dist=start, dims="time")
        nu = pm.Exponential("nu", 0.1)
        pm.StudentT("returns", nu=nu, lam=pm.math.exp(-2 * volatility), observed=returns, dims="time")
    return model
