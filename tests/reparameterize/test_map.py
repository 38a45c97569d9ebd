"""The map is a bijection, the density changes by its Jacobian, and the new coordinates are round."""

import logging

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import predcp
from predcp._coordinates import tables
from tests import oracle
from tests.helpers import AS_BUILT, function
from tests.reparameterize.shapes import (
    CROSSED,
    EXACT,
    SHAPES,
    TIME,
    G,
    N,
    Y,
    at_scales,
    centred,
    curvature,
    flat_gradient,
    intercept,
    non_centred,
    normal_model,
    point,
    simulated,
)

pytestmark = pytest.mark.usefixtures("interpreted")


def moved(model):
    return {x.name.removesuffix("_standardised__") for x in model.value_vars if "standardised" in x.name}


def as_sampled(model, variables, like):
    """The coordinates that `model` has for these values of its free variables."""
    graphs = []
    for x in model.free_RVs:
        transform = model.rvs_to_transforms[x]
        graphs.append(x if transform is None else transform.forward(x, *x.owner.inputs))
    values = dict(zip((x.name for x in like.free_RVs), variables, strict=True))
    values |= {x.name: model.rvs_to_values[x] for x in model.observed_RVs}
    return pm.logprob.utils.replace_rvs_by_values(
        graphs, rvs_to_values={x: values[x.name] for x in model.basic_RVs}
    )


def assert_same_posterior(old, new, seeds=(0,)):
    variables = new.replace_rvs_by_values(new.free_RVs)
    olds, again = as_sampled(old, variables, new), as_sampled(new, variables, new)
    evaluate = function(new.value_vars, [new.logp(), *olds, *again], AS_BUILT)
    old_logp = function(old.value_vars, old.logp(), AS_BUILT)
    direction = pt.dvector()
    joined = pt.concatenate([x.ravel() for x in olds if x.dtype.startswith("float")])
    pull_back = flat_gradient(new, direction @ joined, [direction])
    for seed in seeds:
        at = point(new, seed)
        logp, *values = evaluate(*(at[x.name] for x in new.value_vars))
        for x, value in zip(new.value_vars, values[len(olds) :], strict=True):
            np.testing.assert_allclose(value, at[x.name], atol=1e-6)
        size = sum(at[x.name].size for x in new.continuous_value_vars)
        jacobian = np.linalg.slogdet([pull_back(at, unit) for unit in np.eye(size)])[1]
        assert np.isfinite(logp)
        assert logp == pytest.approx(old_logp(*values[: len(olds)]) + jacobian, abs=1e-6, rel=1e-9)


@pytest.mark.parametrize("name", SHAPES)
def test_it_is_a_bijection_and_the_density_gains_its_jacobian(name):
    old = normal_model(name)
    new = predcp.reparameterize(old)
    assert moved(new) >= {"a", "u"} & set(old.named_vars)
    assert not moved(old)
    assert_same_posterior(old, new, seeds=(0, 1, 2))


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.slow
def test_given_the_scales_the_residuals_are_nearly_standard_normals(name):
    new = predcp.reparameterize(simulated(name))
    for sd, sigma in [(2.0, 1.0), (1.2, 1.2), (3.5, 0.8)]:
        mode, precision = curvature(new)(at_scales(new, sd, sigma))
        assert np.linalg.cond(precision) < 4
        assert np.linalg.norm(mode) < 2


def counts_model(family, prior=None):
    row = oracle.ROWS[family]
    y = row.scipy(np.linspace(-1, 1.5, 6)[G] + 0.1 * TIME - 0.5).rvs(random_state=1)
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 3) + pm.Normal("b") * TIME + non_centred("u", 6)[G] + centred("w", 8)[CROSSED]
        parameters = {k: x if k == "trials" else pm.Gamma(k, 4, 4 / x) for k, x in row.parameters.items()}
        row.pymc("y", eta, **parameters, observed=y)
    return model if prior is None else prior(model)


