"""Bambi models, most of them with its default priors."""

import bambi as bmb
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

from tests.census.entry import entry, grouped, labels, no

GROUP = "Bambi"


def frame(rng, rows=100):
    """Two crossed factors, a covariate and a treatment, and a predictor to draw a response from."""
    site, x, eta = grouped(rng, 8, rows)
    item, treated = rng.integers(6, size=rows), rng.integers(2, size=rows)
    data = pd.DataFrame(
        {
            "site": np.take(labels("site", 8), site),
            "item": np.take(labels("item", 6), item),
            "x": x,
            "arm": np.take(["control", "treated"], treated),
        }
    )
    return data, eta + rng.normal(0, 0.3, 6)[item] + 0.3 * treated


@entry(GROUP, "varying intercepts and slopes", "1|site_sigma", "x|site_sigma")
def bambi_slopes(rng):
    data, eta = frame(rng)
    return bmb.Model("y ~ x + (x | site)", data.assign(y=rng.normal(250 + 30 * eta, 25)))


@entry(GROUP, "logistic, with crossed effects", "1|site_sigma", "arm|site_sigma", "1|item_sigma")
def bambi_crossed(rng):
    data, eta = frame(rng)
    data["answer"] = np.where(rng.random(100) < expit(eta), "yes", "no")
    return bmb.Model("answer['yes'] ~ x + arm + (arm | site) + (1 | item)", data, family="bernoulli")


@entry(GROUP, "negative binomial, nested and centred, with an offset", "1|site_sigma", "1|site:item_sigma")
def bambi_nested(rng):
    data, eta = frame(rng)
    data["days"] = rng.integers(5, 30, 100)
    data["y"] = rng.negative_binomial(4, 4 / (4 + data["days"] * np.exp(eta - 1)))
    formula = "y ~ scale(x) + offset(log(days)) + (1 | site) + (1 | site:item)"
    return bmb.Model(formula, data, family="negativebinomial", noncentered=False)


@entry(GROUP, "Student-t, with the user's priors", "1|site_sigma", named=["1|site"])
def bambi_t(rng):
    data, eta = frame(rng)
    priors = {
        "1|site": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=1)),
        "nu": bmb.Prior("Gamma", alpha=3, beta=0.5),
    }
    data["y"] = eta + rng.standard_t(3, 100)
    return bmb.Model("y ~ x * arm + (1 | site)", data, family="t", priors=priors)


@entry(GROUP, "beta", "1|site_sigma")
def bambi_beta(rng):
    data, eta = frame(rng)
    data["y"] = rng.beta(20 * expit(eta), 20 * expit(-eta))
    return bmb.Model("y ~ x + (1 | site)", data, family="beta")


@entry(GROUP, "cumulative logit", "1|site_sigma", "1|item_sigma")
def bambi_cumulative(rng):
    data, eta = frame(rng)
    codes = np.digitize(eta + rng.logistic(size=100), [-1, 0.2, 1.4])
    data["rating"] = pd.Categorical.from_codes(codes, ["poor", "fair", "good", "great"], ordered=True)
    return bmb.Model("rating ~ 0 + x + (1 | site) + (1 | item)", data, family="cumulative")


@entry(GROUP, "categorical", "1|site_sigma")
def bambi_categorical(rng):
    data, eta = frame(rng)
    utility = np.c_[np.zeros(100), eta, -eta] + rng.gumbel(size=(100, 3))
    data["food"] = np.take(["fish", "insects", "other"], utility.argmax(axis=1))
    return bmb.Model("food ~ x + (1 | site)", data, family="categorical")


@entry(GROUP, "multinomial", "1|site_sigma")
def bambi_multinomial(rng):
    data, eta = frame(rng, 50)
    data[["oak", "ash", "elm"]] = rng.multinomial(25, softmax(np.c_[np.zeros(50), eta, -eta], axis=1))
    return bmb.Model("counts(oak, ash, elm) ~ x + (1 | site)", data, family="multinomial")


@entry(GROUP, "probit", "1|site_sigma")
def bambi_probit(rng):
    data, eta = frame(rng)
    data["y"] = rng.binomial(1, ndtr(eta))
    return bmb.Model("y ~ x + arm + (1 | site)", data, family="bernoulli", link="probit")


@entry(GROUP, "binomial, with the cloglog link", "1|site_sigma")
def bambi_cloglog(rng):
    data, eta = frame(rng, 50)
    data["n"] = rng.integers(20, 60, 50)
    data["killed"] = rng.binomial(data["n"], -np.expm1(-np.exp(eta - 0.7)))
    return bmb.Model("p(killed, n) ~ x + (1 | site)", data, family="binomial", link="cloglog")


@entry(GROUP, "gamma, with the log link", "1|site_sigma")
def bambi_gamma(rng):
    data, eta = frame(rng)
    data["cost"] = rng.gamma(3, np.exp(2 + eta) / 3)
    return bmb.Model("cost ~ x + arm + (1 | site)", data, family="gamma", link="log")


