"""What people do with a model gives the same answers after `reparameterize`."""

import warnings

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from pymc.model.transform.optimization import freeze_dims_and_data
from scipy import stats

import predcp
from predcp._pymc.reparameterized import plain
from predcp._report import matching
from tests.helpers import AS_BUILT, function
from tests.reparameterize.shapes import CROSSED, SHAPES, TIME, G, N, Y, normal_model, point
from tests.reparameterize.test_map import assert_same_posterior, moved

pytestmark = pytest.mark.usefixtures("interpreted")


def build(minibatch=False, **initvals):
    with pm.Model(coords={"group": list("abcdef"), "rater": range(8), "row": range(N)}) as model:
        names = {"g": G, "r": CROSSED, "time": TIME, "data": Y}
        g, r, time, y = data = [pm.Data(name, values, dims="row") for name, values in names.items()]
        if minibatch:
            g, r, time, y = pm.Minibatch(*data, batch_size=24)
        a = pm.Normal("a", 50, 10, initval=initvals.get("a"))
        u = pm.Normal("u", a, pm.HalfNormal("u_sd", 3), dims="group", initval=initvals.get("u"))
        w = pm.Deterministic("w", pm.HalfNormal("w_sd", 3) * pm.Normal("z", dims="rater"), dims="rater")
        options = {"total_size": N} if minibatch else {"dims": "row"}
        pm.Normal("y", u[g] + w[r] + pm.Normal("b") * time, pm.HalfNormal("sigma", 3), observed=y, **options)
    return model


def draws(count=40):
    """In place of a fit."""
    prior = pm.sample_prior_predictive(count, model=build(), random_seed=0)
    return xr.DataTree.from_dict({"posterior": prior["prior"], "constant_data": prior["constant_data"]})


def mean_of(posterior, g=G, r=CROSSED, time=TIME):
    return (
        posterior["u"].values[..., g]
        + posterior["w"].values[..., r]
        + posterior["b"].values[..., None] * time
    )


def assert_predicts(y, posterior, **rows):
    residuals = (y.values - mean_of(posterior, **rows)) / posterior["sigma"].values[..., None]
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 0.001


def test_names_dims_and_printing_stay():
    old = build()
    new = predcp.reparameterize(old)
    assert moved(new) == {"a", "b", "u", "z"}
    assert set(new.named_vars) == set(old.named_vars)
    assert (new.named_vars_to_dims, new.coords) == (old.named_vars_to_dims, old.coords)
    assert sorted(new.str_repr().splitlines()) == sorted(old.copy().str_repr().splitlines())
    assert "u_sd -> u" in pm.model_to_graphviz(new).source


def test_prior_draws_have_the_same_law():
    prior = pm.sample_prior_predictive(400, model=predcp.reparameterize(build()), random_seed=0).prior
    for standard in (
        (prior["a"] - 50) / 10,
        (prior["u"] - prior["a"]) / prior["u_sd"],
        prior["z"],
        prior["b"],
    ):
        assert stats.kstest(standard.values.ravel(), "norm").pvalue > 0.001
    assert abs(np.corrcoef(prior["z"][0, :, 0], prior["u"][0, :, 0])[0, 1]) < 0.15


@pytest.mark.parametrize("name", ["zero_sum", "random_walk", "heavy_tails"])
def test_other_kinds_of_variable_are_drawn_afresh(name):
    old = normal_model(name)
    first, second = (
        pm.draw(m["u"], 300, random_seed=i) for i, m in enumerate([old, predcp.reparameterize(old)])
    )
    assert stats.ks_2samp(first[:, 1] - first[:, 0], second[:, 1] - second[:, 0]).pvalue > 0.001


def test_prediction_for_new_rows_keeps_the_fit_and_warns_of_nothing():
    new, idata = predcp.reparameterize(build()), draws()
    rows = {"g": np.array([5, 0, 2]), "r": np.array([1, 1, 7]), "time": np.array([0.0, 20, 3])}
    with new, warnings.catch_warnings(action="error", category=UserWarning):
        pm.set_data(rows | {"data": np.zeros(3)}, coords={"row": range(3)})
        predicted = pm.sample_posterior_predictive(idata, predictions=True, random_seed=0, progressbar=False)
    assert_predicts(predicted.predictions["y"], idata.posterior, **rows)


def test_new_groups_are_drawn_from_their_prior_and_the_rest_is_kept():
    new, idata = predcp.reparameterize(build()), draws()
    rows = {"g": np.arange(9), "r": np.arange(9) % 8, "time": np.ones(9)}
    with new:
        pm.set_data(rows | {"data": np.zeros(9)}, coords={"row": range(9)})
        new.set_dim("group", 9, range(9))
        options = {"sample_vars": ["u", "y"], "freeze_vars": ["z"], "random_seed": 0, "progressbar": False}
        found = pm.sample_posterior_predictive(idata, predictions=True, **options).predictions
    posterior = idata.posterior.to_dataset().drop_dims("group").assign(u=found["u"])
    assert (
        stats.kstest(((found["u"] - posterior["a"]) / posterior["u_sd"]).values.ravel(), "norm").pvalue
        > 0.001
    )
    assert_predicts(found["y"], posterior, **rows)


