"""Several effects for each group, in the common spellings."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from tests.census.entry import entry, grouped, labels

GROUP = "Correlated and vector effects"


@entry(GROUP, "`LKJCholeskyCov` through `MvNormal`", "chol_cov")
def lkj_centred(rng):
    subject, days = np.repeat(np.arange(10), 8), np.tile(np.arange(8), 10)
    reaction = rng.normal(rng.normal(250, 25, 10)[subject] + rng.normal(10, 6, 10)[subject] * days, 25)
    with pm.Model(coords={"subject": labels("subject", 10), "effect": ["intercept", "slope"]}) as model:
        chol, _, _ = pm.LKJCholeskyCov("chol_cov", n=2, eta=2, sd_dist=pm.Exponential.dist(1 / 25, shape=2))
        mean = pm.Normal("mean", [250, 0], [50, 20], dims="effect")
        ab = pm.MvNormal("ab", mu=mean, chol=chol, dims=("subject", "effect"))
        sigma = pm.HalfNormal("sigma", 50)
        pm.Normal("reaction", ab[subject, 0] + ab[subject, 1] * days, sigma, observed=reaction)
    return model


@entry(GROUP, "`LKJCholeskyCov`, as `dot(chol, z).T`", "chol")
def lkj_dot(rng):
    district, _, eta = grouped(rng, 12, 150)
    urban = rng.binomial(1, 0.4, 150)
    use = rng.binomial(1, expit(eta - 0.6 + 0.7 * urban))
    coords = {"district": labels("district", 12), "param": ["a", "b"], "woman": np.arange(150)}
    with pm.Model(coords=coords) as model:
        d = pm.Data("district_idx", district, dims="woman")
        u = pm.Data("urban", urban, dims="woman")
        chol, corr, _ = pm.LKJCholeskyCov("chol", n=2, eta=4, sd_dist=pm.Exponential.dist(1))
        pm.Deterministic("rho", corr[0, 1])
        z = pm.Normal("z", 0, 1, dims=("param", "district"))
        v = pm.Deterministic("v", pt.dot(chol, z).T, dims=("district", "param"))
        a_bar = pm.Normal("a_bar", 0, 1)
        b_bar = pm.Normal("b_bar", 0, 1)
        pm.Bernoulli("use", logit_p=a_bar + v[d, 0] + (b_bar + v[d, 1]) * u, observed=use, dims="woman")
    return model


@entry(GROUP, "packed `LKJCholeskyCov`, as `z @ chol.T` on a design matrix", "packed")
def lkj_matmul(rng):
    store, price, eta = grouped(rng, 10, 120)
    design = np.c_[np.ones(120), price, rng.binomial(1, 0.3, 120)]
    sales = rng.negative_binomial(6, 6 / (6 + np.exp(2 + eta)))
    with pm.Model(coords={"store": labels("store", 10), "term": ["one", "price", "promotion"]}) as model:
        X = pm.Data("X", design)
        sd_dist = pm.HalfNormal.dist([1, 0.5, 0.5])
        packed = pm.LKJCholeskyCov("packed", n=3, eta=2, sd_dist=sd_dist, compute_corr=False)
        chol = pm.expand_packed_triangular(3, packed)
        mean = pm.Normal("mean", 0, 2, dims="term")
        z = pm.Normal("z", dims=("store", "term"))
        coefs = pm.Deterministic("coefs", mean + z @ chol.T, dims=("store", "term"))
        mu = pm.math.exp((X * coefs[store]).sum(axis=-1))
        pm.NegativeBinomial("sales", mu=mu, alpha=pm.Exponential("alpha", 0.2), observed=sales)
    return model


@entry(GROUP, "cafés: `LKJCorr` and a vector of sds", "sigma_cafe")
def cafes(rng):
    cafe, afternoon = np.repeat(np.arange(10), 8), np.tile([0, 1], 40)
    true = rng.multivariate_normal([3.5, -1], [[1, -0.35], [-0.35, 0.25]], 10)
    wait = rng.normal(true[cafe, 0] + true[cafe, 1] * afternoon, 0.5)
    with pm.Model(coords={"cafe": labels("cafe", 10), "effect": ["morning", "change"]}) as model:
        a = pm.Normal("a", 5, 2)
        b = pm.Normal("b", -1, 0.5)
        sigma_cafe = pm.Exponential("sigma_cafe", 1, dims="effect")
        chol_rho = pm.LKJCorr("chol_rho", n=2, eta=2)
        rho = pm.Deterministic("Rho", chol_rho @ chol_rho.T)
        cov = pt.diag(sigma_cafe) @ rho @ pt.diag(sigma_cafe)
        ab = pm.MvNormal("ab", mu=pt.stack([a, b]), cov=cov, dims=("cafe", "effect"))
        sigma = pm.Exponential("sigma", 1)
        pm.Normal("wait", ab[cafe, 0] + ab[cafe, 1] * afternoon, sigma, observed=wait)
    return model


@entry(GROUP, "chimpanzees: two LKJ blocks of four treatments", "chol_actor", "chol_block")
def two_lkj_blocks(rng):
    actor, block, treatment = np.indices((7, 6, 4)).reshape(3, -1)
    pulled = rng.binomial(1, expit(rng.normal(0.3, 1.2, 7)[actor] + 0.3 * (treatment % 2)))
    coords = {"actor": labels("actor", 7), "block": np.arange(6), "treatment": ["RN", "LN", "RP", "LP"]}
    with pm.Model(coords=coords) as model:
        g = pm.Normal("g", 0, 1, dims="treatment")
        effects = {}
        for by in ("actor", "block"):
            chol, _, _ = pm.LKJCholeskyCov(f"chol_{by}", n=4, eta=2, sd_dist=pm.Exponential.dist(1, size=4))
            z = pm.Normal(f"z_{by}", dims=("treatment", by))
            effects[by] = pm.Deterministic(f"{by}_effect", (chol @ z).T, dims=(by, "treatment"))
        logit_p = g[treatment] + effects["actor"][actor, treatment] + effects["block"][block, treatment]
        pm.Binomial("pulled_left", n=1, p=pm.math.invlogit(logit_p), observed=pulled)
    return model


@entry(GROUP, "independent slopes, with a vector of sds", "tau")
def vector_of_sds(rng):
    school, x, eta = grouped(rng, 10, 120)
    X = np.c_[np.ones(120), x, rng.normal(size=120)]
    with pm.Model(coords={"school": labels("school", 10), "term": ["one", "ses", "homework"]}) as model:
        mu = pm.Normal("mu", 0, 2, dims="term")
        tau = pm.HalfStudentT("tau", nu=3, sigma=1, dims="term")
        beta = pm.Normal("beta", mu, tau, dims=("school", "term"))
        sigma = pm.HalfNormal("sigma", 2)
        pm.Normal("maths", pm.math.sum(beta[school] * X, axis=1), sigma, observed=rng.normal(eta))
    return model