@entry(GROUP, "gamma, with its default inverse link", "1|site_sigma")
def bambi_inverse(rng):
    data, eta = frame(rng)
    data["cost"] = rng.gamma(8, 1 / (8 * (10 + 1.5 * eta)))
    priors = {"Intercept": bmb.Prior("Normal", mu=10, sigma=5)}  # Bambi's own starts where there is no mean.
    return bmb.Model("cost ~ x + arm + (1 | site)", data, family="gamma", priors=priors)


@entry(GROUP, "Wald, with its default inverse squared link", "1|site_sigma")
def bambi_wald(rng):
    data, eta = frame(rng)
    data["time"] = rng.wald((10 + 1.5 * eta) ** -0.5, 5)
    priors = {"Intercept": bmb.Prior("Normal", mu=10, sigma=5)}
    return bmb.Model("time ~ x + (1 | site)", data, family="wald", priors=priors)


@entry(GROUP, "censored Weibull", "1|site_sigma")
def bambi_weibull(rng):
    data, eta = frame(rng)
    time = np.exp(1 + eta) * rng.weibull(1.4, 100)
    data = data.assign(time=np.minimum(time, 5), status=np.where(time > 5, "right", "none"))
    return bmb.Model("censored(time, status) ~ arm + (1 | site)", data, family="weibull", link="log")


@entry(GROUP, "truncated normal", "1|site_sigma", named=["1|site"])
def bambi_truncated(rng):
    data, eta = frame(rng)
    data["y"] = rng.normal(1 + eta)
    # Bambi's default priors would be scaled by the infinite upper bound too, and be NaN.
    priors = {
        "Intercept": bmb.Prior("Normal", mu=0, sigma=2),
        "x": bmb.Prior("Normal", mu=0, sigma=1),
        "1|site": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1)),
        "sigma": bmb.Prior("HalfNormal", sigma=1),
    }
    return bmb.Model("truncated(y, lb=0) ~ x + (1 | site)", data[data["y"] > 0], priors=priors)


@entry(GROUP, "weighted Poisson", "1|site_sigma")
def bambi_weighted(rng):
    data, eta = frame(rng)
    data = data.assign(y=rng.poisson(np.exp(1 + eta)), w=rng.gamma(5, 0.2, 100))
    return bmb.Model("weighted(y, w) ~ x + (1 | site)", data, family="poisson")


@entry(GROUP, "zero-inflated negative binomial, with a formula for ψ", "1|site_sigma")
def bambi_zero_inflated(rng):
    data, eta = frame(rng)
    data["y"] = rng.binomial(1, 0.7, 100) * rng.negative_binomial(4, 4 / (4 + np.exp(1.5 + eta)))
    formula = bmb.Formula("y ~ x + (1 | site)", "psi ~ arm")
    return bmb.Model(formula, data, family="zero_inflated_negativebinomial")


@entry(GROUP, "hurdle Poisson", "1|site_sigma")
def bambi_hurdle(rng):
    data, eta = frame(rng)
    data["y"] = rng.binomial(1, 0.6, 100) * (1 + rng.poisson(np.exp(0.8 + eta)))
    return bmb.Model("y ~ x + (1 | site)", data, family="hurdle_poisson")


@entry(GROUP, "distributional: effects on μ and on log σ", "1|site_sigma", "sigma_1|site_sigma")
def bambi_distributional(rng):
    data, eta = frame(rng)
    data["y"] = rng.normal(eta, rng.lognormal(0, 0.4, 8)[pd.factorize(data["site"])[0]])
    return bmb.Model(bmb.Formula("y ~ x + (1 | site)", "sigma ~ arm + (1 | site)"), data)


@entry(
    GROUP,
    "`hsgp()`, beside varying intercepts",
    "smooth_sigma",
    "1|site_sigma",
    named=["smooth", "1|site"],
    reparameterize=no("smooth_weights_raw", "1|site_offset"),
)
def bambi_hsgp(rng):
    """The pilot cannot find a length scale, so a predictor with an HSGP keeps its coordinates."""
    data, eta = frame(rng)
    data["y"] = rng.normal(eta + np.sin(2 * data["x"]), 0.4)
    term = "hsgp(x, m=12, c=1.5)"
    prior = {"sigma": bmb.Prior("Exponential", lam=1), "ell": bmb.Prior("InverseGamma", mu=1, sigma=0.5)}
    model = bmb.Model(f"y ~ {term} + (1 | site)", data, priors={term: prior})
    model.set_alias({term: "smooth"})
    return model


@entry(GROUP, "log-normal, with a fixed spline", "1|site_sigma")
def bambi_spline(rng):
    data, eta = frame(rng)
    data["y"] = rng.lognormal(eta + np.cos(data["x"]), 0.4)
    return bmb.Model("y ~ bs(x, df=5) + (1 | site)", data, family="lognormal")
