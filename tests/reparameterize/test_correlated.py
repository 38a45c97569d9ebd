"""Several correlated effects for each group."""

import logging
import warnings

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import predcp
from predcp._pymc.reparameterized import plain
from tests.helpers import AS_BUILT, function
from tests.reparameterize.shapes import CROSSED, TIME, G, N, Y, curvature, intercept, non_centred, point
from tests.reparameterize.test_map import assert_same_posterior, moved

pytestmark = pytest.mark.usefixtures("interpreted")

COLUMNS = np.column_stack([np.ones(N), TIME, np.cos(TIME)])
ROOT = np.array([[3.0, 0, 0], [-0.8, 0.5, 0], [0.5, 0.5, 1]])


def z(*shape):
    return pm.Normal("u", shape=shape)


def sds_apart(chol, k):
    sds = pt.sqrt(pt.sqr(chol).sum(axis=1))
    return sds * (z(6, k) @ (chol / sds[:, None]).T)


SPELLINGS = {
    "MvNormal by its factor": lambda chol, k: pm.MvNormal("u", np.zeros(k), chol=chol, shape=(6, k)),
    "MvNormal by its covariance": lambda chol, k: pm.MvNormal("u", np.ones(k), chol @ chol.T, shape=(6, k)),
    "factor on the left": lambda chol, k: pt.dot(chol, z(k, 6)).T,
    "factor on the right": lambda chol, k: z(6, k) @ chol.T,
    "sds apart": sds_apart,
}


def factor(k):
    return pm.LKJCholeskyCov("chol", n=k, eta=2, sd_dist=pm.Exponential.dist(1))[0]


def slopes(spelling, k=2, crossed=False):
    rng = np.random.default_rng(0)
    y = rng.normal(np.sum(COLUMNS[:, :k] * (5 + rng.normal(size=(6, k)) @ ROOT[:k, :k].T)[G], axis=1))
    with pm.Model() as model:
        coefficients = pm.Normal("b", 0, 20, shape=k) + SPELLINGS[spelling](factor(k), k)
        eta = pt.sum(coefficients[G] * COLUMNS[:, :k], axis=1)
        if crossed:
            eta, y = eta + non_centred("w", 8)[CROSSED], y + rng.normal(size=8)[CROSSED]
        pm.Normal("y", eta, pm.HalfNormal("sigma", 3), observed=y)
    return model


def conditioning(model, root):
    """Of the effects' posterior given this factor and a σ of 1, with how far its mode is from zero."""
    packed = model.rvs_to_transforms[model["chol"]].forward(root[np.tril_indices(len(root))])
    at = {name: np.zeros_like(x) for name, x in model.initial_point().items()}
    at["chol_unfunnelled__"] = packed.eval()
    mode, precision = curvature(model)(at)
    return np.linalg.cond(precision), np.linalg.norm(mode)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_posterior_stays_and_given_the_covariance_it_is_round(spelling):
    new = predcp.reparameterize(old := slopes(spelling))
    assert moved(new) == {"b", "u"}
    assert_same_posterior(old, new)
    assert np.less(conditioning(new, ROOT[:2, :2]), [4, 2]).all()


def test_three_effects_beside_a_crossed_factor():
    new = predcp.reparameterize(old := slopes("factor on the right", 3, crossed=True))
    assert moved(new) == {"b", "u", "w"}
    assert_same_posterior(old, new)
    assert conditioning(new, ROOT)[0] < 10


@pytest.mark.parametrize("k", [2, 4])
def test_the_factors_coordinates_are_independent_under_its_prior(k):
    """Lewandowski, Kurowicka and Joe 2009: a C-vine's partial correlations are betas on (−1, 1)."""
    with pm.Model() as old:
        pm.Normal("y", (z(6, k) @ factor(k).T)[G, CROSSED % k], observed=Y - 50)
    new = predcp.reparameterize(old)
    density = function([new.rvs_to_values[new[x]] for x in ("chol", "u")], new.logp(new["chol"]), AS_BUILT)
    row, column = np.tril_indices(k)
    gaps, shape = [], 2 + (k - 2 - column) / 2
    for x in np.random.default_rng(0).normal(size=(3, len(row))):
        partial = stats.beta.logpdf(np.tanh(x), shape, shape, -1, 2) - 2 * np.log(np.cosh(x))
        gaps.append(density(x, np.zeros((6, k))) - np.where(row == column, x - np.exp(x), partial).sum())
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-9)
    assert {x.name for x in plain(new).value_vars} == {x.name for x in old.value_vars}


