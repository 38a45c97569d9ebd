"""Effects over space, over time and along a covariate."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline
from scipy.special import expit

from tests.census.entry import entry, labels, no

GROUP = "Space, time and smooths"


def lattice(rng, islands=0):
    """The neighbours on a 5 × 5 grid, and a covariate and expected and observed cases for every area."""
    cells = np.indices((5, 5)).reshape(2, -1).T
    W = (abs(cells[:, None] - cells).sum(axis=-1) == 1).astype(int)
    trend = np.r_[0.15 * (cells.sum(axis=1) - 4), np.zeros(islands)]
    x, expected = rng.normal(size=25 + islands), rng.uniform(3, 30, 25 + islands)
    return W, x, expected, rng.poisson(expected * np.exp(trend + 0.2 * x))


@entry(GROUP, "BYM: `ICAR` and independent effects", "sigma_phi", "sigma_theta")
def icar(rng):
    W, x, expected, cases = lattice(rng)
    with pm.Model(coords={"area": labels("area", 25)}) as model:
        b0 = pm.Normal("b0", 0, 1)
        b1 = pm.Normal("b1", 0, 1)
        sigma_phi = pm.HalfNormal("sigma_phi", 1)
        sigma_theta = pm.HalfNormal("sigma_theta", 1)
        phi = pm.ICAR("phi", W=W, sigma=sigma_phi, dims="area")
        theta = pm.Normal("theta", 0, sigma_theta, dims="area")
        mu = pm.math.exp(np.log(expected) + b0 + b1 * x + phi + theta)
        pm.Poisson("cases", mu, observed=cases, dims="area")
    return model


@entry(GROUP, "proper `CAR`, by its precision", "tau_spatial", reparameterize=no("phi"))
def car(rng):
    """The correlations of `phi` move with α, and coordinates need them fixed."""
    W, x, expected, cases = lattice(rng)
    with pm.Model(coords={"area": labels("area", 25)}) as model:
        b0 = pm.Normal("b0", 0, 1)
        b1 = pm.Normal("b1", 0, 1)
        tau_spatial = pm.Gamma("tau_spatial", 2, 1)
        alpha = pm.Beta("alpha", 1, 1)
        phi = pm.CAR("phi", mu=np.zeros(25), W=W, alpha=alpha, tau=tau_spatial, dims="area")
        risk = pm.Deterministic("risk", pm.math.exp(b0 + b1 * x + phi), dims="area")
        pm.Poisson("cases", expected * risk, observed=cases, dims="area")
    return model


@entry(GROUP, "BYM2, with an island", "sigma")
def bym2(rng):
    W, x, expected, cases = lattice(rng, islands=1)
    scaling = np.exp(np.log(np.diag(np.linalg.pinv(np.diag(W.sum(axis=1)) - W, hermitian=True))).mean())
    areas = labels("area", 26)
    with pm.Model(coords={"area": areas, "mainland": areas[:25], "island": areas[25:]}) as model:
        b0 = pm.Normal("b0", 0, 1)
        b1 = pm.Normal("b1", 0, 1)
        sigma = pm.HalfNormal("sigma", 1)
        rho = pm.Beta("rho", 0.5, 0.5)
        theta = pm.Normal("theta", dims="area")
        phi_mainland = pm.ICAR("phi_mainland", W=W, dims="mainland")
        phi_island = pm.Normal("phi_island", dims="island")
        phi = pt.concatenate([phi_mainland / np.sqrt(scaling), phi_island])
        mixed = pm.Deterministic("mixed", pt.sqrt(1 - rho) * theta + pt.sqrt(rho) * phi, dims="area")
        mu = pt.exp(np.log(expected) + b0 + b1 * x + sigma * mixed)
        pm.Poisson("cases", mu, observed=cases, dims="area")
    return model


@entry(GROUP, "a latent `AR` under counts", "sigma_ar", reparameterize=no("state"))
def autoregressive(rng):
    """The correlations of `state` move with ρ, and coordinates need them fixed."""
    season = np.sin(2 * np.pi * np.arange(48) / 12)
    visits = rng.poisson(np.exp(2.5 + 0.4 * season + np.cumsum(rng.normal(0, 0.08, 48))))
    with pm.Model(coords={"month": np.arange(48)}) as model:
        level = pm.Normal("level", 2, 1)
        b_season = pm.Normal("b_season", 0, 0.5)
        rho = pm.Uniform("rho", -1, 1, shape=1)
        sigma_ar = pm.HalfNormal("sigma_ar", 0.5)
        state = pm.AR("state", rho=rho, sigma=sigma_ar, init_dist=pm.Normal.dist(0, 0.5), dims="month")
        pm.Poisson("visits", pm.math.exp(level + b_season * season + state), observed=visits, dims="month")
    return model


@entry(GROUP, "a second-order random walk, as two cumulative sums", "sigma_trend")
def second_order_walk(rng):
    age, tested = np.arange(30), rng.integers(20, 60, 30)
    positive = rng.binomial(tested, expit(-1.5 + np.sin(age / 8)))
    with pm.Model(coords={"age": age}) as model:
        intercept = pm.Normal("intercept", 0, 2)
        slope = pm.Normal("slope", 0, 0.2)
        sigma_trend = pm.HalfNormal("sigma_trend", 0.05)
        steps = pm.Normal("steps", dims="age")
        walk = (sigma_trend * steps).cumsum().cumsum()
        trend = pm.Deterministic("trend", walk - walk.mean(), dims="age")
        logit_p = intercept + slope * (age - age.mean()) + trend
        pm.Binomial("positive", n=tested, logit_p=logit_p, observed=positive, dims="age")
    return model


@entry(GROUP, "a latent GP under a binary outcome", "eta", reparameterize=no("f_rotated_"))
def latent_gp(rng):
    """The pilot cannot find a length scale, so a predictor with a GP keeps its coordinates."""
    x = np.sort(rng.uniform(0, 10, 40))
    with pm.Model() as model:
        ell = pm.InverseGamma("ell", mu=2, sigma=1)
        eta = pm.Exponential("eta", 1)
        gp = pm.gp.Latent(cov_func=eta**2 * pm.gp.cov.ExpQuad(1, ell))
        f = gp.prior("f", X=x[:, None])
        p = pm.Deterministic("p", pm.math.invlogit(pm.Normal("intercept", 0, 1) + f))
        pm.Bernoulli("y", p=p, observed=rng.binomial(1, expit(2 * np.sin(x))))
    return model


@entry(
    GROUP,
    "`HSGP`, beside weekday effects",
    "amplitude",
    "sd_weekday",
    reparameterize=no("f_hsgp_coeffs", "weekday_effect"),
)
def hsgp(rng):
    """The pilot cannot find a length scale, so a predictor with an HSGP keeps its coordinates."""
    day = np.arange(84)
    births = rng.normal(np.sin(day / 12) - 0.5 * (day % 7 > 4), 0.3)
    with pm.Model(coords={"day": day, "weekday": np.arange(7)}) as model:
        t = pm.Data("t", day[:, None] / 84)
        amplitude = pm.HalfNormal("amplitude", 1)
        ell = pm.LogNormal("ell", np.log(0.2), 0.5)
        gp = pm.gp.HSGP(m=[15], c=1.5, cov_func=amplitude**2 * pm.gp.cov.Matern52(1, ls=ell))
        f = gp.prior("f", X=t, dims="day")
        sd_weekday = pm.HalfNormal("sd_weekday", 0.5)
        weekday = pm.ZeroSumNormal("weekday_effect", sigma=sd_weekday, dims="weekday")
        mu = pm.Normal("intercept", 0, 1) + f + weekday[day % 7]
        pm.Normal("births", mu, pm.HalfNormal("sigma", 0.5), observed=births, dims="day")
    return model


@entry(GROUP, "a P-spline: `GaussianRandomWalk` weights on B-splines", "tau")
def spline(rng):
    year = np.linspace(0, 1, 70)
    B = BSpline.design_matrix(year, np.r_[[0] * 3, np.linspace(0, 1, 9), [1] * 3], 3).toarray()
    with pm.Model(coords={"basis": np.arange(B.shape[1])}) as model:
        a = pm.Normal("a", 100, 10)
        tau = pm.HalfCauchy("tau", 2)
        w = pm.GaussianRandomWalk("w", sigma=tau, init_dist=pm.Normal.dist(0, 5), dims="basis")
        mu = pm.Deterministic("mu", a + pm.math.dot(B, w))
        sigma = pm.Exponential("sigma", 0.2)
        pm.Normal("bloom", mu, sigma, observed=rng.normal(104 + 4 * np.sin(7 * year), 3))
    return model
