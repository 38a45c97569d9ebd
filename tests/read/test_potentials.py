"""A Potential that is weights times the logp of data is a likelihood, and no other Potential is."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import predcp
from predcp._pymc.read import read
from tests.budget import tools
from tests.census import take
from tests.reparameterize.test_map import assert_same_posterior, moved
from tests.replace.test_shapes import G, N, x, z

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

W = np.random.default_rng(1).gamma(2, 1, N) * (np.arange(N) != 3)
COUNTS, POSITIVE = np.arange(N) % 3, np.exp(x)


def model_of(potential, dist=lambda eta: pm.Poisson.dist(pt.exp(eta)), y=COUNTS):
    with pm.Model() as model:
        eta = pm.Normal("a") + pm.HalfNormal("s") * z(4)[G] * x
        pm.Potential("ll", potential(pm.logp(dist(eta), y() if callable(y) else y)))
    return model


def density(model):
    return tools.log_densities(model, {"a": 0.3, "s": 0.6}, ["s"])["s"]


def expected(weights):
    """The Fisher limit of a Poisson at a = 0.3, per unit of weight."""
    return pytest.approx(tools.log_density(0.6, np.average(x**2, weights=weights), tools.line(np.exp(0.3))))


# The Potential given the logp, and the weights that it gives the rows.
FORMS = {
    "by row": (lambda logp: W * logp, W),
    "summed": (lambda logp: (logp * W).sum(), W),
    "dot": (lambda logp: pt.dot(pm.Data("w", W), logp), W),
    "mean": (lambda logp: pt.mean(pm.Deterministic("rows", logp) / (1 + W)) - 3, 1 / (1 + W) / N),
    "whole numbers": (lambda logp: COUNTS * logp, COUNTS),
    "subset": (lambda logp: logp[x > 0].sum(), 1.0 * (x > 0)),
    "no weights": (lambda logp: logp, np.ones(N)),
}


@pytest.mark.parametrize("form", FORMS)
def test_kappa_is_per_unit_of_weight(form):
    potential, weights = FORMS[form]
    model = model_of(potential, y=lambda: pm.Data("y", COUNTS))
    assert density(tools.with_budget(model, divergence="fisher")) == expected(weights)
    own = predcp.replace_prior(model, "s", kappa_prior=tools.PRIOR, divergence="fisher")
    assert density(own) == expected(weights)


@settings(max_examples=4)
@given(st.integers(0, 2**30), st.sampled_from([1e-6, 1.0, 1e6]))
def test_any_weights_in_any_units(seed, unit):
    weights = np.random.default_rng(seed).exponential(size=N)
    new = tools.with_budget(model_of(lambda logp: unit * weights * logp), divergence="fisher")
    assert density(new) == expected(weights)


def three(eta):
    return pm.math.softmax(pt.stack([0 * eta, eta, -eta], axis=-1), axis=-1)


# The distribution given η, then its data, then its family.
FAMILIES = [
    (lambda eta: pm.Normal.dist(eta, pm.HalfNormal("sigma")), x, "normal"),
    (lambda eta: pm.LogNormal.dist(eta, 2), POSITIVE, "normal"),
    (lambda eta: pm.StudentT.dist(4, mu=eta, sigma=POSITIVE), x, "student_t"),
    (lambda eta: pm.Laplace.dist(eta, 1), x, "laplace"),
    (lambda eta: pm.Logistic.dist(eta, 1), x, "logistic_residuals"),
    (lambda eta: pm.Bernoulli.dist(logit_p=eta), x > 0, "bernoulli"),
    (lambda eta: pm.Bernoulli.dist(pm.math.invprobit(eta)), x > 0, "bernoulli_probit"),
    (lambda eta: pm.Binomial.dist(COUNTS + 2, pt.sigmoid(eta)), COUNTS, "binomial"),
    (lambda eta: pm.Beta.dist(mu=pt.sigmoid(eta), nu=5), special.expit(x), "beta"),
    (
        lambda eta: pm.BetaBinomial.dist(3 * (p := pt.sigmoid(eta)), 3 * (1 - p), 4),
        COUNTS,
        "beta_binomial",
    ),
    (lambda eta: pm.NegativeBinomial.dist(pt.exp(eta), pm.HalfNormal("alpha")), COUNTS, "negative_binomial"),
    (lambda eta: pm.Gamma.dist(2, 2 / pt.exp(eta)), POSITIVE, "gamma"),
    (lambda eta: pm.Gamma.dist(2, 2 * (5 + eta)), POSITIVE, "gamma"),
    (lambda eta: pm.Exponential.dist(pt.exp(eta)), POSITIVE, "exponential"),
    (lambda eta: pm.Weibull.dist(1.5, pt.exp(eta)), POSITIVE, "weibull"),
    (lambda eta: pm.Wald.dist(pt.exp(eta), 2), POSITIVE, "wald"),
    (lambda eta: pm.OrderedLogistic.dist(eta, np.array([-1.0, 1.0])), COUNTS, "cumulative_logit"),
    (
        lambda eta: pm.ZeroInflatedPoisson.dist(pm.Beta("psi", 1, 1), pt.exp(eta)),
        COUNTS,
        "zero_inflated_poisson",
    ),
    (
        lambda eta: pm.ZeroInflatedBinomial.dist(special.expit(x), 3, pt.sigmoid(eta)),
        COUNTS,
        "zero_inflated_binomial",
    ),
    (
        lambda eta: pm.ZeroInflatedNegativeBinomial.dist(0.7, pt.exp(eta), 2),
        COUNTS,
        "zero_inflated_negative_binomial",
    ),
    (lambda eta: pm.HurdlePoisson.dist(0.7, pt.exp(eta)), COUNTS, "hurdle_poisson"),
    (lambda eta: pm.HurdleNegativeBinomial.dist(0.7, pt.exp(eta), 2), COUNTS, "hurdle_negative_binomial"),
    (lambda eta: pm.HurdleLogNormal.dist(0.7, eta, 2), 1.0 * COUNTS, "hurdle_normal"),
    (lambda eta: pm.HurdleGamma.dist(0.7, 2, 2 / pt.exp(eta)), 1.0 * COUNTS, "hurdle_gamma"),
    (lambda eta: pm.TruncatedNormal.dist(eta, 2, lower=0), POSITIVE, "truncated_normal"),
    (lambda eta: pm.TruncatedNormal.dist(eta, 2, upper=9), x, "truncated_normal"),
    (lambda eta: pm.TruncatedNormal.dist(eta, 2, lower=-5, upper=9), x, "truncated_normal"),
    (lambda eta: pm.Categorical.dist(three(eta)), COUNTS, "categorical"),
    (lambda eta: pm.Multinomial.dist(2, three(eta)), 2 * np.eye(3, dtype=int)[COUNTS], "categorical"),
]


SLOW = "hurdle_poisson", "hurdle_negative_binomial", "hurdle_gamma", "zero_inflated_negative_binomial"


@pytest.mark.parametrize(
    ("dist", "y", "family"),
    [pytest.param(*x, id=x[2], marks=[pytest.mark.slow] * (x[2] in SLOW)) for x in FAMILIES],
)
def test_it_is_read_as_the_observed_variable_would_be(dist, y, family):
    with pm.Model() as observed:
        observed.register_rv(dist(pm.Normal("a") + pm.HalfNormal("s") * z(4)[G] * x), "ll", observed=y)
    models = model_of(lambda logp: 2 * logp, dist, y), observed
    (ours,), (usual,) = (read(model, ["s"], terms=False).scales["s"].effects for model in models)
    assert ours.likelihood.family.name == f"weighted_{usual.likelihood.family.name}"
    assert usual.likelihood.family.name == family
    np.testing.assert_allclose(ours.likelihood.y, usual.likelihood.y)
    np.testing.assert_allclose(ours.sizes, usual.sizes)
    first, second = (x.likelihood.component(0.0).family for x in (ours, usual))
    first, second = (x._bind([0.6] * len(x._symbols())).log_information(0.3) for x in (first, second))
    np.testing.assert_allclose(first, second)


def test_whole_weights_give_the_default_prior_of_repeated_rows():
    rows, y = np.repeat(np.arange(N), COUNTS), x + G
    with pm.Model() as repeated:
        pm.Normal("y", (pm.Normal("a") + pm.HalfNormal("s") * z(4)[G] * x)[rows], 0.5, observed=y[rows])
    weighted = model_of(lambda logp: COUNTS * logp, lambda eta: pm.Normal.dist(eta, 0.5), y)
    first, second = (density(predcp.auto_prior(x, reparameterize=False)) for x in (weighted, repeated))
    assert first == pytest.approx(second)


def test_it_gets_coordinates_and_an_audit():
    new = predcp.reparameterize(old := model_of(FORMS["summed"][0]))
    assert moved(new) == {"a", "z"}
    assert_same_posterior(old, new)
    row = predcp.audit(old, seed=0).summary.loc["s"]
    assert (row["observed"], row["sd_median"]) == ("ll", pytest.approx(0.674, rel=0.05))


def test_a_scale_that_only_the_potential_reads_can_be_fixed():
    old = model_of(FORMS["by row"][0])
    old, new = (pm.do(model, {"s": 0.5}) for model in (old, predcp.reparameterize(old)))
    for value in 0.5, 2.0:
        for model in old, new:
            pm.set_data({"s": value}, model=model)
        assert moved(new) == {"a", "z"}
        assert_same_posterior(old, new)


@pytest.mark.parametrize(
    "potential",
    [
        lambda logp: (W - 1) * logp,
        lambda logp: pm.Beta("power", 2, 2) * logp,
        lambda logp: pt.maximum(logp, -3),
        lambda logp: pt.logsumexp(logp),
        lambda logp: logp.sum() - pm.modelcontext(None)["z"].sum() ** 2,
    ],
    ids=["negative weights", "random weights", "clipped", "mixed", "penalised"],
)
def test_another_potential_is_no_likelihood(potential):
    with take.listening() as said:
        predcp.auto_prior(model_of(potential), reparameterize=False)
    assert "'s' keeps its prior, because it reaches the data only through the Potential" in said.warnings[0]


def test_a_soft_constraint_is_no_likelihood():
    with pm.Model() as model:
        pm.Normal("y", (u := pm.HalfNormal("s") * z(4))[G], observed=x)
        pm.Potential("zero", pm.logp(pm.Normal.dist(u.sum(), 0.001), 0))
    assert "the Potential 'zero' reads it" in read(model, ["s"]).reasons("scale")["s"]
