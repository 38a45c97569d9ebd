"""Effects that are not normal, not on the mean, in several likelihoods, or written with `pymc.dims`."""

import numpy as np
import pymc as pm
import pymc.dims as pmd

from tests.census.entry import entry, grouped, labels

GROUP = "Other effects"


@entry(GROUP, "Student-t effects in a meta-analysis", "tau")
def t_effects(rng):
    se, year = rng.uniform(0.1, 0.5, 18), rng.normal(size=18)
    log_odds_ratio = rng.normal(-0.3 + 0.2 * rng.standard_t(3, 18), se)
    with pm.Model(coords={"study": labels("study", 18)}) as model:
        mu = pm.Normal("mu", 0, 1)
        b_year = pm.Normal("b_year", 0, 0.5)
        tau = pm.HalfNormal("tau", 0.5)
        theta = pm.StudentT("theta", nu=4, mu=mu + b_year * year, sigma=tau, dims="study")
        pm.Normal("estimate", theta, se, observed=log_odds_ratio, dims="study")
    return model


@entry(GROUP, "Laplace effects: the Bayesian lasso", "b")
def lasso(rng):
    design = rng.normal(size=(60, 12))
    with pm.Model(coords={"feature": labels("x", 12)}) as model:
        X = pm.Data("X", design)
        b = pm.HalfCauchy("b", 1)
        coefs = pm.Laplace("coefs", 0, b, dims="feature")
        mu = pm.Normal("intercept", 0, 5) + X @ coefs
        pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=rng.normal(design[:, 0] - design[:, 3] / 2))
    return model


@entry(GROUP, "sds written as `exp(x)`, and a log variance", "log_sd_school", "log_var_rater")
def log_sds(rng):
    school, hours, eta = grouped(rng)
    rater = rng.integers(5, size=80)
    with pm.Model(coords={"school": labels("school", 8), "rater": labels("rater", 5)}) as model:
        sd_school = pm.Deterministic("sd_school", pm.math.exp(pm.Normal("log_sd_school", 0, 1)))
        a = pm.Normal("a", pm.Normal("a_bar", 0, 2), sd_school, dims="school")
        r = pm.math.exp(pm.Uniform("log_var_rater", -8, 4) / 2) * pm.Normal("z", dims="rater")
        mu = a[school] + r[rater] + pm.Normal("b", 0, 1) * hours
        pm.Normal("score", mu, pm.math.exp(pm.Normal("log_sigma", 0, 1)), observed=rng.normal(eta))
    return model


@entry(GROUP, "effects on the mean and on log σ", "sd_mean", "sd_log_sigma")
def location_scale(rng):
    person, stress, eta = grouped(rng, 8, 120)
    mood = rng.normal(eta, rng.lognormal(-0.3, 0.4, 8)[person])
    with pm.Model(coords={"person": labels("person", 8)}) as model:
        sd_mean = pm.HalfNormal("sd_mean", 1)
        sd_log_sigma = pm.HalfNormal("sd_log_sigma", 0.5)
        a = pm.Normal("a", pm.Normal("a_bar", 0, 2), sd_mean, dims="person")
        b = pm.Normal("b", 0, 1)
        log_sigma = pm.Normal("log_sigma_bar", 0, 1) + sd_log_sigma * pm.Normal("z", dims="person")
        sigma = pm.Deterministic("sigma", pm.math.exp(log_sigma), dims="person")
        pm.Normal("mood", a[person] + b * stress, sigma[person], observed=mood)
    return model


@entry(GROUP, "two likelihoods: home and away goals", "sd_attack", "sd_defence")
def football(rng):
    home, away = np.nonzero(1 - np.eye(8))
    strength = rng.normal(0, 0.3, 8)
    edge = strength[home] - strength[away]
    with pm.Model(coords={"team": labels("team", 8), "match": np.arange(56)}) as model:
        h = pm.Data("home_team", home, dims="match")
        a = pm.Data("away_team", away, dims="match")
        intercept = pm.Normal("intercept", 0, 1)
        advantage = pm.Normal("advantage", 0, 0.5)
        sd_attack = pm.HalfNormal("sd_attack", 1)
        sd_defence = pm.HalfNormal("sd_defence", 1)
        attack_raw = pm.Normal("attack_raw", 0, sd_attack, dims="team")
        defence_raw = pm.Normal("defence_raw", 0, sd_defence, dims="team")
        attack = pm.Deterministic("attack", attack_raw - attack_raw.mean(), dims="team")
        defence = pm.Deterministic("defence", defence_raw - defence_raw.mean(), dims="team")
        home_rate = pm.math.exp(intercept + advantage + attack[h] - defence[a])
        away_rate = pm.math.exp(intercept + attack[a] - defence[h])
        pm.Poisson("home_goals", home_rate, observed=rng.poisson(np.exp(0.4 + edge)), dims="match")
        pm.Poisson("away_goals", away_rate, observed=rng.poisson(np.exp(0.1 - edge)), dims="match")
    return model


@entry(GROUP, "`pymc.dims`: indexed effects", "sd_clinic")
def dims_indexed(rng):
    clinic, dose, eta = grouped(rng)
    with pm.Model(coords={"clinic": labels("clinic", 8), "patient": np.arange(80)}) as model:
        x = pmd.Data("dose", dose, dims="patient")
        clinic_idx = pmd.Data("clinic_idx", clinic, dims="patient")
        outcome = pmd.Data("outcome", rng.normal(eta), dims="patient")
        intercept = pmd.Normal("intercept", 0, 2)
        slope = pmd.Normal("slope", 0, 1)
        sd_clinic = pmd.HalfNormal("sd_clinic", 1)
        u = pmd.Normal("u", 0, sd_clinic, dims="clinic")
        mu = pmd.Deterministic("mu", intercept + slope * x + u.isel(clinic=clinic_idx))
        pmd.Normal("y", mu, pmd.HalfNormal("sigma", 1), observed=outcome)
    return model


@entry(GROUP, "`pymc.dims`: a table of counts, by broadcasting", "sd_site", "sd_year")
def dims_broadcast(rng):
    table = rng.poisson(np.exp(2 + rng.normal(0, 0.5, (9, 1)) + rng.normal(0, 0.2, 6)))
    with pm.Model(coords={"site": labels("site", 9), "year": np.arange(2015, 2021)}) as model:
        counts = pmd.Data("counts", table, dims=("site", "year"))
        sd_site = pmd.HalfNormal("sd_site", 1)
        sd_year = pmd.HalfNormal("sd_year", 0.5)
        site = sd_site * pmd.Normal("z_site", dims="site")
        year = pmd.ZeroSumNormal("year_effect", sigma=sd_year, core_dims="year")
        pmd.Poisson("birds", pmd.math.exp(pmd.Normal("intercept", 2, 1) + site + year), observed=counts)
    return model
