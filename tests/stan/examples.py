"""Data for each program in stan_models/, and its model in SciPy and in PyMC."""

from types import SimpleNamespace
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import predcp
from tests.helpers import ROOT, python_blocks

FOLDER = ROOT / "stan_models"
NAMES = sorted(path.stem for path in FOLDER.glob("*.stan"))


def horseshoe_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5))
    y = (rng.logistic(size=40) < 1.5 * X[:, 0] - 1).astype(int)
    return {"N": 40, "D": 5, "X": X, "y": y, "slab_scale": 2, "slab_df": 4}


def intercepts_data():
    rng = np.random.default_rng(0)
    group = np.arange(30) % 6
    return {"N": 30, "J": 6, "group": group + 1, "y": rng.normal(1 + rng.normal(0, 0.7, 6)[group])}


def poisson_data():
    rng = np.random.default_rng(0)
    group, X, exposure = np.arange(150) % 25, rng.normal(size=(150, 1)), rng.uniform(1, 5, 150)
    effects = rng.normal(0, 0.5, 25)
    y = rng.poisson(exposure * np.exp(0.4 * X[:, 0] + effects[group]))
    data = {"N": 150, "D": 1, "J": 25, "X": X, "exposure": exposure, "group": group + 1, "y": y}
    return data | {"true_effects": effects}


def network_data():
    x = np.linspace(-1.7, 1.7, 30)
    y = np.abs(x) - 0.85 + np.random.default_rng(0).normal(0, 0.2, 30)
    return {"N": 30, "D": 1, "width": 3, "depth": 2, "X": x[:, None], "y": y}


def budget_data():
    rng = np.random.default_rng(0)
    site, year = np.divmod(np.arange(48), 6)
    x, trials = rng.normal(0.5, 1, 48), rng.integers(1, 9, 48)
    eta = -0.5 + rng.normal(0, 0.8, 8)[site] + rng.normal(0, 0.3, 6)[year] + rng.normal(0.5, 0.3, 8)[site] * x
    data = {"N": 48, "sites": 8, "years": 6, "site": site + 1, "year": year + 1, "x": x, "trials": trials}
    return data | {"y": rng.binomial(trials, special.expit(eta))}


def ordinal_data():
    rng = np.random.default_rng(0)
    rater, item = np.divmod(np.arange(180), 12)
    x = rng.normal(0.5, 1, 180)
    eta = 0.7 * x + rng.normal(0, 1, 15)[rater] + rng.normal(0, 0.5, 12)[item]
    y = np.digitize(rng.logistic(eta), [-1, 0.5, 2])
    data = {"N": 180, "classes": 4, "raters": 15, "items": 12, "x": x}
    return data | {"rater": rater + 1, "item": item + 1, "y": y + 1}


def regression_data():
    """The columns are an age, the dummies of a factor with a rare level, and a basis of two."""
    rng = np.random.default_rng(0)
    age, level, x, group = (
        rng.normal(50, 9, 60),
        np.digitize(np.arange(60), [35, 55]),
        rng.random(60),
        np.arange(60) % 6,
    )
    X = np.c_[age, level == 1, level == 2, x * (1 - x), x**3]
    y = rng.normal(300 + 2 * age + rng.normal(0, 15, 6)[group], 20)
    return {"N": 60, "D": 5, "J": 6, "X": X, "term": np.array([1, 2, 2, 3, 3]), "group": group + 1, "y": y}


def laplacian(areas, node1, node2):
    differences = np.eye(areas)[np.array(node1, int) - 1] - np.eye(areas)[np.array(node2, int) - 1]
    return differences.T @ differences


# A lattice of 5 by 6, an area without neighbours, and a chain of 4.
ISLANDS = [slice(0, 30), slice(30, 31), slice(31, 35)]