@pytest.mark.parametrize("family", oracle.ROWS)
def test_each_family(family):
    new = predcp.reparameterize(old := counts_model(family))
    assert moved(new) == {"a", "b", "u", "w"}
    assert_same_posterior(old, new)
    # Near the scales that made the data, the density is roughly that of standard normals.
    at = new.initial_point() | {"u_sd_log__": np.log(0.8), "w_sd_log__": np.log(0.1)}
    mode, precision = curvature(new)(at)
    assert np.abs(mode).max() < 1
    assert np.linalg.cond(precision) < 4


@pytest.mark.parametrize("base", ["Poisson", "NegativeBinomial", "Gamma", "LogNormal"])
def test_the_probability_of_a_hurdle_is_not_taken_for_a_dispersion(base):
    rng, truth = np.random.default_rng(0), np.linspace(1, 2.5, 6)[G]
    counts, amounts = 1 + rng.poisson(np.exp(truth)), np.exp(rng.normal(truth, 0.3))
    y = (counts if base in ("Poisson", "NegativeBinomial") else amounts) * (rng.random(len(G)) < 0.7)
    with pm.Model() as model:
        eta, own = pm.Normal("a", 0, 3) + non_centred("u", 6)[G], pm.LogNormal("own", np.log(0.3), 0.1)
        parameters = {
            "Poisson": {"mu": pt.exp(eta)},
            "NegativeBinomial": {"mu": pt.exp(eta), "alpha": 10 / own},
            "Gamma": {"alpha": own**-2, "beta": own**-2 / pt.exp(eta)},
            "LogNormal": {"mu": eta, "sigma": own},
        }
        getattr(pm, f"Hurdle{base}")("y", pm.Beta("psi", 7, 3), **parameters[base], observed=y)
    new = predcp.reparameterize(model)
    assert moved(new) == {"a", "u"}
    mode, precision = curvature(new)(new.initial_point() | {"u_sd_log__": np.log(0.5)})
    assert np.abs(mode).max() < 1
    assert np.linalg.eigvalsh(precision) == pytest.approx(9, rel=0.3)  # The sampler moves z/3.


@pytest.mark.parametrize(
    "prior",
    [
        lambda model: predcp.auto_prior(model, reparameterize=False),
        lambda model: predcp.auto_prior(model, ["b", "u_sd", "w_sd"], reparameterize=False),
        lambda model: predcp.replace_prior(model, ["u_sd", "w_sd"]),
    ],
    ids=["budget", "coefficients", "replace_prior"],
)
def test_scales_whose_priors_read_the_effects(prior):
    new = predcp.reparameterize(old := counts_model("poisson", prior))
    assert moved(new) == {"a", "b", "u", "w"}
    assert_same_posterior(old, new)


@pytest.mark.parametrize("name", ["crossed", "nested_means", "slopes", "empty_groups", "matrix_of_effects"])
def test_the_sparse_tables_of_large_blocks(name, monkeypatch):
    monkeypatch.setattr(tables, "SMALL", 2)
    new = predcp.reparameterize(old := simulated(name))
    assert_same_posterior(old, new)
    mode, precision = curvature(new)(at_scales(new, 1.5, 1.1))
    assert np.linalg.cond(precision) < 4
    assert np.linalg.norm(mode) < 2


@pytest.mark.parametrize("rows", [3000, 30000], ids=["iterated", "factored"])
def test_many_crossed_groups(rows):
    """The sampler moves on z/3. For standard normals the gradient in z is −z."""
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(900, size=rows), rng.integers(450, size=rows), rng.normal(3, 1, rows)
    y = rng.normal(rng.normal(0, 2, 900)[g] + rng.normal(0, 2, 450)[h] + x)
    with pm.Model() as old:
        eta = intercept() + pm.Normal("b") * x + centred("u", 900)[g] + non_centred("w", 450)[h]
        pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=y)
    new = predcp.reparameterize(old)
    residuals = [x for x in new.value_vars if "standardised" in x.name]
    at = at_scales(new, 2.0, 1.0) | {x.name: point(new, 0)[x.name] / 3 for x in residuals}
    z = 3 * np.hstack([at[x.name] for x in residuals])
    assert np.std(flat_gradient(new, new.logp(), wrt=residuals)(at) / 3 + z) < 0.5
    variables = new.replace_rvs_by_values(new.free_RVs)
    again = function(new.value_vars, as_sampled(new, variables, new), AS_BUILT)
    for x, value in zip(new.value_vars, again(*(at[x.name] for x in new.value_vars)), strict=True):
        np.testing.assert_allclose(value, at[x.name], atol=1e-8)


