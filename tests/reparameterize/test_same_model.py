"""The coordinates leave no mark on the model's graph, and go with it into every copy."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.initial_point import make_initial_point_fn
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.model.transform_values import constrain_values, unconstrain_values
from pytensor.graph.traversal import ancestors

import predcp
from predcp._backend.graphs import interpreted
from tests.reparameterize.shapes import CROSSED, TIME, G, N, Y, centred, intercept, normal_model, point
from tests.reparameterize.test_map import assert_same_posterior, moved, with_horseshoe
from tests.reparameterize.test_workflow import build

pytestmark = pytest.mark.usefixtures("interpreted")


def variables_at(model):
    """Return a function from a point of the sampler's space to the free variables, by name."""
    function = interpreted(model.value_vars, model.replace_rvs_by_values(model.free_RVs))
    names = [x.name for x in model.free_RVs]
    return lambda at: dict(zip(names, function(*(at[x.name] for x in model.value_vars)), strict=True))


def bounded_by_an_effect():
    """A scale's own transform reads an effect, and a later effect reads that scale."""
    with pm.Model() as model:
        a = intercept()
        eta = a + centred("u", 6)[G]
        sd = pm.Uniform("w_sd", 0, abs(a))
        eta += pm.Normal("w", 0, sd, shape=8)[CROSSED]
        pm.Normal("y", eta, pm.HalfNormal("sigma", 3), observed=Y)
    return model


def test_the_graph_has_the_edges_that_were_written():
    def parents(model):
        return {x.name: {y.name for y in ancestors([x]) if y in model.basic_RVs} for x in model.basic_RVs}

    new = predcp.reparameterize(old := build())
    assert parents(new) == parents(old)
    assert [x.name for x in new.free_RVs] == [x.name for x in old.free_RVs]


@pytest.mark.parametrize(("target", "source"), [("a", "b"), ("b", "a"), ("u_sd", "b"), ("sigma", "w_sd")])
def test_one_variable_can_be_set_to_a_function_of_another(target, source):
    old, new = (pm.do(m, {target: 2 * abs(m[source])}) for m in (build(), predcp.reparameterize(build())))
    assert_same_posterior(old, new)


def test_pruning_removes_what_it_removes_from_the_original():
    old, new = (
        pm.do(m, {"u": np.zeros(6)}, prune_vars=True) for m in (build(), predcp.reparameterize(build()))
    )
    assert {x.name for x in new.free_RVs} == {"b", "w_sd", "z", "sigma"}
    assert_same_posterior(old, new)


@pytest.mark.parametrize("copy", [pm.Model.copy, freeze_dims_and_data, lambda m: pm.do(m, {"u_sd": 2.0})])
def test_a_copy_keeps_the_coordinates(copy):
    new = predcp.reparameterize(build())
    at = point(new, 0) | {"u_sd_log__": np.log(2)}
    expected = variables_at(new)(at)
    for name, value in variables_at(copy(new))(at).items():
        np.testing.assert_allclose(value, expected[name])
    assert abs(expected["a"] - Y.mean()) < 20  # In the model's own coordinates it would be near 0.


@pytest.mark.parametrize(
    "make",
    [
        build,
        bounded_by_an_effect,
        lambda: normal_model("zero_sum"),
        lambda: predcp.auto_prior(normal_model("slopes"), reparameterize=False),
        lambda: with_horseshoe(np.random.default_rng(0).normal(size=(N, 3))),
    ],
)
@pytest.mark.slow
def test_values_can_be_constrained_and_unconstrained_as_advi_does(make):
    new = predcp.reparameterize(old := make())
    assert "a" in moved(new)
    assert_same_posterior(old, new)
    at, options = point(new, 0), {"sample_dims": ["draw"], "compile_kwargs": {"mode": "FAST_COMPILE"}}
    points = xr.Dataset({k: (["draw", *(f"{k}{i}" for i in range(x.ndim))], x[None]) for k, x in at.items()})
    # PyMC spoils a model whose own transforms compute with other variables, so each call gets a copy.
    found = constrain_values(points, model=new.copy(), **options)
    for name, value in variables_at(new)(at).items():
        np.testing.assert_allclose(found[name][0], value, err_msg=name)
    for name, value in unconstrain_values(found, model=new.copy(), **options).items():
        np.testing.assert_allclose(value[0], at[name], atol=1e-7)


def test_the_coordinates_give_way_to_a_last_variable_whose_bounds_read_an_effect():
    old, new = bounded_by_an_effect(), predcp.reparameterize(bounded_by_an_effect())
    variables_at(new)
    for model in (old, new):
        with model:
            pm.Uniform("below", 0, abs(model["w"][0]))
    assert not moved(predcp.reparameterize(old))
    at = point(new, 0)
    np.testing.assert_allclose(variables_at(new)(at)["w"], at["w_standardised__"])


@pytest.mark.slow
def test_advi_has_a_state():
    new = predcp.reparameterize(build())
    approximation = pm.fit(3, model=new, random_seed=0, progressbar=False)
    expected = variables_at(new)({name: x.values for name, x in approximation.mean_data.items()})
    np.testing.assert_allclose(approximation.state.mean["u"], expected["u"])


def test_the_sampler_starts_where_it_is_told():
    new, given = predcp.reparameterize(build()), {"u_sd": 77.0, "u": np.arange(6.0), "z": np.ones(8)}
    found = variables_at(new)(make_initial_point_fn(model=new, overrides=given)(0))
    for name, value in given.items():
        np.testing.assert_allclose(found[name], value, atol=1e-9)
    at = point(new, 0)  # As `find_MAP` returns it.
    for name, value in make_initial_point_fn(model=new, overrides=at)(0).items():
        np.testing.assert_allclose(value, at[name])


def test_chains_start_more_dispersed_than_the_posterior():
    """With known scales the posterior is normal, with precision XᵀX + the prior's."""
    X = np.column_stack([np.ones(N), TIME, np.eye(6)[G]])
    with pm.Model() as old:
        pm.Normal("y", intercept() + pm.Normal("b") * TIME + pm.Normal("u", 0, 3, shape=6)[G], observed=Y)
    covariance = np.linalg.inv(X.T @ X + np.diag(1 / np.array([100, 1, *[3] * 6]) ** 2))
    new = predcp.reparameterize(old)
    start, variables = make_initial_point_fn(model=new, jitter_rvs=set(new.free_RVs)), variables_at(new)
    starts = np.array([np.hstack([*variables(start(seed)).values()]) for seed in range(300)])
    sds = np.sqrt(np.diag(covariance))
    assert (abs(starts.mean(axis=0) - covariance @ X.T @ Y) < sds / 2).all()
    assert (np.linalg.eigvals(np.linalg.solve(covariance, np.cov(starts.T))) > 1.5).all()
    assert (starts.std(axis=0) < 3 * sds).all()