def bym2_data():
    rng, grid = np.random.default_rng(0), np.arange(1, 31).reshape(5, 6)
    node1 = np.r_[grid[1:].ravel(), grid[:, :-1].ravel(), 32, 33, 34]
    node2 = np.r_[grid[:-1].ravel(), grid[:, 1:].ravel(), 33, 34, 35]
    covariance = np.linalg.pinv(laplacian(35, node1, node2), 1e-10)
    effects = rng.multivariate_normal(np.zeros(35), 0.3 * covariance + 0.04 * np.eye(35), method="cholesky")
    x, exposure = rng.normal(size=35), rng.uniform(3, 20, 35)
    data = {"N": 35, "pairs": len(node1), "node1": node1, "node2": node2, "x": x, "exposure": exposure}
    return data | {"y": rng.poisson(exposure * np.exp(0.3 * x + effects)), "true_effects": effects}


DATA = {
    "horseshoe_logistic": horseshoe_data(),
    "varying_intercepts": intercepts_data(),
    "poisson_mixed": poisson_data(),
    "residual_network": network_data(),
    "binomial_budget": budget_data(),
    "ordinal_multilevel": ordinal_data(),
    "bym2": bym2_data(),
    "whole_regression": regression_data(),
}


class Terms(NamedTuple):
    kappa: np.ndarray
    lprior: float
    log_lik: np.ndarray
    other_priors: float
    log_jacobian: float  # From Stan's unconstrained parameters to those that the priors are on.


def horseshoe_terms(draw, X, y, slab_scale, slab_df, **_):
    local, sd, slab = getattr(draw, "lambda"), draw.sd_global, draw.slab_variance
    prior = predcp.Prior(predcp.GLM(X, "bernoulli", offset=draw.intercept, scales=local), on="sd")
    on_slab = stats.invgamma(slab_df / 2, scale=slab_df * slab_scale**2 / 2)
    beta = draw.z * sd * local * np.sqrt(slab / (slab + (sd * local) ** 2))
    return Terms(
        prior.kappa(sd),
        prior.logpdf(sd) + stats.norm(0, 2).logpdf(draw.intercept) + on_slab.logpdf(slab),
        stats.bernoulli(special.expit(draw.intercept + X @ beta)).logpmf(y),
        stats.norm.logpdf(draw.z).sum() + stats.halfcauchy.logpdf(local).sum(),
        np.log([sd, slab, *local]).sum(),
    )


def intercepts_terms(draw, group, y, **_):
    sd, sigma = draw.sd_group, draw.sigma
    prior = predcp.Prior(predcp.GLM.from_variance(1, "normal", sigma=sigma), on="sd")
    return Terms(
        prior.kappa(sd),
        prior.logpdf(sd) + stats.norm(0, 5).logpdf(draw.intercept) + stats.expon.logpdf(sigma),
        stats.norm(draw.intercept + sd * draw.z[group - 1], sigma).logpdf(y),
        stats.norm.logpdf(draw.z).sum(),
        np.log(sd * sigma),
    )


def intercepts_on_a_grid(group, y, **_):
    """Return log sd, log σ and the log joint density with y, up to a constant, on a grid of the two.

    The intercept and the effects are integrated out: y ~ Normal(0, 5²·11ᵀ + sd²·ZZᵀ + σ²·I). The default
    prior on the sd is a half-Cauchy of scale σ.
    """
    sd, sigma = (x.ravel() for x in np.meshgrid(np.geomspace(1e-4, 50, 70), np.geomspace(0.05, 15, 70)))
    same = np.equal.outer(group, group)
    covariance = 25 + np.multiply.outer(sd**2, same) + np.multiply.outer(sigma**2, np.eye(len(y)))
    fit = np.linalg.solve(covariance, y) @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]
    prior = stats.halfcauchy.logpdf(sd, scale=sigma) + stats.expon.logpdf(sigma) + np.log(sd * sigma)
    return np.log(sd), np.log(sigma), prior - fit / 2


def poisson_terms(draw, X, exposure, group, y, **_):
    sd, eta0 = draw.sd_group, np.log(exposure) + draw.intercept + X @ draw.beta
    prior = predcp.Prior(predcp.GLM.from_variance(1, "poisson", offset=eta0), on="sd")
    return Terms(
        prior.kappa(sd),
        prior.logpdf(sd) + stats.norm(0, 5).logpdf(draw.intercept) + stats.norm.logpdf(draw.beta).sum(),
        stats.poisson(np.exp(eta0 + sd * draw.z[group - 1])).logpmf(y),
        stats.norm.logpdf(draw.z).sum(),
        np.log(sd),
    )