@settings(max_examples=8)
@given(st.integers(0, 2**31), st.integers(-6, 6), st.sampled_from([centred, non_centred]))
def test_any_design_in_any_units(seed, decades, form):
    rng, unit = np.random.default_rng(seed), 10.0**decades
    rows, groups = rng.integers(2, 30), int(rng.integers(1, 7))
    with pm.Model() as old:
        eta = pm.Normal("a", 0, 10) + form("u", groups)[rng.integers(0, groups, rows)]
        eta += pm.Normal("b", 0, 1 / unit) * rng.normal(unit, unit, rows)
        pm.Normal("y", eta * unit, pm.HalfNormal("sigma") * unit, observed=rng.normal(0, unit, rows))
    new = predcp.reparameterize(old)
    assert moved(new) == {"a", "b", "u"}
    assert_same_posterior(old, new)


@pytest.mark.parametrize("y", [TIME > 4, G > 2, G < 0], ids=["by a slope", "by group", "no events"])
def test_separable_data_give_finite_coordinates(y):
    with pm.Model() as old:
        eta = pm.Normal("a", 0, 100) + pm.Normal("b", 0, 100) * TIME + non_centred("u", 6)[G]
        pm.Bernoulli("y", logit_p=eta, observed=y)
    new = predcp.reparameterize(old)
    assert moved(new) == {"a", "b", "u"}
    assert_same_posterior(old, new)
    start = function(new.value_vars, new.replace_rvs_by_values([new["a"], new["b"]]))(
        *new.initial_point().values()
    )
    assert np.abs(start).max() < 100


def test_a_group_whose_outcomes_are_all_alike_is_never_pinned_down():
    """As the sd grows its effect becomes half-normal. That of a mixed group shrinks to a point, in sds."""
    with pm.Model() as old:
        pm.Bernoulli("y", logit_p=non_centred("u", 6)[G], observed=np.where(G == 0, np.arange(N) % 2, G % 2))
    new = predcp.reparameterize(old)
    u = function(new.value_vars, new.replace_rvs_by_values([new["u"]])[0])
    widths = u(np.log(1e4), np.full(6, 1 / 3)) - u(np.log(1e4), np.zeros(6))
    assert widths[0] < 1e-3
    assert ((widths[1:] > 100 * widths[0]) & (widths[1:] <= np.sqrt(1 - 2 / np.pi) + 1e-6)).all()


@pytest.mark.slow
def test_so_many_rows_that_numpy_reuses_its_temporaries():
    rng = np.random.default_rng(0)
    with pm.Model() as old:
        pm.Normal(
            "y",
            intercept() + centred("u", 6)[rng.integers(6, size=300_000)],
            observed=rng.normal(size=300_000),
        )
    assert moved(predcp.reparameterize(old)) == {"a", "u"}


def test_rows_without_trials_or_exposure_are_ignored():
    count = np.where(np.arange(N) % 5, 4, 0)
    y = np.random.default_rng(0).binomial(count, 0.3)
    with pm.Model() as trials:
        pm.Binomial("y", count, logit_p=pm.Flat("a"), observed=y)
    with pm.Model() as exposure:
        pm.Poisson("y", count * pm.math.exp(pm.Flat("a")), observed=y)
    rate = y.sum() / count.sum()
    for model, expected in [(trials, special.logit(rate)), (exposure, np.log(rate))]:
        new = predcp.reparameterize(model)
        start = function(new.value_vars, new.replace_rvs_by_values([new["a"]]))(0.0)[0]
        assert start == pytest.approx(expected, abs=0.02)


