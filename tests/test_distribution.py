"""PredCP as a PyMC distribution, short of fitting."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.testing import assert_support_point_is_expected
from scipy import sparse, stats

import predcp
from predcp import GLM, PredCP, Prior
from tests import oracle
from tests.helpers import (
    EXTREME_REFERENCES,
    INTERPRETED,
    REWRITTEN,
    function,
    mass,
    reference,
    value_and_gradient,
)

X = np.random.default_rng(0).normal(size=(50, 3))


def logp_of(model, name, **point):
    """The log density of one variable, on its own scale."""
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    return float(
        function(model.value_vars, model.logp([model[name]]))(*(point[v.name] for v in model.value_vars))
    )


@pytest.mark.parametrize("design", [oracle.X, X], ids=["summed", "tabulated"])
@pytest.mark.parametrize("on", ["sd", "precision"])
def test_it_agrees_with_prior(design, on):
    ref = GLM(design, "bernoulli", offset=-1)
    dist, prior, x = PredCP.dist(ref, on=on), Prior(ref, on=on), pt.dvector()
    methods = function([x], [pm.logp(dist, x), pm.logcdf(dist, x), pm.logccdf(dist, x)])
    values = np.array([-1, 0, 1e-5, 0.4, 30, np.inf])
    np.testing.assert_allclose(
        np.exp(methods(values)), [prior.pdf(values), prior.cdf(values), prior.sf(values)]
    )
    np.testing.assert_allclose(function([x], pm.icdf(dist, x))([0.1, 0.9]), prior.ppf([0.1, 0.9]))


def test_the_truncation_constant_follows_a_random_offset():
    offset, x = pt.dscalar(), pt.dvector()
    dist = PredCP.dist(GLM(oracle.X, "bernoulli", offset=offset), on="sd")
    logp = function([offset, x], pm.logp(dist, x), REWRITTEN)
    assert [mass(lambda x, a=a: logp(a, x)) for a in (0.0, -5.0)] == pytest.approx([1, 1], abs=1e-7)


@pytest.mark.parametrize(
    ("family", "mode"),
    [
        # test_harness.py has the same check with an offset for each row.
        pytest.param("poisson", "NUMBA", marks=pytest.mark.slow),
        pytest.param("bernoulli", "NUMBA", marks=pytest.mark.slow),
        pytest.param("negative_binomial", "NUMBA", marks=pytest.mark.slow),
        ("negative_binomial", "JAX"),
        ("bernoulli", "JAX"),
    ],
)
def test_compiled_graphs_keep_their_accuracy_at_the_extremes(family, mode):
    inputs = log_sd, offset, scales = pt.dscalar(), pt.dscalar(), pt.dvector(shape=(3,))
    ref = reference(family, X=np.vstack([oracle.X, np.zeros(3)]), offset=offset, scales=scales)
    logp = pm.logp(PredCP.dist(ref, on="sd", kappa_prior=predcp.LogCauchy()), pt.exp(log_sd))
    compiled, interpreted = (
        value_and_gradient(list(inputs), logp, mode),
        value_and_gradient(list(inputs), logp),
    )
    for tau in np.logspace(-30, 30, 13):
        for a, scale in EXTREME_REFERENCES:
            found, expected = (
                np.hstack(f(np.log(tau) / 2, a, np.array(scale))) for f in (compiled, interpreted)
            )
            assert np.isfinite(found).all()
            np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-7, atol=1e-7)


def test_the_gradient_of_a_table_matches_finite_differences():
    ref, x = GLM(X, "poisson"), pt.dvector()
    values, prior = np.array([1e-12, 0.05, 0.7, 4.0, 1e25]), Prior(ref, on="sd")
    gradient = value_and_gradient([x], pm.logp(PredCP.dist(ref, on="sd"), x), None)(values)[1]
    expected = (prior.logpdf(values * (1 + 1e-5)) - prior.logpdf(values * (1 - 1e-5))) / 2e-5
    np.testing.assert_allclose(gradient * values, expected, rtol=1e-6, atol=1e-8)


def test_the_gradient_of_a_quantile_matches_finite_differences():
    q, offset = pt.dscalar(), pt.dscalar()
    quantile = value_and_gradient(
        [q, offset], pm.icdf(PredCP.dist(GLM([1], "bernoulli", offset=offset), on="sd"), q)
    )
    expected = [
        (quantile(0.3 + h, 1 + k)[0] - quantile(0.3 - h, 1 - k)[0]) / 2e-5 for h, k in 1e-5 * np.eye(2)
    ]
    np.testing.assert_allclose(quantile(0.3, 1.0)[1:], expected, rtol=1e-6)


@pytest.mark.parametrize("divergence", ["kl", "fisher"])
@pytest.mark.parametrize("kind", ["dense", "sparse", "random"])
@pytest.mark.parametrize("scales", [1.7, oracle.SCALES], ids=["scalar", "vector"])
def test_random_parts_give_the_prior_at_their_values(kind, scales, divergence):
    values = [oracle.X, np.array(scales), np.array(1.4)]
    design, random_scales, alpha = inputs = [pt.tensor(shape=(None,) * value.ndim) for value in values]
    design = {"dense": oracle.X, "sparse": sparse.csr_array(oracle.X), "random": design}[kind]
    ref = GLM(design, "gamma", scales=random_scales, alpha=alpha)
    logp = function(inputs, pm.logp(PredCP.dist(ref, on="sd", divergence=divergence), 0.6))(*values)
    fixed = Prior(GLM(oracle.X, "gamma", scales=scales, alpha=1.4), on="sd", divergence=divergence)
    assert logp == pytest.approx(fixed.logpdf(0.6), rel=1e-12)


def test_a_list_of_variables_and_a_variable_of_shape_one():
    first, offset = pt.dscalar(), pt.dvector(shape=(1,))
    dist = PredCP.dist(GLM(X, "poisson", scales=[first, 1, 2], offset=offset), on="sd")
    expected = Prior(GLM(X, "poisson", scales=[3, 1, 2], offset=-1), on="sd").logpdf(0.1)
    assert function([first, offset], pm.logp(dist, 0.1))(3, [-1]) == pytest.approx(expected)


def test_an_invalid_random_reference_has_no_density():
    v, sigma = pt.dvector(), pt.dscalar()
    logp = function(
        [v, sigma], pm.logp(PredCP.dist(GLM.from_variance(v, "normal", sigma=sigma), on="sd"), 1.0)
    )
    assert [logp([1, -0.1], 1), logp([1, 1], -1), logp([0, 0], 1)] == [-np.inf] * 3


@pytest.mark.filterwarnings("error:Numba will use object mode")
@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_forward_draws_are_conditional_on_the_offset(mode):
    with pm.Model():
        offset = 4.0 * pm.Bernoulli("high", 0.5)
        sd = PredCP("sd", GLM([1], "poisson", offset=offset), on="sd", shape=(2, 20))
    offsets, draws = pm.draw([offset, sd], draws=60, random_seed=3, mode=mode)
    assert len(np.unique(draws)) == draws.size == 2400
    for value in (0, 4):
        prior = Prior(GLM([1], "poisson", offset=value), on="sd")
        assert stats.kstest(draws[offsets == value].ravel(), prior.cdf).pvalue > 0.01


@pytest.mark.parametrize("kappa_prior", [None, pm.Exponential.dist(2), pm.Uniform.dist(0.1, 0.11)])
def test_the_support_point_is_the_median_even_for_rare_counts(kappa_prior):
    ref = GLM(oracle.X, "poisson", offset=-12)
    with pm.Model() as model:
        PredCP("x", ref, on="sd", kappa_prior=kappa_prior, shape=2)
    assert_support_point_is_expected(model, np.full(2, Prior(ref, on="sd", kappa_prior=kappa_prior).median()))


@pytest.mark.usefixtures("interpreted")
def test_a_prior_on_kappa_may_have_a_random_parameter_or_no_cdf():
    ref = reference("bernoulli")
    with pm.Model() as model:
        rate = pm.HalfFlat("rate")
        PredCP("sd", ref, on="sd", kappa_prior=pm.Exponential.dist(rate))
        PredCP("other", reference("poisson"), on="sd", kappa_prior=pm.HalfStudentT.dist(3, 1))
    expected = Prior(ref, on="sd", kappa_prior=pm.Exponential.dist(3)).logpdf(0.5)
    assert logp_of(model, "sd", rate=3, sd=0.5, other=1) == pytest.approx(expected)
    assert np.isfinite(list(model.initial_point().values())).all()


@pytest.mark.usefixtures("interpreted")
def test_names_dims_and_transform():
    with pm.Model(coords={"group": ["a", "b", "c"]}) as model:
        sd = PredCP("sd", GLM(X, "poisson", offset=pm.Normal("a")), on="sd", dims="group")
        PredCP("fixed", GLM(X, "poisson"), on="sd")
    assert "sd ~ PredCP(a)" in model.str_repr()
    assert "PredCP" in model.str_repr(formatting="latex")
    graph = pm.model_to_graphviz(model).source
    assert "PredCP" in graph
    assert "a -> sd" in graph
    assert model.rvs_to_transforms[sd] is pm.distributions.transforms.log
    assert model.initial_point()["sd_log__"].shape == (3,)


def test_do_and_pickling():
    with pm.Model() as model:
        PredCP("sd", GLM(X, "bernoulli", offset=pm.Normal("a")), on="sd")
    prior = Prior(GLM(X, "bernoulli", offset=-2.0), on="sd")
    assert logp_of(pm.do(model, {"a": -2.0}), "sd", sd=0.5) == pytest.approx(prior.logpdf(0.5))
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    assert logp_of(copy, "sd", a=-2, sd=0.5) == pytest.approx(prior.logpdf(0.5))
    draws = [pm.draw(m["sd"], 3, random_seed=1, mode=INTERPRETED) for m in (model, copy)]
    np.testing.assert_array_equal(*draws)


def test_two_priors_in_one_model_stay_apart():
    refs = {"a": GLM(X, "poisson"), "b": GLM(100 * X, "poisson")}
    with pm.Model() as model:
        for name, ref in refs.items():
            PredCP(name, ref, on="sd")
    for name, ref in refs.items():
        assert np.exp(model.initial_point()[f"{name}_log__"]) == pytest.approx(Prior(ref, on="sd").median())


def test_it_can_be_truncated():
    ref = reference("poisson")
    prior, dist = Prior(ref, on="sd"), pm.Truncated.dist(PredCP.dist(ref, on="sd"), upper=0.8, shape=500)
    expected = prior.logpdf(0.3) - np.log(prior.cdf(0.8))
    np.testing.assert_allclose(function([], pm.logp(dist, np.full(500, 0.3)))(), expected)
    assert stats.kstest(pm.draw(dist, random_seed=1), lambda x: prior.cdf(x) / prior.cdf(0.8)).pvalue > 0.01


def test_a_minibatch_stands_for_all_of_its_data():
    offset = X[:, 0] / 2
    with pm.Model() as model:
        X_batch, offset_batch = pm.Minibatch(X, offset, batch_size=5)
        PredCP("sd", GLM(X_batch, "poisson", offset=pm.Normal("a") + offset_batch), on="sd")
    expected = Prior(GLM(X, "poisson", offset=1 + offset), on="sd").logpdf(0.5)
    assert logp_of(model, "sd", a=1, sd=0.5) == pytest.approx(expected)


def test_float32():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        ref = GLM(X, "bernoulli", offset=pm.Normal("a"))
        sd = PredCP("sd", ref, on="sd", kappa_prior=predcp.LogCauchy(0, 30), shape=200)
        value = pt.fvector()
        logp, gradient = value_and_gradient([value], pm.logp(PredCP.dist(GLM(X, "poisson"), on="sd"), value))(
            np.float32([1e-15, 0.03, 2])
        )
        draws = pm.draw(sd, random_seed=0, mode=INTERPRETED)
        assert {str(x.dtype) for x in (draws, logp, model.initial_point()["sd_log__"])} == {"float32"}
    assert np.isfinite(gradient).all()
    assert (np.isfinite(draws) & (draws > 0)).all()
    np.testing.assert_allclose(logp, Prior(GLM(X, "poisson"), on="sd").logpdf([1e-15, 0.03, 2]), rtol=1e-5)