def network_terms(draw, X, y, D, width, depth, **_):
    sds, sigma = draw.sd_layer, draw.sigma
    prior = predcp.LayerwisePrior(X, "normal", sigma=sigma, on="sd", width=width, depth=depth)
    h = np.c_[X, np.ones(len(X))] @ draw.z_in / np.sqrt(D + 1)
    for sd, z in zip(sds, draw.z, strict=True):
        h = h + np.maximum(h @ (sd * z), 0)
    return Terms(
        prior.kappa(sds),
        prior.logpdf(sds) + stats.expon.logpdf(sigma),
        stats.norm(h @ draw.z_out / np.sqrt(width), sigma).logpdf(y),
        sum(stats.norm.logpdf(z).sum() for z in (draw.z_in, draw.z, draw.z_out)),
        np.log([sigma, *sds]).sum(),
    )


def budget_logpdf(sds, mean_v, total_prior):
    """The density of the sds under the default Dirichlet, given a `Prior` for their total sd."""
    parts = sds**2 * mean_v
    total = parts.sum()
    on_total = total_prior.logpdf(np.sqrt(total)) - np.log(2 * np.sqrt(total))
    on_shares = stats.dirichlet(np.full(len(sds), 0.35)).logpdf(parts / total)
    return on_total + on_shares - (len(sds) - 1) * np.log(total) + np.log(2 * sds * mean_v).sum()


def budget_terms(draw, site, year, x, trials, y, **_):
    sds, by_trial = draw.sds, np.repeat(x, trials)
    mean_v = np.array([1, 1, np.mean(by_trial**2)])
    ref = predcp.GLM.from_variance(1, "bernoulli", offset=np.mean(draw.intercept + draw.beta * by_trial))
    prior = predcp.Prior(ref, on="sd", kappa_prior=predcp.R2(0.5, 5))
    eta = draw.intercept + draw.beta * x + sds[0] * draw.z_site[site - 1] + sds[1] * draw.z_year[year - 1]
    return Terms(
        prior.kappa(np.sqrt(sds**2 @ mean_v)),
        budget_logpdf(sds, mean_v, prior) + stats.norm(0, [2, 1]).logpdf([draw.intercept, draw.beta]).sum(),
        stats.binom(trials, special.expit(eta + sds[2] * draw.z_slope[site - 1] * x)).logpmf(y),
        stats.norm.logpdf(np.r_[draw.z_site, draw.z_year, draw.z_slope]).sum(),
        np.log(sds).sum(),
    )


def ordinal_terms(draw, rater, item, x, y, **_):
    sds, cutpoints = draw.sds, draw.cutpoints
    ref = predcp.GLM.from_variance(1, "cumulative_logit", offset=draw.beta * x.mean(), cutpoints=cutpoints)
    prior = predcp.Prior(ref, on="sd", kappa_prior=predcp.R2(0.5, 5), divergence="fisher")
    eta = draw.beta * x + sds[0] * draw.z_rater[rater - 1] + sds[1] * draw.z_item[item - 1]
    edges = np.r_[-np.inf, cutpoints, np.inf]
    others = stats.norm(0, 3).logpdf(cutpoints).sum() + stats.norm.logpdf(draw.beta)
    return Terms(
        prior.kappa(np.hypot(*sds)),
        budget_logpdf(sds, np.ones(2), prior) + others,
        np.log(special.expit(edges[y] - eta) - special.expit(edges[y - 1] - eta)),
        stats.norm.logpdf(np.r_[draw.z_rater, draw.z_item]).sum(),
        np.log([*sds, *np.diff(cutpoints)]).sum(),
    )


def log_jacobian_of_sds(sds, z):
    """Each sd is a multiple of sinh(softplus(z)/20), which a complex step differentiates."""
    shape = np.sinh(np.log(1 + np.exp(np.asarray(z) + 1e-30j)) / 20)
    return np.log(np.asarray(sds) * shape.imag / 1e-30 / shape.real).sum(axis=-1)


