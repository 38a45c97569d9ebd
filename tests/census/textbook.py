"""The models that every course on multilevel modelling starts with."""

import warnings

import numpy as np
import pymc as pm
from scipy.special import expit

from tests.census.entry import entry, grouped, labels, no

GROUP = "Textbook models"


@entry(GROUP, "radon: varying intercepts and slopes, a county predictor", "sigma_a", "sigma_b")
def radon(rng):
    county, _, eta = grouped(rng, 12, 120)
    floor, uranium = rng.binomial(1, 0.3, 120), rng.normal(0, 0.4, 12)
    log_radon = rng.normal(1.4 + eta / 2 + 0.7 * uranium[county] - 0.6 * floor, 0.7)
    with pm.Model(coords={"county": labels("county", 12), "house": np.arange(120)}) as model:
        floor_idx = pm.Data("floor_idx", floor, dims="house")
        county_idx = pm.Data("county_idx", county, dims="house")
        gamma_0 = pm.Normal("gamma_0", 0, 10)
        gamma_1 = pm.Normal("gamma_1", 0, 10)
        sigma_a = pm.HalfCauchy("sigma_a", 5)
        a = pm.Normal("a", gamma_0 + gamma_1 * uranium, sigma_a, dims="county")
        mu_b = pm.Normal("mu_b", 0, 10)
        sigma_b = pm.Exponential("sigma_b", 1)
        z_b = pm.Normal("z_b", 0, 1, dims="county")
        b = pm.Deterministic("b", mu_b + z_b * sigma_b, dims="county")
        sigma_y = pm.Exponential("sigma_y", 1)
        pm.Normal("y", a[county_idx] + b[county_idx] * floor_idx, sigma_y, observed=log_radon, dims="house")
    return model


@entry(GROUP, "eight schools: known standard errors", "tau")
def eight_schools(rng):
    se = rng.integers(9, 19, 8).astype(float)
    estimate = rng.normal(rng.normal(6, 5, 8), se)
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        eta = pm.Normal("eta", dims="school")
        theta = pm.Deterministic("theta", mu + tau * eta, dims="school")
        pm.Normal("obs", theta, se, observed=estimate, dims="school")
    return model


@entry(GROUP, "tadpoles: binomial, one effect a row", "sigma")
def tadpoles(rng):
    density = np.repeat([10, 25, 35], 8)
    survived = rng.binomial(density, expit(rng.normal(1.3, 1.5, 24)))
    with pm.Model(coords={"tank": np.arange(24)}) as model:
        tank = pm.Data("tank_idx", np.arange(24), dims="tank")
        a_bar = pm.Normal("a_bar", 0, 1.5)
        sigma = pm.Exponential("sigma", 1)
        a = pm.Normal("a", a_bar, sigma, dims="tank")
        p = pm.Deterministic("p", pm.math.invlogit(a[tank]), dims="tank")
        pm.Binomial("S", n=density, p=p, observed=survived, dims="tank")
    return model


@entry(
    GROUP,
    "measurement error in the outcome and in a covariate",
    "sigma",
    reparameterize=no("M_true", "D_true"),
)
def measurement_error(rng):
    """Two likelihoods read `M_true`, one of them through the mean of `D_true`, so neither stands alone."""
    age, marriage = rng.normal(size=(2, 30))
    se_d, se_m = rng.uniform(0.2, 0.9, (2, 30))
    divorce = rng.normal(rng.normal(-0.6 * age + 0.2 * marriage, 0.5), se_d)
    with pm.Model(coords={"state": labels("state", 30)}) as model:
        a = pm.Normal("a", 0, 0.2)
        b_age = pm.Normal("b_age", 0, 0.5)
        b_marriage = pm.Normal("b_marriage", 0, 0.5)
        sigma = pm.Exponential("sigma", 1)
        m_true = pm.Normal("M_true", 0, 1, dims="state")
        d_true = pm.Normal("D_true", a + b_age * age + b_marriage * m_true, sigma, dims="state")
        pm.Normal("M_obs", m_true, se_m, observed=rng.normal(marriage, se_m), dims="state")
        pm.Normal("D_obs", d_true, se_d, observed=divorce, dims="state")
    return model


@entry(GROUP, "missing outcomes, imputed by PyMC", "sigma_school")
def missing_outcomes(rng):
    school, ses, eta = grouped(rng)
    score = rng.normal(50 + 8 * eta, 6)
    score[rng.choice(80, 9, replace=False)] = np.nan
    with pm.Model(coords={"school": labels("school", 8), "pupil": np.arange(80)}) as model:
        intercept = pm.Normal("intercept", 50, 20)
        b_ses = pm.Normal("b_ses", 0, 10)
        sigma_school = pm.HalfNormal("sigma_school", 10)
        u = pm.Normal("u", 0, sigma_school, dims="school")
        sigma = pm.HalfNormal("sigma", 10)
        with warnings.catch_warnings(action="ignore", category=pm.exceptions.ImputationWarning):
            pm.Normal("score", intercept + b_ses * ses + u[school], sigma, observed=score, dims="pupil")
    return model
