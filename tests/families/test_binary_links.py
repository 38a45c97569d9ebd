"""The probit and cloglog links, against their definitions."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import predcp
from predcp._families import named
from predcp._likelihood.family import readings_of
from tests.budget import tools
from tests.families.discrete import LATENT, TRIALS, N, X, check_replaced, predictor, scores, slope_of_kappa
from tests.helpers import AS_BUILT, REWRITTEN, value_and_gradient
from tests.replace.test_shapes import logp

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")
FAMILIES = ["bernoulli_probit", "bernoulli_cloglog", "binomial_probit", "binomial_cloglog"]
LINKS = ["probit", "cloglog"]
Y = np.arange(N) % 2


def by_quadrature(link, offset, s):
    """The expected KL divergence, and its slope in s, from the normal density's own slope."""
    latent, sd = LATENT[link], np.sqrt(s)
    bends = (np.array([-60, -20, -8, -3, 0, 1.5, 3, 8]) - offset) / sd
    ends = np.unique(np.clip([*bends, *range(-12, 13, 2)], -12, 12))
    nodes, weights = np.polynomial.legendre.leggauss(40)
    z = (ends[:-1, None] + np.diff(ends)[:, None] * (nodes + 1) / 2).ravel()
    weights = (np.diff(ends)[:, None] * weights / 2).ravel() * stats.norm.pdf(z)
    eta = np.clip(offset + sd * z, -700, 700)
    kl = sum(np.exp(log_p(eta)) * (log_p(eta) - log_p(offset)) for log_p in (latent.logcdf, latent.logsf))
    return weights @ kl, weights @ (kl * (z**2 - 1)) / (2 * s)


@pytest.mark.parametrize("link", LINKS)
@given(st.floats(-6, 2.5), st.floats(-8, 12))
@example(0.0, 0.0)
def test_the_curve_and_the_density_are_those_of_the_definition(link, offset, log_s):
    reference = predcp.GLM([1.0], f"bernoulli_{link}", offset=offset)
    prior, s = predcp.Prior(reference, on="variance", kappa_prior=tools.PRIOR), np.exp(log_s)
    kappa, slope = by_quadrature(link, offset, s)
    ceiling = -(LATENT[link].logcdf(offset) + LATENT[link].logsf(offset)) / 2
    assert prior.kappa(s) == pytest.approx(kappa, rel=1e-5)
    assert prior.kappa(1e40) == pytest.approx(ceiling, rel=1e-6)
    expected = tools.KAPPA.logpdf(kappa) + np.log(slope) - tools.KAPPA.logcdf(ceiling)
    assert prior.logpdf(s) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("offset", [-30.0, -3.0, 0.4, 30.0])
def test_the_density_integrates_to_one_however_far_out_the_offset_is(link, offset):
    prior = predcp.Prior(predcp.GLM([1.0], f"bernoulli_{link}", offset=offset), on="sd")
    t = np.linspace(-40, 40, 8001)
    assert integrate.simpson(np.exp(prior.logpdf(np.exp(t)) + t), x=t) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("offset", [-1.5, 0.8])
def test_the_information_is_the_variance_of_the_score(name, offset):
    keywords = {"trials": 5} if "binomial" in name else {}
    trials, cdf = keywords.get("trials", 1), LATENT[name.split("_")[1]].cdf
    y = np.random.default_rng(0).binomial(trials, cdf(offset), 400_000)
    score = scores(lambda eta: stats.binom.pmf(np.arange(trials + 1), trials, cdf(eta)), offset)[y]
    error = np.std(score**2) / np.sqrt(len(y))
    for divergence in ("kl", "fisher"):
        slope = slope_of_kappa(predcp.GLM([1.0], name, offset=offset, **keywords), divergence)
        assert 2 * slope == pytest.approx(np.mean(score**2), abs=4 * error)
    assert named(name, keywords).score(y[:50], np.full(50, offset)) == pytest.approx(score[:50], rel=1e-6)