def test_a_lognormal_is_fitted_on_the_log_scale():
    with pm.Model() as old:
        pm.LogNormal("y", pm.Flat("a"), pm.HalfNormal("sigma"), observed=Y)
    new = predcp.reparameterize(old)
    start = function(new.value_vars, new.replace_rvs_by_values([new["a"]]))(*new.initial_point().values())[0]
    assert start == pytest.approx(np.log(Y).mean(), abs=1e-4)


def potential():
    pm.Potential("soft", -(pt.sum(u := centred("u", 6)) ** 2))
    return intercept() + u[G]


def hsgp():
    covariance = pm.HalfNormal("size", 10) ** 2 * pm.gp.cov.Matern52(1, ls=pm.InverseGamma("length", 4, 9))
    return intercept() + pm.gp.HSGP(m=[20], c=1.5, cov_func=covariance).prior("f", TIME[:, None])


@pytest.mark.parametrize(
    ("predictor", "reason"),
    [
        (lambda: intercept() + pt.tanh(non_centred("u", 6)[G]), "passes through `tanh`"),
        (lambda: intercept() * pt.tanh(non_centred("u", 6)[G]), "'a' is multiplied by several different"),
        (lambda: intercept() + pt.exp(-pm.HalfNormal("rate") * TIME), "passes through `exp`"),
        (potential, "'soft' depends on 'u' too"),
        (lambda: pm.HalfNormal("b") * TIME, "the HalfNormal variable 'b' is constrained"),
        (hsgp, "follow a spectrum"),
        (
            lambda: TIME[:, None] ** [0.99, 1, 1.01] @ pm.Normal("b", 0, pm.HalfNormal("s", shape=3)),
            "collinear",
        ),
        (lambda: pm.ZeroSumNormal("u", shape=500)[G], "more than 400 elements"),
    ],
)
def test_what_it_cannot_improve_it_leaves_and_says_why(predictor, reason, caplog):
    with pm.Model() as old:
        pm.Normal("y", predictor(), 1, observed=Y)
        pm.Normal("other", pm.Normal("c"), 1, observed=Y)
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        new = predcp.reparameterize(old)
    assert moved(new) == {"c"}
    assert "The effects on 'y' keep their coordinates" in caplog.text
    assert reason in caplog.text


def with_horseshoe(columns, link=lambda eta: eta):
    with pm.Model(coords={"column": range(columns.shape[1])}) as model:
        a, design = intercept(), columns - columns.mean(axis=0)
        beta = predcp.horseshoe("b", design, "bernoulli", offset=a, slab_scale=2, dims="column")
        pm.Bernoulli("y", logit_p=link(a + design @ beta), observed=np.median(Y) < Y)
    return model


def test_a_horseshoe_is_shifted_to_where_the_data_are():
    new = predcp.reparameterize(old := with_horseshoe(np.random.default_rng(0).normal(size=(N, 3))))
    assert moved(new) == {"a", "b_z"}
    assert new.named_vars_to_dims == old.named_vars_to_dims
    assert_same_posterior(old, new)


def test_a_horseshoe_that_is_left_keeps_its_own_coordinates():
    old = with_horseshoe(np.random.default_rng(0).normal(size=(N, 3)), pt.tanh)
    new = predcp.reparameterize(old)
    assert [x.name for x in new.value_vars] == [x.name for x in old.value_vars]
    at = list(point(old, 0).values())
    found, expected = (function(x.value_vars, x.logp(), AS_BUILT)(*at) for x in (new, old))
    assert found == pytest.approx(expected, rel=1e-12)


def test_it_names_the_variables_that_it_leaves(caplog):
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        predcp.reparameterize(normal_model("positive_slope"))
    assert "New coordinates for a, u. Not for the rest, because the HalfNormal" in caplog.text


def test_a_likelihood_that_is_not_known_is_left(caplog):
    with pm.Model() as old:
        pm.VonMises("y", intercept(), 1, observed=np.sin(Y))
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        new = predcp.reparameterize(old)
    assert new is not old
    assert not moved(new)
    assert "VonMises" in caplog.text
