"""Varying effects under each likelihood beyond the normal, the logistic and the Poisson."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit, ndtr, softmax

from tests.census.entry import entry, grouped, labels

GROUP = "Likelihoods"


@entry(GROUP, "Student-t, with ν estimated", "sigma_firm")
def student_t(rng):
    firm, size, eta = grouped(rng)
    with pm.Model(coords={"firm": labels("firm", 8)}) as model:
        x = pm.Data("x", size)
        intercept = pm.Normal("intercept", 0, 5)
        slope = pm.Normal("slope", 0, 2)
        sigma_firm = pm.HalfNormal("sigma_firm", 2)
        z = pm.Normal("z", dims="firm")
        mu = pm.Deterministic("mu", intercept + slope * x + (sigma_firm * z)[firm])
        nu = pm.Gamma("nu", 2, 0.1)
        sigma = pm.HalfCauchy("sigma", 2)
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=eta + rng.standard_t(3, 80))
    return model


@entry(GROUP, "beta, by mean and precision", "sd_site")
def beta(rng):
    site, rain, eta = grouped(rng)
    cover = rng.beta(15 * expit(eta), 15 * expit(-eta))
    with pm.Model(coords={"site": labels("site", 8), "plot": np.arange(80)}) as model:
        b0 = pm.Normal("b0", 0, 1.5)
        b_rain = pm.Normal("b_rain", 0, 1)
        sd_site = pm.Exponential("sd_site", 1)
        u = pm.Normal("u", 0, sd_site, dims="site")
        mu = pm.Deterministic("mu", pm.math.sigmoid(b0 + b_rain * rain + u[site]), dims="plot")
        phi = pm.Gamma("phi", 4, 0.2)
        pm.Beta("cover", alpha=mu * phi, beta=(1 - mu) * phi, observed=cover, dims="plot")
    return model


@entry(GROUP, "ordered logit, with people and stories crossed", "sigma_person", "sigma_story")
def ordered_logit(rng):
    person, _, eta = grouped(rng, 10, 120)
    story, action = rng.integers(6, size=120), rng.binomial(1, 0.5, 120)
    response = np.digitize(eta - 0.5 * action + rng.logistic(size=120), [-1.5, -0.5, 0.5, 1.5])
    coords = {"person": labels("id", 10), "story": labels("story", 6), "cutpoint": np.arange(4)}
    with pm.Model(coords=coords) as model:
        cutpoints = pm.Normal(
            "cutpoints",
            0,
            1.5,
            transform=pm.distributions.transforms.ordered,
            initval=np.linspace(-2, 2, 4),
            dims="cutpoint",
        )
        b_action = pm.Normal("b_action", 0, 0.5)
        sigma_person = pm.Exponential("sigma_person", 1)
        sigma_story = pm.Exponential("sigma_story", 1)
        z_person = pm.Normal("z_person", dims="person")
        z_story = pm.Normal("z_story", dims="story")
        phi = b_action * action + z_person[person] * sigma_person + z_story[story] * sigma_story
        pm.OrderedLogistic("response", eta=phi, cutpoints=cutpoints, observed=response)
    return model


@entry(GROUP, "ordered probit, with cutpoints from a Dirichlet", "sd_manager")
def ordered_probit(rng):
    manager, salary, eta = grouped(rng)
    rating = np.digitize(rng.normal(1.5 + eta), [0.5, 1.5, 2.5])
    with pm.Model(coords={"manager": labels("manager", 8)}) as model:
        gaps = pm.Dirichlet("gaps", np.ones(2))
        cutpoints = pm.Deterministic("cutpoints", pt.concatenate([[0.0], 3 * pt.cumsum(gaps)]))
        intercept = pm.Normal("intercept", 1.5, 2)
        b_salary = pm.Normal("b_salary", 0, 1)
        sd_manager = pm.HalfNormal("sd_manager", 1)
        u = pm.Normal("u", 0, sd_manager, dims="manager")
        latent = intercept + b_salary * salary + u[manager]
        pm.OrderedProbit("rating", eta=latent, cutpoints=cutpoints, compute_p=False, observed=rating)
    return model


@entry(GROUP, "categorical, with a reference class and an sd for each other", "sd_region")
def categorical(rng):
    region, income, eta = grouped(rng, 8, 100)
    choice = np.argmax(np.c_[np.zeros(100), eta, -eta / 2] + rng.gumbel(size=(100, 3)), axis=1)
    with pm.Model(coords={"region": labels("region", 8), "mode": ["bus", "train"]}) as model:
        alpha = pm.Normal("alpha", 0, 1.5, dims="mode")
        b_income = pm.Normal("b_income", 0, 1, dims="mode")
        sd_region = pm.HalfNormal("sd_region", 1, dims="mode")
        z = pm.Normal("z", dims=("region", "mode"))
        utility = alpha + income[:, None] * b_income + (z * sd_region)[region]
        p = pm.math.softmax(pt.concatenate([pt.zeros((100, 1)), utility], axis=1), axis=1)
        pm.Categorical("choice", p=p, observed=choice)
    return model


@entry(GROUP, "multinomial, with zero-sum effects", "sd_pollster")
def multinomial(rng):
    pollster, size = np.arange(30) % 6, rng.integers(200, 600, 30)
    support = softmax(rng.normal([0.6, 0.4, -0.3, -0.7], 0.2, (6, 4)), axis=1)
    votes = rng.multinomial(size, support[pollster])
    coords = {"pollster": labels("house", 6), "party": list("ABCD"), "poll": np.arange(30)}
    with pm.Model(coords=coords) as model:
        baseline = pm.ZeroSumNormal("baseline", sigma=1, dims="party")
        sd_pollster = pm.HalfNormal("sd_pollster", 0.3)
        house = pm.ZeroSumNormal("house", sigma=sd_pollster, dims=("pollster", "party"))
        share = pm.math.softmax(baseline + house[pollster], axis=-1)
        share = pm.Deterministic("share", share, dims=("poll", "party"))
        pm.Multinomial("votes", n=size, p=share, observed=votes, dims=("poll", "party"))
    return model


@entry(GROUP, "probit: signal detection", "sd_bias", "sd_sensitivity")
def probit(rng):
    subject, _, eta = grouped(rng, 8, 120)
    signal = rng.choice([-0.5, 0.5], 120)
    said_yes = rng.binomial(1, ndtr(eta / 2 + 1.2 * signal))
    with pm.Model(coords={"subject": labels("subject", 8)}) as model:
        sd_bias = pm.HalfNormal("sd_bias", 1)
        sd_sensitivity = pm.HalfNormal("sd_sensitivity", 1)
        bias = pm.Normal("bias", pm.Normal("mu_bias", 0, 1), sd_bias, dims="subject")
        d_prime = pm.Normal("d_prime", pm.Normal("mu_d", 1, 1), sd_sensitivity, dims="subject")
        pm.Bernoulli("yes", p=pm.math.invprobit(d_prime[subject] * signal - bias[subject]), observed=said_yes)
    return model


@entry(GROUP, "cloglog, written out, with an exposure", "sd_herd")
def cloglog(rng):
    herd, age, eta = grouped(rng)
    years = rng.uniform(0.5, 2, 80)
    infected = rng.binomial(1, -np.expm1(-years * np.exp(eta - 1)))
    with pm.Model(coords={"herd": labels("herd", 8)}) as model:
        a = pm.Normal("a", -1, 1)
        b_age = pm.Normal("b_age", 0, 0.5)
        sd_herd = pm.HalfNormal("sd_herd", 0.5)
        z = pm.Normal("z", dims="herd")
        log_hazard = a + b_age * age + sd_herd * z[herd] + np.log(years)
        pm.Bernoulli("infected", p=1 - pm.math.exp(-pm.math.exp(log_hazard)), observed=infected)
    return model


@entry(GROUP, "exponential waiting times", "sigma_shelter")
def exponential(rng):
    shelter, _, eta = grouped(rng)
    colour = rng.integers(2, size=80)
    days = rng.exponential(np.exp(3.5 + eta + 0.2 * colour))
    with pm.Model(coords={"shelter": labels("shelter", 8), "colour": ["other", "black"]}) as model:
        a = pm.Normal("a", 3, 1, dims="colour")
        sigma_shelter = pm.Exponential("sigma_shelter", 1)
        u = pm.Normal("u", 0, sigma_shelter, dims="shelter")
        mu = pm.math.exp(a[colour] + u[shelter])
        pm.Exponential("days", lam=1 / mu, observed=days)
    return model


@entry(GROUP, "right-censored Weibull, with frailties", "sd_frailty")
def weibull_censored(rng):
    centre, dose, eta = grouped(rng)
    time, follow_up = np.exp(2 + eta) * rng.weibull(1.5, 80), rng.uniform(6, 20, 80)
    with pm.Model(coords={"centre": labels("centre", 8), "patient": np.arange(80)}) as model:
        x = pm.Data("dose", dose, dims="patient")
        b0 = pm.Normal("b0", 2, 2)
        b_dose = pm.Normal("b_dose", 0, 1)
        sd_frailty = pm.HalfNormal("sd_frailty", 1)
        frailty = pm.Normal("frailty", 0, sd_frailty, dims="centre")
        shape = pm.Gamma("shape", 3, 2)
        latent = pm.Weibull.dist(alpha=shape, beta=pm.math.exp(b0 + b_dose * x + frailty[centre]))
        seen = np.minimum(time, follow_up)
        pm.Censored("time", latent, lower=None, upper=follow_up, observed=seen, dims="patient")
    return model


@entry(GROUP, "gamma, by mean and sd", "sd_region")
def gamma(rng):
    region, age, eta = grouped(rng)
    with pm.Model(coords={"region": labels("region", 8)}) as model:
        intercept = pm.Normal("intercept", 1, 2)
        b_age = pm.Normal("b_age", 0, 1)
        sd_region = pm.HalfNormal("sd_region", 1)
        z = pm.Normal("z", dims="region")
        mu = pm.math.exp(intercept + b_age * age + z[region] * sd_region)
        sigma = pm.HalfNormal("sigma", 3)
        pm.Gamma("claim", mu=mu, sigma=sigma, observed=rng.gamma(4, np.exp(1 + eta) / 4))
    return model


@entry(GROUP, "zero-inflated Poisson, with an exposure", "sd_lake")
def zero_inflated(rng):
    lake, bait, eta = grouped(rng)
    hours = rng.uniform(1, 6, 80)
    fish = rng.binomial(1, 0.7, 80) * rng.poisson(hours * np.exp(eta))
    with pm.Model(coords={"lake": labels("lake", 8), "trip": np.arange(80)}) as model:
        exposure = pm.Data("hours", hours, dims="trip")
        psi = pm.Beta("psi", 2, 2)
        a = pm.Normal("a", 0, 1)
        b_bait = pm.Normal("b_bait", 0, 0.5)
        sd_lake = pm.HalfNormal("sd_lake", 1)
        u = pm.Deterministic("u", sd_lake * pm.Normal("z", dims="lake"), dims="lake")
        rate = exposure * pm.math.exp(a + b_bait * bait + u[lake])
        pm.ZeroInflatedPoisson("fish", psi=psi, mu=rate, observed=fish, dims="trip")
    return model


@entry(GROUP, "hurdle log-normal, with effects on both parts", "sd_buy", "sd_amount")
def hurdle(rng):
    store, loyalty, eta = grouped(rng, 8, 100)
    spend = rng.binomial(1, expit(0.5 + eta)) * rng.lognormal(3 + eta, 0.5)
    with pm.Model(coords={"store": labels("store", 8)}) as model:
        sd_buy = pm.HalfNormal("sd_buy", 1)
        sd_amount = pm.HalfNormal("sd_amount", 1)
        a_buy = pm.Normal("a_buy", pm.Normal("mu_buy", 0, 1.5), sd_buy, dims="store")
        a_amount = pm.Normal("a_amount", pm.Normal("mu_amount", 3, 1), sd_amount, dims="store")
        b = pm.Normal("b", 0, 1, shape=2)
        pm.HurdleLogNormal(
            "spend",
            psi=pm.math.invlogit(a_buy[store] + b[0] * loyalty),
            mu=a_amount[store] + b[1] * loyalty,
            sigma=pm.HalfNormal("sigma", 1),
            observed=spend,
        )
    return model


@entry(GROUP, "truncated normal", "sd_unit")
def truncated(rng):
    unit, x, eta = grouped(rng, 8, 120)
    height = rng.normal(170 + 5 * eta, 6)
    kept = height > 163
    with pm.Model(coords={"unit": labels("unit", 8)}) as model:
        intercept = pm.Normal("intercept", 170, 10)
        slope = pm.Normal("slope", 0, 5)
        sd_unit = pm.HalfNormal("sd_unit", 5)
        u = pm.Normal("u", 0, sd_unit, dims="unit")
        sigma = pm.HalfNormal("sigma", 10)
        everyone = pm.Normal.dist(intercept + slope * x[kept] + u[unit[kept]], sigma)
        pm.Truncated("height", everyone, lower=163, observed=height[kept])
    return model


@entry(GROUP, "a gamma with the inverse link, by its rate", "sd_batch")
def clotting(rng):
    batch, dose, eta = grouped(rng)
    time = rng.gamma(10, 1 / (10 * (6 + 0.8 * eta)))
    with pm.Model(coords={"batch": labels("batch", 8)}) as model:
        sd_batch = pm.HalfNormal("sd_batch", 1)
        a = pm.Normal("a", pm.Normal("a_bar", 5, 3), sd_batch, dims="batch")
        shape = pm.Gamma("shape", 2, 0.2)
        pm.Gamma("time", shape, shape * (a[batch] + pm.Normal("b", 0, 1) * dose), observed=time)
    return model


@entry(GROUP, "survey weights, through a `Potential`", "sd_state")
def weighted(rng):
    state, age, eta = grouped(rng, 10, 120)
    vote, weight = rng.binomial(1, expit(eta)), rng.gamma(5, 0.2, 120)
    with pm.Model(coords={"state": labels("state", 10)}) as model:
        intercept = pm.Normal("intercept", 0, 1.5)
        b_age = pm.Normal("b_age", 0, 1)
        sd_state = pm.HalfNormal("sd_state", 1)
        z = pm.Normal("z", dims="state")
        answer = pm.Bernoulli.dist(logit_p=intercept + b_age * age + sd_state * z[state])
        pm.Potential("weighted_likelihood", weight * pm.logp(answer, vote))
    return model
