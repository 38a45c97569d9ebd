"""However a likelihood is written, in PyMC or by Bambi, its scales get the prior that `GLM` gives."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

import predcp
from predcp._backend.graphs import parents
from tests.budget.tools import log_densities
from tests.replace.test_shapes import logp

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

RNG = np.random.default_rng(0)
G, SLOPE, EXPOSURE, Y = np.arange(12) % 4, RNG.normal(size=12), RNG.uniform(1, 3, 12), RNG.beta(3, 4, 12)
TRIALS, COUNTS, BACK = np.arange(12) + 3, np.arange(12) % 4, np.arange(12)[::-1]
A, K = 0.4, 1.7
"""The values of the intercept, and of the other parameter k."""
exp, sigmoid = pt.exp, pm.math.invlogit


def shapes(mu, k):
    return mu * k, (1 - mu) * k


def case(name, observe, offset=A, times=1.0, **parameters):
    """`observe` gives PyMC's class and its keywords. The family's η is `times` that of the model."""
    return name, observe, offset, times, parameters


SPELLINGS = {
    "hazard": case("exponential", lambda eta, k: (pm.Exponential, {"lam": exp(eta) * EXPOSURE})),
    "mean": case("exponential", lambda eta, k: (pm.Exponential, {"scale": exp(eta)})),
    "one over the mean": case("exponential", lambda eta, k: (pm.Exponential, {"lam": 1 / exp(eta)})),
    "scale": case("weibull", lambda eta, k: (pm.Weibull, {"alpha": k, "beta": exp(eta) / EXPOSURE}), alpha=K),
    "by its mean": case(
        "weibull", lambda eta, k: (pm.Weibull, {"alpha": k, "beta": exp(eta) / pt.gamma(1 + 1 / k)}), alpha=K
    ),
    # Under proportional hazards, the shape drops out.
    "hazards": case("exponential", lambda eta, k: (pm.Weibull, {"alpha": k, "beta": exp(-eta / k)})),
    "hazards by a power": case(
        "exponential", lambda eta, k: (pm.Weibull, {"alpha": k, "beta": (EXPOSURE * exp(eta)) ** (-1 / k)})
    ),
    "rate": case("gamma", lambda eta, k: (pm.Gamma, {"alpha": k, "beta": exp(-eta)}), alpha=K),
    "rate, with a shape for each row": case(
        "gamma",
        lambda eta, k: (pm.Gamma, {"alpha": exp(k * SLOPE), "beta": exp(eta)}),
        alpha=np.exp(K * SLOPE),
    ),
    "constant variation": case(
        "gamma", lambda eta, k: (pm.Gamma, {"mu": exp(eta), "sigma": k * exp(eta)}), alpha=K**-2
    ),
    "constant sd": case(
        "gamma_fixed_sd",
        lambda eta, k: (pm.Gamma, {"mu": EXPOSURE * exp(eta), "sigma": k}),
        A + np.log(EXPOSURE),
        sigma=K,
    ),
    "constant sd, by hand": case(
        "gamma_fixed_sd",
        lambda eta, k: (pm.Gamma, {"alpha": exp(eta) ** 2 / 4, "beta": exp(eta) / 4}),
        sigma=2,
    ),
    "shape": case("gamma_fixed_rate", lambda eta, k: (pm.Gamma, {"alpha": exp(eta), "beta": k}), beta=K),
    "shape, with a log rate": case(
        "gamma_fixed_rate", lambda eta, k: (pm.Gamma, {"alpha": exp(eta), "beta": exp(k)}), beta=np.exp(K)
    ),
    "mu and nu": case("beta", lambda eta, k: (pm.Beta, {"mu": sigmoid(eta), "nu": 8}), kappa=8),
    "deterministics": case(
        "beta",
        lambda eta, k: (
            pm.Beta,
            {
                "alpha": pm.Deterministic("alpha", (k + 2) * (mu := pm.Deterministic("mu", sigmoid(eta)))),
                "beta": pm.Deterministic("beta", (1.0 - mu) * (k + 2)),
            },
        ),
        kappa=K + 2,
    ),
    "dispersion": case(
        "beta", lambda eta, k: (pm.Beta, {"alpha": sigmoid(eta) / k, "beta": sigmoid(-eta) / k}), kappa=1 / K
    ),
    "the remainder": case(
        "beta", lambda eta, k: (pm.Beta, {"alpha": (a := k * sigmoid(eta)), "beta": k - a}), kappa=K
    ),
    "swapped and indexed": case(
        "beta",
        lambda eta, k: (pm.Beta, {"beta": (x := shapes(sigmoid(eta), k))[0][BACK], "alpha": x[1][BACK]}),
        -A,
        kappa=K,
    ),
    "a share of the widest sd": case(
        "beta",
        lambda eta, k: (pm.Beta, {"mu": (mu := sigmoid(eta)), "sigma": pt.sqrt(mu * (1 - mu) / (k + 1))}),
        kappa=K,
    ),
    "counts": case(
        "beta_binomial",
        lambda eta, k: (
            pm.BetaBinomial,
            {"n": TRIALS, "alpha": (x := shapes(sigmoid(eta), k))[0], "beta": x[1]},
        ),
        trials=TRIALS,
        kappa=K,
    ),
    "lam": case(
        "student_t", lambda eta, k: (pm.StudentT, {"nu": 4, "mu": eta, "lam": k}), nu=4, sigma=K**-0.5
    ),
    "b": case("laplace", lambda eta, k: (pm.Laplace, {"mu": eta, "b": k}), b=K),
    "s": case("logistic_residuals", lambda eta, k: (pm.Logistic, {"mu": eta, "s": k}), s=K),
    "mu and lam": case("wald", lambda eta, k: (pm.Wald, {"mu": exp(eta), "lam": k}), lam=K),
    "sigma": case("normal_sigma", lambda eta, k: (pm.Normal, {"mu": k, "sigma": exp(eta) * EXPOSURE})),
    "tau": case("normal_sigma", lambda eta, k: (pm.Normal, {"mu": k, "tau": exp(eta)}), times=0.5),
    "log-normal": case("normal_sigma", lambda eta, k: (pm.LogNormal, {"sigma": k * exp(eta)[BACK]})),
    "t": case("student_t_sigma", lambda eta, k: (pm.StudentT, {"nu": k, "sigma": exp(eta)}), nu=K),
    "at a fixed mean": case(
        "gamma_alpha", lambda eta, k: (pm.Gamma, {"alpha": exp(eta), "beta": exp(eta) / k})
    ),
    "sd": case("gamma_sigma", lambda eta, k: (pm.Gamma, {"mu": exp(k), "sigma": exp(eta)}), mu=np.exp(K)),
    "sd, at a plain mean": case(
        "gamma_alpha",
        lambda eta, k: (pm.Gamma, {"mu": k, "sigma": exp(eta)}),
        2 * (np.log(K) - A),
        times=2,
    ),
    "one mean": case(
        "negative_binomial_alpha", lambda eta, k: (pm.NegativeBinomial, {"mu": k, "alpha": exp(eta)}), mu=K
    ),
    "exposures, some zero": case(
        "negative_binomial_alpha",
        lambda eta, k: (pm.NegativeBinomial, {"mu": COUNTS * exp(k), "alpha": 1 / exp(eta)}),
        -A,
        mu=COUNTS * np.exp(K),
    ),
    "precision": case(
        "beta_kappa",
        lambda eta, k: (pm.Beta, {"mu": sigmoid(k * SLOPE), "nu": exp(eta)}),
        mu=special.expit(K * SLOPE),
    ),
    "precision, at a known mean": case(
        "beta_kappa", lambda eta, k: (pm.Beta, {"mu": 0.3, "nu": exp(eta)}), mu=0.3
    ),
}


def build(observe):
    with pm.Model() as model:
        k, a, s = pm.Gamma("k", 5, 2), pm.Normal("a"), pm.HalfNormal("s")
        kind, keywords = observe(a + s * pm.Normal("z", shape=4)[G] * SLOPE, k)
        kind("y", **keywords, observed=COUNTS if issubclass(kind, pm.Discrete) else Y)
    return model


def by_hand(name, x, offset, **parameters):
    prior = predcp.Prior(predcp.GLM(x, name, offset=offset, **parameters), on="sd")
    return pytest.approx(prior.logpdf(0.6), rel=1e-7)


@pytest.mark.parametrize("spelling", SPELLINGS, ids=lambda key: f"{SPELLINGS[key][0]}: {key}")
def test_each_spelling(spelling):
    name, observe, offset, times, parameters = SPELLINGS[spelling]
    model = predcp.replace_prior(build(observe), "s")
    assert logp(model, "s", s=0.6, a=A, k=K) == by_hand(name, times * SLOPE, offset, **parameters)


def test_the_prior_of_log_sigma_is_conditional_on_nothing():
    assert not parents(predcp.replace_prior(build(SPELLINGS["sigma"][1]), "s")["s"].owner.inputs)


@pytest.mark.parametrize(
    ("observe", "reason"),
    [
        (lambda eta, k: (pm.Normal, {"sigma": eta**2}), "likelihood's sigma depends on it"),
        (lambda eta, k: (pm.Normal, {"sigma": pt.softplus(eta)}), "likelihood's sigma depends on it"),
        (lambda eta, k: (pm.Normal, {"sigma": 1 + exp(eta)}), "likelihood's sigma depends on it"),
        (lambda eta, k: (pm.Normal, {"mu": eta, "sigma": exp(eta)}), "likelihood's sigma depends on it"),
        (lambda eta, k: (pm.StudentT, {"nu": exp(eta), "sigma": exp(eta)}), "likelihood's nu depends on it"),
        (lambda eta, k: (pm.Gamma, {"alpha": exp(eta), "beta": exp(k * SLOPE)}), "alpha depends on it"),
        (lambda eta, k: (pm.Gamma, {"mu": exp(eta), "sigma": exp(eta / 2)}), "alpha depends on it"),
        (lambda eta, k: (pm.Beta, {"mu": sigmoid(eta), "sigma": 0.1}), "kappa depends on it"),
        (lambda eta, k: (pm.Beta, {"alpha": exp(eta), "beta": k}), "kappa depends on it"),
        (lambda eta, k: (pm.Beta, {"alpha": (p := sigmoid(eta)) * k, "beta": (2 - p) * k}), "kappa depends"),
        (lambda eta, k: (pm.Beta, {"alpha": (p := sigmoid(eta)) * k, "beta": (1 - p) * 3}), "kappa depends"),
        (lambda eta, k: (pm.Beta, {"mu": pm.math.invprobit(eta), "nu": k}), "not known to be linear"),
        (lambda eta, k: (pm.Wald, {"mu": exp(eta), "lam": 1, "alpha": eta}), "cannot be read"),
        (lambda eta, k: (pm.Weibull, {"alpha": exp(eta), "beta": k}), "alpha depends on it"),
    ],
)
def test_what_looks_alike_is_refused(observe, reason):
    with pytest.raises(ValueError, match=reason):
        predcp.replace_prior(build(observe), "s")


DATA = pd.DataFrame({"y": Y, "count": COUNTS, "n": TRIALS, "x": SLOPE, "g": pd.Categorical(G)})


def bambi_graph(formula, family):
    link = {"mu": "log", "alpha": "log"} if family == "gamma" else "log" if family == "wald" else None
    model = bmb.Model(formula, DATA, family=family, link=link)
    model.build()
    return model.backend.model


@pytest.mark.parametrize(
    ("family", "response", "parameters"),
    [
        ("beta_binomial", "p(count, n)", {"trials": TRIALS, "kappa": K}),
        ("laplace", "y", {"b": K}),
        ("wald", "y", {"lam": K}),
    ],
)
def test_bambis_families(family, response, parameters):
    model = predcp.replace_prior(bambi_graph(f"{response} ~ 1 + (0 + x|g)", family), "x|g_sigma")
    values = {"x|g_sigma": 0.6, "Intercept": A} | parameters
    assert logp(model, "x|g_sigma", **values) == by_hand(family, SLOPE, A, **parameters)


@pytest.mark.parametrize(
    ("family", "name", "second", "main", "other"),
    [
        ("gaussian", "normal", "sigma", {}, {}),
        ("t", "student_t", "sigma", {"nu": K}, {"nu": K}),
        ("gamma", "gamma", "alpha", {}, {}),
        ("negativebinomial", "negative_binomial", "alpha", {}, {"mu": np.exp(A + 0.6 * SLOPE)}),
        ("beta", "beta", "kappa", {}, {"mu": special.expit(A + 0.6 * SLOPE)}),
    ],
)
def test_bambis_distributional_formulas(family, name, second, main, other):
    response = "count" if family == "negativebinomial" else "y"
    model = bambi_graph(bmb.Formula(f"{response} ~ 1 + (0 + x|g)", f"{second} ~ 1 + (0 + x|g)"), family)
    first, scale = "x|g_sigma", f"{second}_x|g_sigma"
    values = {first: 0.6, scale: 0.6, "Intercept": A, f"{second}_Intercept": -0.3, "nu": K}
    values |= {"x|g_offset": np.ones(4), f"{second}_x|g_offset": np.ones(4)}
    expected = by_hand(f"{name}_{second}", SLOPE, -0.3, **other)
    assert logp(predcp.replace_prior(model, scale), scale, **values) == expected
    expected = by_hand(name, SLOPE, A, **main, **{second: np.exp(0.6 * SLOPE - 0.3)})
    assert logp(predcp.replace_prior(model, first), first, **values) == expected


BUDGETS = ["hazards", "constant sd", "shape", "mu and nu", "counts", "b", "s", "mu and lam", "sigma", "t"]


@pytest.mark.parametrize("spelling", [*BUDGETS, "at a fixed mean", "sd", "one mean", "precision"])
def test_a_budget_of_one_scale_is_its_prior_at_the_mean_variance(spelling):
    name, observe, offset, _, parameters = SPELLINGS[spelling]
    v, options = np.mean(SLOPE**2), {"kappa_prior": predcp.R2(0.5, 2), "divergence": "kl"}
    if name == "beta_binomial":  # κ is per trial.
        name, parameters, v = "bernoulli", {}, np.average(SLOPE**2, weights=TRIALS)
    if name == "beta_kappa":  # The other predictor is at its mean.
        parameters = {"mu": special.expit(K * SLOPE.mean())}
    model = predcp.auto_prior(build(observe), "s", reparameterize=False, **options)
    prior = predcp.Prior(predcp.GLM.from_variance(v, name, offset=offset, **parameters), on="sd", **options)
    found = log_densities(model, {"s": 0.6, "a": A, "k": K}, ["s"])["s"]
    assert found == pytest.approx(prior.logpdf(0.6), rel=1e-7)


def test_the_budget_of_a_negative_binomials_shape_has_each_exposure():
    _, observe, offset, _, parameters = SPELLINGS["exposures, some zero"]
    model = predcp.auto_prior(build(observe), "s", reparameterize=False, kappa_prior=predcp.R2(0.5, 2))
    reference = predcp.GLM.from_variance(
        np.mean(SLOPE**2), "negative_binomial_alpha", offset=offset, **parameters
    )
    found = log_densities(model, {"s": 0.6, "a": A, "k": K}, ["s"])["s"]
    assert found == pytest.approx(predcp.Prior(reference, on="sd", kappa_prior=predcp.R2(0.5, 2)).logpdf(0.6))