@pytest.mark.parametrize("groups", [6, 4, 9])
def test_a_refit_to_other_data_has_the_right_posterior(groups):
    old, new = build(), predcp.reparameterize(build())
    for model in (old, new):
        with model:
            rows = {"g": np.arange(20) % groups, "r": CROSSED[:20], "time": TIME[:20], "data": -Y[:20]}
            pm.set_data(rows, coords={"row": range(20)})
            model.set_dim("group", groups, range(groups))
    assert_same_posterior(old, new)
    assert_same_posterior(freeze_dims_and_data(old), freeze_dims_and_data(new))


@pytest.mark.parametrize("change", [pm.do, pm.observe])
@pytest.mark.parametrize("values", [{"u_sd": 2.0}, {"u": np.arange(6.0)}, {"a": 3.0, "w_sd": 0.5}])
def test_interventions_and_observations(change, values):
    assert_same_posterior(change(build(), values), change(predcp.reparameterize(build()), values))


def test_the_report_can_check_a_fit_in_which_a_scale_was_observed():
    new = pm.observe(predcp.reparameterize(build()), {"u_sd": 2.0})
    points = [point(new, seed) for seed in range(4)]
    evaluate = function(new.value_vars, [new.logp(), *new.replace_rvs_by_values(new.free_RVs)], AS_BUILT)
    logp, *values = zip(*(evaluate(*(at[x.name] for x in new.value_vars)) for at in points), strict=True)
    posterior = {x.name: np.array([value]) for x, value in zip(new.free_RVs, values, strict=True)}
    idata, said = az.from_dict({"posterior": posterior, "sample_stats": {"lp": np.array([logp])}}), []
    matching.as_fitted(idata, new, [idata.posterior.to_dataset()], said)
    assert said == []


def test_initial_values_are_in_the_users_units():
    def start(model, **overrides):
        at = pm.initial_point.make_initial_point_fn(
            model=model, overrides=overrides, return_transformed=False
        )
        return at(0)

    found = start(predcp.reparameterize(build(a=40.0, u=np.arange(6.0))), z=np.ones(8), w_sd=0.3)
    for name, value in {"a": 40, "u": np.arange(6), "z": 1, "w_sd": 0.3}.items():
        np.testing.assert_allclose(found[name], value, atol=1e-9)


def test_the_log_likelihood_and_the_log_prior_are_the_users():
    new, idata = predcp.reparameterize(build()), draws(5)
    posterior = idata.posterior
    pm.compute_log_likelihood(idata, model=new, progressbar=False)
    pm.stats.compute_log_prior(idata, model=new, progressbar=False)
    expected = stats.norm.logpdf(Y, mean_of(posterior), posterior["sigma"].values[..., None])
    np.testing.assert_allclose(idata.log_likelihood["y"], expected)
    expected = stats.norm.logpdf(
        posterior["u"], posterior["a"].values[..., None], posterior["u_sd"].values[..., None]
    )
    np.testing.assert_allclose(idata.log_prior["u"], expected)


def test_a_minibatch_gets_the_coordinates_of_all_its_data():
    whole, batched = predcp.reparameterize(build()), predcp.reparameterize(build(minibatch=True))
    at = point(whole, 0)
    first, second = (
        function(m.value_vars, m.replace_rvs_by_values([m["u"]]), AS_BUILT)(
            *(at[x.name] for x in m.value_vars)
        )
        for m in (whole, batched)
    )
    np.testing.assert_allclose(first, second)
    assert np.isfinite(pm.fit(5, model=batched, random_seed=0, progressbar=False).hist).all()


@pytest.mark.parametrize("name", ["crossed", "zero_sum", "random_walk"])
def test_copies_pickles_and_a_second_call(name):
    new = predcp.reparameterize(old := normal_model(name))
    for again in (new.copy(), cloudpickle.loads(cloudpickle.dumps(new)), predcp.reparameterize(new)):
        assert again.point_logps(point(new, 0)) == new.point_logps(point(new, 0))
    assert plain(new).point_logps(point(old, 0)) == old.point_logps(point(old, 0))


@pytest.mark.parametrize("call", [predcp.auto_prior, lambda model: predcp.replace_prior(model, "u_sd")])
def test_priors_can_be_set_afterwards(call):
    before, after = call(build()), call(predcp.reparameterize(build()))
    assert moved(after) == {"a", "b", "u", "z"}
    assert_same_posterior(plain(before), after)


def test_missing_responses():
    with pytest.warns(UserWarning, match="imputed"):
        old = normal_model("crossed", np.where(np.arange(N) % 9, Y, np.nan))
    new = predcp.reparameterize(old)
    assert moved(new) == {"a", "u", "w"}
    assert_same_posterior(old, new)


def test_single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model() as old:
            pm.Normal("y", SHAPES["crossed"](), pm.HalfNormal("sigma", 3), observed=Y)
        new = predcp.reparameterize(old)
        assert {x.dtype for x in new.value_vars} == {"float32"}
        assert moved(new) == {"a", "u", "w"}
        assert np.isfinite(list(new.point_logps().values())).all()


def test_it_takes_only_models():
    with pytest.raises(TypeError, match="model must be a PyMC or a Bambi model"):
        predcp.reparameterize("y ~ 1")