@pytest.mark.parametrize("link", LINKS)
@settings(max_examples=10)
@given(st.floats(-5, 2), st.floats(-5, 2))
def test_the_kl_divergence_of_a_row(link, eta, eta0):
    p, q = (stats.binom.pmf(range(4), 3, LATENT[link].cdf(x)) for x in (eta, eta0))
    found = named(f"binomial_{link}", {"trials": 3}).kl(np.array([eta]), np.array([eta0]))[0]
    assert found == pytest.approx(stats.entropy(p, q), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("mode", [AS_BUILT, pytest.param(REWRITTEN, marks=pytest.mark.slow)])
def test_the_gradient_follows_a_random_offset(link, mode):
    def by_numbers(offset, sd):
        return predcp.Prior(predcp.GLM([1.0, 0.5], f"bernoulli_{link}", offset=offset), on="sd").logpdf(sd)

    with pm.Model() as model:
        predcp.PredCP("s", predcp.GLM([1.0, 0.5], f"bernoulli_{link}", offset=pm.Flat("a")), on="sd")
    evaluate, h = value_and_gradient(model.value_vars, model.logp(jacobian=False), mode), 1e-4
    assert all(np.isfinite(evaluate(a, t)).all() for a in (-500, -20, 4, 20, 500) for t in (-20, 0, 20))
    for a in (-1.3, 0.0, 0.9):
        _, in_a, in_log_s = evaluate(a, 0.0)
        assert in_a == pytest.approx((by_numbers(a + h, 1) - by_numbers(a - h, 1)) / (2 * h), abs=1e-3)
        assert in_log_s == pytest.approx((by_numbers(a, 1 + h) - by_numbers(a, 1 - h)) / (2 * h), abs=1e-3)


WRITINGS = {
    "invprobit": ("probit", pm.math.invprobit),
    "erf": ("probit", lambda eta: 0.5 + 0.5 * pt.erf(eta / np.sqrt(2))),
    "erfc": ("probit", lambda eta: pt.erfc(-eta * np.sqrt(0.5)) / 2),
    "the other tail": ("probit", lambda eta: 1 - pm.math.invprobit(-eta)),
    "logcdf": ("probit", lambda eta: pt.exp(pm.logcdf(pm.Normal.dist(), eta))),
    "named": ("probit", lambda eta: pm.Deterministic("p", pm.math.invprobit(eta))),
    "exp": ("cloglog", lambda eta: 1 - pt.exp(-pt.exp(eta))),
    "expm1": ("cloglog", lambda eta: -pt.expm1(-pt.exp(eta))),
}


@pytest.mark.parametrize("writing", WRITINGS)
def test_the_graph_gives_the_density_of_the_stated_reference(writing):
    link, inverse = WRITINGS[writing]
    with pm.Model() as model:
        pm.Bernoulli("y", inverse(predictor()), observed=Y)
    check_replaced(model, predcp.GLM(X, f"bernoulli_{link}", offset=-0.4), a=-0.4)


def test_trials_and_an_exposure():
    years = np.linspace(0.5, 2, N)
    with pm.Model() as model:
        pm.Binomial("y", TRIALS, 1 - pt.exp(-years * pt.exp(predictor())), observed=Y)
    check_replaced(model, predcp.GLM(X, "binomial_cloglog", offset=np.log(years) - 1, trials=TRIALS), a=-1.0)


@pytest.mark.parametrize(
    "inverse",
    [
        lambda eta: 0.01 + 0.98 * pm.math.invprobit(eta),
        lambda eta: pm.math.invprobit(eta) ** 2,
        lambda eta: pm.math.invprobit(eta) * pm.math.invprobit(eta),
        lambda eta: pm.math.invprobit(eta) * pm.Beta("lapse", 9, 1),
        lambda eta: pt.clip(pm.math.invprobit(eta), 0.05, 0.95),
        lambda eta: (1 - pt.exp(-pt.exp(eta))) / 2,
    ],
)
def test_what_only_resembles_a_link_is_not_read_as_one(inverse):
    with pm.Model() as model:
        y = pm.Bernoulli("y", inverse(predictor()), observed=Y)
    assert {family.link.name for _, family in readings_of(y)} <= {"logit"}
    with pytest.raises(ValueError, match="Cannot replace the prior of 's'"):
        predcp.replace_prior(model, "s")


@pytest.mark.parametrize("link", LINKS)
def test_a_budget_is_per_trial_and_can_be_pickled_and_drawn_from(link):
    inverse = next(inverse for own, inverse in WRITINGS.values() if own == link)
    with pm.Model() as model:
        pm.Binomial("y", TRIALS, inverse(predictor()), observed=Y)
    new = tools.with_budget(model)
    ceiling = -(LATENT[link].logcdf(-0.4) + LATENT[link].logsf(-0.4)) / 2
    size = np.average(X**2, weights=TRIALS)
    expected = tools.log_density([0.6], [size], lambda s: by_quadrature(link, -0.4, s), ceiling=ceiling)
    found = tools.budget_density(new, {"a": -0.4, "budget": [0.6]})
    assert found == pytest.approx(expected, abs=1e-5)
    assert tools.budget_density(pickle.loads(cloudpickle.dumps(new)), {"a": -0.4, "budget": [0.6]}) == found
    sd, y = pm.draw([new["s"], new["y"]], 20, random_seed=0)
    assert (sd > 0).all()
    assert np.isfinite(sd).all()
    assert (y <= TRIALS).all()
    assert y.any()


def test_a_fixed_offset_that_differs_by_row_is_condensed_without_loss():
    offset = np.linspace(-4, 2, 300)
    with pm.Model() as model:
        eta = offset + pm.HalfNormal("s") * pm.Normal("z", shape=300)
        pm.Bernoulli("y", 1 - pt.exp(-pt.exp(eta)), observed=offset > 0)
    found = tools.budget_density(tools.with_budget(model), {"budget": [0.6]})
    whole = predcp.replace_prior(model, "s", kappa_prior=tools.PRIOR)
    assert found == pytest.approx(logp(whole, "s", s=0.6), abs=1e-4)


def test_bad_input():
    with pytest.raises(ValueError, match="binomial_probit family needs trials"):
        predcp.GLM(X, "binomial_probit")
    with pytest.raises(ValueError, match="bernoulli_cloglog family has no trials"):
        predcp.GLM(X, "bernoulli_cloglog", trials=3)
    with pytest.raises(ValueError, match="not the bernoulli_probit"):
        predcp.Prior(predcp.GLM(X, "bernoulli_probit", offset=1.0), on="sd", divergence="evidence")