def test_priors_can_be_set_afterwards():
    old = slopes("factor on the left")
    after = predcp.auto_prior(predcp.reparameterize(old))
    assert_same_posterior(predcp.auto_prior(old, reparameterize=False), after)


def test_a_pickle_and_initial_values():
    old = slopes("MvNormal by its factor")
    old.set_initval(old["chol"], np.array([2.0, -1, 0.5]))
    new = cloudpickle.loads(cloudpickle.dumps(predcp.reparameterize(old)))
    assert_same_posterior(old, new)
    start = pm.initial_point.make_initial_point_fn(model=new, return_transformed=False)(0)
    np.testing.assert_allclose(start["chol"], [2, -1, 0.5])


@pytest.mark.parametrize("centred", [True, False])
def test_new_rows_and_new_groups(centred):
    def build():
        with pm.Model(coords={"group": range(6), "effect": ["one", "time"]}) as model:
            g, time, y = (pm.Data(name, x) for name, x in {"g": G, "time": TIME, "data": Y}.items())
            chol, dims = pm.Data("unit", 2.0) * factor(2), ("group", "effect")
            u = pm.MvNormal("u", 0, chol=chol, dims=dims) if centred else pm.Normal("u", dims=dims) @ chol.T
            pm.Normal("y", intercept() + u[g, 0] + u[g, 1] * time, observed=y)
        return model

    old, new = build(), predcp.reparameterize(build())
    assert moved(new) == {"a", "u"}
    values = function(new.value_vars, new.replace_rvs_by_values(new.free_RVs), AS_BUILT)
    values = values(*(point(new, 0)[x.name] for x in new.value_vars))
    posterior = {
        x.name: (("chain", "draw", *(f"{x.name}{i}" for i in range(x.ndim))), value[None, None])
        for x, value in zip(new.free_RVs, values, strict=True)
    }
    fit = xr.DataTree.from_dict({"posterior": xr.Dataset(posterior, {"chain": [0], "draw": [0]})})
    found = []
    for model in (old, new):
        with model, warnings.catch_warnings(action="ignore"):
            pm.set_data({"g": [5, 0, 2], "time": [0.0, 20, 3], "data": np.zeros(3), "unit": 3.0})
            found.append(pm.sample_posterior_predictive(fit, random_seed=0, progressbar=False))
    np.testing.assert_allclose(*(x.posterior_predictive["y"] for x in found))
    for model in (old, new):
        model.set_dim("group", 8, range(8))
    assert_same_posterior(old, new)


@pytest.mark.parametrize(
    ("effects", "reason"),
    [
        (lambda: z(6, 2) @ factor(2), "not a lower Cholesky factor"),
        (lambda: z(6, 13) @ factor(13).T, "series of 13 correlated"),
        (lambda: (u := z(6, 2)) @ factor(2).T + u, "in another way"),
        (lambda: pm.Normal("u", 0, [1, 2], shape=(6, 2)) @ factor(2).T, "not independent and alike"),
    ],
)
def test_what_is_left_as_written(effects, reason, caplog):
    with pm.Model() as old:
        u = effects()
        pm.Normal("y", intercept() + u[G, 0] + u[G, 1] * TIME, observed=Y)
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        assert not moved(predcp.reparameterize(old))
    assert reason in caplog.text


@pytest.mark.parametrize("spelling", ["MvNormal by its factor", "factor on the right"])
def test_six_effects_for_each_group(spelling):
    columns = np.cos(TIME[:, None] * np.arange(6))
    with pm.Model() as old:
        eta = pt.sum(SPELLINGS[spelling](factor(6), 6)[G] * columns, axis=1)
        pm.Normal("y", intercept() + eta, pm.HalfNormal("sigma", 3), observed=Y)
    new = predcp.reparameterize(old)
    assert moved(new) == {"a", "u"}
    assert_same_posterior(old, new)
    assert conditioning(new, np.eye(6))[0] < 0.1 * conditioning_as_written(columns)


def conditioning_as_written(columns):
    X = np.column_stack([np.ones(N), (np.eye(6)[G][:, :, None] * columns[:, None]).reshape(N, -1)])
    return np.linalg.cond(X.T @ X + np.diag([1e-4, *np.ones(36)]))