def regression_terms(draw, N, X, term, group, y, **_):
    sds, sigma, spread = draw.sds, draw.sigma, y.std()
    total = predcp.Prior(predcp.GLM([1], "normal", sigma=spread), on="sd", kappa_prior=predcp.R2(1, 2))
    others = stats.t(3, y.mean(), 1.5 * spread / 3**0.5).logpdf(draw.intercept + X.mean(axis=0) @ draw.beta)
    others += stats.t(4, 0, spread).logpdf(sigma) + np.log(2)
    on_beta, information = 0, []
    for t in 1, 2, 3:
        own, k = X[:, term == t], np.sum(term == t)
        V = np.atleast_2d(np.cov((np.unique(own, axis=0) if t == 2 else own).T, bias=True))
        covariance = np.linalg.inv(V) / (3 * k)
        on_beta += stats.multivariate_t(shape=sds[1] ** 2 * covariance / 3, df=3).logpdf(draw.beta[term == t])
        Q = own @ np.linalg.inv(np.linalg.cholesky(V)).T / np.sqrt(3 * k)
        information += [*N * Q.var(axis=0) / spread**2]
    return Terms(
        sds @ sds / (2 * sigma**2),
        budget_logpdf(sds, np.ones(2), total) + others,
        stats.norm(draw.intercept + X @ draw.beta + sds[0] * draw.z[group - 1], sigma).logpdf(y),
        stats.norm.logpdf(draw.z).sum() + on_beta,
        np.log(sigma)
        + log_jacobian_of_sds(sds, draw.z_sds)
        - np.log(sds[1] ** -2 + np.array(information)).sum() / 2,
    )


def bym2_terms(draw, N, node1, node2, x, exposure, y, **_):
    sd, rho, precision = draw.sd_area, draw.rho, laplacian(N, node1, node2)
    spatial, spatial_v = draw.phi.copy(), np.ones(N)
    for island in ISLANDS:
        if (size := len(phi := draw.phi[island])) > 1:
            variances = np.diag(np.linalg.pinv(precision[island, island], 1e-10))
            spatial[island] = (phi - phi.mean()) / np.sqrt(stats.gmean(variances))
            spatial_v[island] = variances / stats.gmean(variances)
        precision[island, island] += 1 / size
    eta0 = np.log(exposure) + draw.intercept + draw.beta * x
    prior = predcp.Prior(predcp.GLM.from_variance(1 - rho + rho * spatial_v, "poisson", offset=eta0), on="sd")
    others = (
        stats.beta(0.5, 0.5).logpdf(rho) + stats.norm(0, [5, 1]).logpdf([draw.intercept, draw.beta]).sum()
    )
    eta = eta0 + sd * (np.sqrt(1 - rho) * draw.theta + np.sqrt(rho) * spatial)
    return Terms(
        prior.kappa(sd),
        prior.logpdf(sd) + others,
        stats.poisson(np.exp(eta)).logpmf(y),
        stats.norm.logpdf(draw.theta).sum() - draw.phi @ precision @ draw.phi / 2,
        np.log(sd * rho * (1 - rho)),
    )


BY_DEFINITION = {
    "horseshoe_logistic": horseshoe_terms,
    "varying_intercepts": intercepts_terms,
    "poisson_mixed": poisson_terms,
    "residual_network": network_terms,
    "binomial_budget": budget_terms,
    "ordinal_multilevel": ordinal_terms,
    "bym2": bym2_terms,
    "whole_regression": regression_terms,
}


def horseshoe_model(X, y, slab_scale, slab_df, **_):
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 2)
        beta = predcp.horseshoe(
            "beta", X, "bernoulli", offset=intercept, slab_scale=slab_scale, slab_df=slab_df
        )
        pm.Bernoulli("y", logit_p=intercept + X @ beta, observed=y)
    names = {"intercept": "intercept", "beta": "beta", "beta_sd": "sd_global", "beta_kappa": "kappa"}
    return model, names | {"beta_local": "lambda", "beta_z": "z", "beta_slab_variance": "slab_variance"}


def intercepts_model(J, group, y, **_):
    with pm.Model() as model:
        sigma = pm.Exponential("sigma", 1)
        sd = predcp.PredCP("sd_group", predcp.GLM.from_variance(1, "normal", sigma=sigma), on="sd")
        mean = pm.Normal("intercept", 0, 5) + sd * pm.Normal("z", shape=J)[group - 1]
        pm.Normal("y", mean, sigma, observed=y)
    return model, {name: name for name in ("intercept", "sigma", "sd_group", "z")}


def budget_model(sites, years, site, year, x, trials, y, **_):
    with pm.Model() as model:
        fixed = pm.Normal("intercept", 0, 2) + pm.Normal("beta") * x
        refs = {
            key: predcp.GLM.from_variance(v, "binomial", offset=fixed, trials=trials)
            for key, v in {"site": 1.0, "year": 1.0, "slope": x**2}.items()
        }
        sd = predcp.budget("sds", refs, on="sd", kappa_prior=predcp.R2(0.5, 5), divergence="kl")
        eta = fixed + sd["site"] * pm.Normal("z_site", shape=sites)[site - 1]
        eta += sd["year"] * pm.Normal("z_year", shape=years)[year - 1]
        eta += sd["slope"] * pm.Normal("z_slope", shape=sites)[site - 1] * x
        pm.Binomial("y", trials, logit_p=eta, observed=y)
    names = {x.name: x.name for x in model.free_RVs}
    names |= {f"sds_{key}": f"sds[{k}]" for k, key in enumerate(refs, 1)}
    return model, names | {"sds": "sds", "sds_kappa": "kappa", "sds_r2": "r2", "sds_shares": "shares"}


# Each gives the model, and its variables' names in Stan.
IN_PYMC = {
    "horseshoe_logistic": horseshoe_model,
    "varying_intercepts": intercepts_model,
    "binomial_budget": budget_model,
}


def element(draw, name):
    """Return a variable of a draw, or one element of it, by a name such as `sds` or `sds[1]`."""
    name, _, index = name.removesuffix("]").partition("[")
    return getattr(draw, name)[int(index) - 1] if index else getattr(draw, name)


def read(fit, data):
    """Check that ArviZ reads the fit, and return its posterior."""
    idata = az.from_cmdstanpy(fit, log_likelihood="log_lik")
    assert idata.log_likelihood["log_lik"].shape == (2, fit.num_draws_sampling, data["N"])
    assert np.isfinite(idata.posterior["lprior"]).all()
    assert (idata.posterior["kappa"] > 0).all()
    assert np.isfinite(az.loo(idata).elpd)
    return idata.posterior


def assert_equal(found, expected):
    assert (np.abs(found - expected) <= 1e-8 * np.maximum(1, np.abs(expected))).all(), (found, expected)


def assert_equal_but_for_a_constant(pairs):
    found, expected = np.transpose(pairs)
    assert_equal(found - found[0], expected - expected[0])


def some_draws(fit):
    variables = fit.stan_variables() | {"lp__": fit.method_variables()["lp__"].T.ravel()}
    ends = np.array([0, 1, 1, 2]) * fit.num_draws_sampling - [0, 1, 0, 1]
    draws = [SimpleNamespace(**{name: x[i] for name, x in variables.items()}) for i in ends]
    assert len({draw.lp__ for draw in draws}) == 4
    return draws


def check_the_density(name, fit):
    targets = []
    for draw in some_draws(fit):
        expected = BY_DEFINITION[name](draw, **DATA[name])
        for quantity in ("lprior", "log_lik", "kappa"):
            assert_equal(getattr(draw, quantity), getattr(expected, quantity))
        joint = expected.lprior + expected.log_lik.sum() + expected.other_priors
        targets.append([draw.lp__, joint + expected.log_jacobian])
    assert_equal_but_for_a_constant(targets)


def check_the_manual():
    scope = {}
    exec(python_blocks("docs/stan.md")[0], scope)
    prior = predcp.Prior(predcp.GLM.from_variance(1, "normal", sigma=1), on="sd")
    row = predcp.report(scope["fit"], priors={"sd_group": prior}, seed=0).summary.loc["sd_group"]
    median = float(scope["idata"].posterior["sd_group"].median())
    assert row["scale_median"] == pytest.approx(median, rel=0.01)
    assert row["elpd_loo"] == pytest.approx(az.loo(scope["idata"]).elpd, abs=0.5)
