"""Whatever works on the user's model works on the one that we return, and gives the same values.

Each use below takes a model and returns what the user would see. None of that depends on the scales' priors
or on the sampler's coordinates, so the original model gives the expected answer.
"""

import gc
import pickle
import warnings
import weakref
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.backends.arviz import coords_and_dims_for_inferencedata
from pymc.initial_point import make_initial_point_fn
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.traversal import ancestors

import predcp
from predcp._backend.graphs import has_named_axes, initial_values_aside, interpreted, known_shape, parents
from predcp._pymc.normalising import icars
from tests.census.models import CENSUS
from tests.helpers import function, mended_hsgp

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("ignore")]

CALLS = {
    "auto_prior": predcp.auto_prior,
    "reparameterize": predcp.reparameterize,
}
QUIET = {"progressbar": False, "extend_inferencedata": False}


class User(NamedTuple):
    """This is what the user holds: the original model, and a value for each of its free variables."""

    model: pm.Model
    scales: tuple[str, ...]
    values: dict[str, np.ndarray]

    @classmethod
    def of(cls, model, scales):
        rng, start = np.random.default_rng(0), model.initial_point(0)
        point = {
            k: x + (rng.uniform(-0.3, 0.3, x.shape) if x.dtype.kind == "f" else 0) for k, x in start.items()
        }
        return cls(model, scales, untransformed(model, point))

    def fit(self):
        """Return a posterior of one draw, which has only the original's free variables."""
        coords, dims = coords_and_dims_for_inferencedata(self.model)
        return az.from_dict(
            {"posterior": {k: x[None, None] for k, x in self.values.items()}}, coords=coords, dims=dims
        )

    def others(self):
        """Return the continuous free variables that are not scales, with the smallest first."""
        found = [x for x in self.model.free_RVs if x.name not in self.scales and x.dtype.startswith("float")]
        return sorted(found, key=lambda x: self.values[x.name].size)


def untransformed(model, point):
    values = interpreted(model.value_vars, model.replace_rvs_by_values(model.free_RVs))
    return dict(zip(names(model.free_RVs), values(*(point[x.name] for x in model.value_vars)), strict=True))


def names(variables):
    return [x.name for x in variables]


def log_densities(model, values):
    """Return the term of each variable and potential, at values of the variables themselves."""
    with initial_values_aside(model):
        model = remove_value_transforms(model)
    terms = [*model.basic_RVs, *model.potentials]
    has_car = any(
        isinstance(x.owner.op, pm.CAR) for x in model.free_RVs
    )  # Its density runs only if rewritten.
    evaluate = (function if has_car else interpreted)(model.value_vars, model.logp(terms, sum=False))
    found = evaluate(*(values[x.name] for x in model.free_RVs))
    assert all(np.isfinite(x).all() for x in found)
    return dict(zip(names(terms), found, strict=True))


def after_edit(model, user):
    """Return the free variables of an edited model, and the density of everything but its scales."""
    changed = {*user.scales, *names(icars(user.model))}  # The manual says that an ICAR gains its constant.
    found = {k: x for k, x in log_densities(model, user.values).items() if k not in changed}
    return found | {f"{x.name} is free": 1 for x in model.free_RVs}


def free_variables(model, user):
    dims, shapes = model.named_vars_to_dims, {x.name: known_shape(x) for x in model.free_RVs}
    return after_edit(model, user) | {f"{x} by {tuple(dims.get(x, ()))}": shapes[x] for x in user.values}


def prediction(model, user):
    """Predict the likelihoods' parameters and a new group, in the original's Python variables."""
    total = sum(getattr(x, "values", x).sum() for x in user.model.free_RVs)
    with model:
        new = [pm.Normal("new group", total, 1e-12)]
        for y in user.model.observed_RVs:
            parameters = [x for x in y.owner.inputs if getattr(x, "dtype", "").startswith("float")]
            parameters = [x for x in parameters if set(parents([x])) <= set(user.model.free_RVs)]
            new += [pm.Deterministic(f"{y.name} {i}", x) for i, x in enumerate(parameters)]
        found = pm.sample_posterior_predictive(user.fit(), var_names=names(new), progressbar=False)
    found = {name: x.values for name, x in found["posterior_predictive"].items()}
    assert found["new group"] == pytest.approx(sum(x.sum() for x in user.values.values()))
    return found


def initvals(model, user):
    found = untransformed(model, make_initial_point_fn(model=model, overrides=user.values)(0))
    assert_same(found, user.values)
    return found


def do(model, user):
    name = user.others()[-1].name
    return after_edit(pm.do(model, {x: user.values[x] for x in (name, *user.scales[:1])}), user)


def do_and_prune(model, user):
    """A budget is conditional on the fixed effects, so it may keep one that the original loses."""
    name = user.others()[-1].name
    found = after_edit(edited := pm.do(model, {name: user.values[name]}, prune_vars=True), user)
    of_scales = parents(y for x in edited.free_RVs if x.name in user.scales for y in x.owner.inputs)
    lost = (
        user.values.keys() - pm.do(user.model, {name: user.values[name]}, prune_vars=True).named_vars.keys()
    )
    excused = lost & set(names(ancestors(of_scales))) - set(user.scales)
    return {k: x for k, x in found.items() if k.removesuffix(" is free") not in excused}


def do_between_variables(model, user):
    """Tie each of two variables to the other in turn, and evaluate in the sampler's own coordinates."""
    roots, found = [x.name for x in user.others() if not parents(x.owner.inputs) and x.ndim < 2], {}
    roots = [x for x in roots if user.values[x].size < 4][:2]
    for target, source in zip(roots, roots[::-1] if len(roots) > 1 else [], strict=False):
        tied = user.values[target] * pm.math.exp((model[source] - user.values[source]).sum())
        edited = pm.do(model, {target: tied})
        overrides = {k: x for k, x in user.values.items() if k != target}
        point = make_initial_point_fn(model=edited, overrides=overrides)(0)
        likelihood = interpreted(edited.value_vars, [edited.datalogp])
        (found[target],) = likelihood(*(point[x.name] for x in edited.value_vars))
    return found


def observe(model, user):
    name = [*user.scales, *user.values][0]
    edited = pm.observe(model, {name: user.values[name]})
    before, after = (sum(x.sum() for x in log_densities(y, user.values).values()) for y in (model, edited))
    assert after == pytest.approx(before)
    return after_edit(edited, user)


def advi_state(model, user):
    mean = pm.ADVI(model=model, start=user.values).approx.state.mean
    return {name: mean[name].values for name in user.values}


def log_likelihood(model, user):
    found = pm.compute_log_likelihood(user.fit(), model=model, **QUIET)
    return {name: x.values for name, x in found.items()}


USES = [free_variables, initvals, do, do_and_prune, do_between_variables, observe, advi_state, log_likelihood]


def answers(user):
    """Return what each use of the original gives, less the uses that PyMC cannot make of that model."""
    found, with_dims = {}, (TypeError, AttributeError) if has_named_axes(user.model.basic_RVs) else ()
    for use in USES:
        limits = {advi_state: (ValueError, TypeError), log_likelihood: (ValueError,)}.get(use, ())
        with suppress(NotImplementedError, *limits, *with_dims):
            found[use] = use(user.model, user)
    assert free_variables in found
    assert len(found) >= 4, found.keys()
    return found


def assert_same(found, expected, use=""):
    assert found.keys() == expected.keys(), use
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, rtol=1e-6, atol=1e-8, err_msg=f"{use}: {key}")


def graph(model: Any) -> pm.Model:
    if not isinstance(model, pm.Model) and not model.built:
        model.build()
    return model if isinstance(model, pm.Model) else model.backend.model


def cases():
    """CI has five models of different kinds, and the other models are slow."""
    quick = "missing_outcomes", "gamma", "cafes", "mixture", "bambi_crossed"
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in CENSUS]


@pytest.mark.parametrize("name", cases())
def test_what_works_on_the_original_works_on_the_new_model(name):
    with mended_hsgp():
        old = graph(written := CENSUS[name].build())
        printed = pytensor.dprint(old.basic_RVs, file="str")
        returned = {label: graph(call(written)) for label, call in CALLS.items()}
    user = User.of(old, CENSUS[name].scales)
    for use, expected in answers(user).items():
        for label, new in returned.items():
            assert_same(use(new, user), expected, f"{use.__name__} after {label}")
    # Bambi builds its graph anew, and its users hold no variables of it.
    found = [
        prediction(new, user if written is old else user._replace(model=new)) for new in returned.values()
    ]
    assert pytensor.dprint(old.basic_RVs, file="str") == printed
    expected = prediction(old, user)
    for one in found:
        assert_same(one, expected, "prediction")


G, X = np.arange(24) % 6, np.linspace(-1, 1, 24)
VALUES = {"mu": 50.0, "sd": 5.0, "a": np.arange(6.0)}


def multilevel():
    with pm.Model(coords={"group": range(6)}) as model:
        a = pm.Normal("a", pm.Normal("mu", 0, 100), pm.HalfNormal("sd", 100), dims="group")
        eta = pm.Deterministic("eta", a[pm.Data("g", G)])
        pm.Normal("y", eta, 1, observed=pm.Data("seen", X))
        pm.Data("later", X)
    return model


def replace_prior(model):
    return predcp.replace_prior(model, "sd")


def chain(model):
    return predcp.reparameterize(predcp.auto_prior(replace_prior(model)))


@pytest.mark.parametrize("call", [predcp.auto_prior, predcp.reparameterize, replace_prior, chain])
def test_every_kind_of_handle_means_the_new_models_own(call):
    new = call(old := multilevel())
    penalty, printed = -(old["mu"] ** 2), pytensor.dprint([*old.named_vars.values()], file="str")
    with new:
        pm.Potential("penalty", penalty)
        pm.Potential("bare", old["eta"])
        pm.Normal("again", old["eta"], old["sd"], observed=old["later"])
        pm.Deterministic("residual", old["y"] - old["eta"])
        with pm.Model("inner"):
            pm.Normal("more", old["mu"], old["sd"], shape=old.dim_lengths["group"] + old["g"].shape[0])
    reached = set(ancestors([*new.named_vars.values(), *new.potentials, *new.values_to_rvs]))
    assert reached.isdisjoint([*old.named_vars.values(), *old.dim_lengths.values()])
    assert pytensor.dprint([*old.named_vars.values()], file="str") == printed
    assert parents([penalty]) == [old["mu"]]

    pm.set_data({"later": 2 * X}, model=new)
    found = log_densities(new, VALUES | {"inner::more": np.full(30, 55.0)})
    normal = {"inner::more": np.ones(30), "again": (2 * X - G) / 5}
    expected = {k: -(z**2) / 2 - np.log(5 * np.sqrt(2 * np.pi)) for k, z in normal.items()}
    expected |= {"penalty": -2500, "bare": G}
    assert_same({k: found[k] for k in expected}, expected)


COPIES = {
    "do": lambda model: pm.do(model, {"later": 2 * X}),
    "pruned": lambda model: pm.do(model, {"g": G[::-1].astype("int32")}, prune_vars=True),
    "observe": lambda model: pm.observe(model, {"sd": 5.0}),
    "copies": lambda model: deepcopy(model.copy()),
    "frozen": freeze_dims_and_data,
}


@pytest.mark.parametrize("edit", COPIES)
def test_handles_outlast_pymcs_own_copies(edit):
    new = predcp.auto_prior(old := multilevel())
    with COPIES[edit](new) as edited:
        pm.Normal("new group", old["mu"] + new["a"][1], old["sd"])
    assert set(parents(edited["new group"].owner.inputs)) == {edited[name] for name in ("mu", "a", "sd")}
    with old.copy() as unrelated:
        pm.Normal("new group", old["mu"])
    assert parents(unrelated["new group"].owner.inputs) == [old["mu"]]


@pytest.mark.parametrize(("target", "source"), ["bc", "cb"])
def test_an_intervention_may_read_a_handle(target, source):
    with pm.Model() as old:
        eta = pm.Normal("b") * X + pm.Normal("c") + pm.Normal("a", 0, pm.HalfNormal("sd"), shape=6)[G]
        pm.Normal("y", eta, observed=X)
    values = {source: 0.3, "a": np.arange(6.0), "sd": 1.0}
    found, expected = (pm.do(x, {old[target]: 2 * old[source]}) for x in (predcp.auto_prior(old), old))
    np.testing.assert_allclose(log_densities(found, values)["y"], log_densities(expected, values)["y"])
    assert np.isfinite(list(found.point_logps().values())).all()


def test_a_handle_may_be_a_key():
    new = predcp.auto_prior(old := multilevel())
    assert [x.name for x in pm.observe(new, {old["sd"]: 5.0}).observed_RVs].count("sd") == 1
    new.set_initval(old["mu"], 3.0)
    start = untransformed(new, make_initial_point_fn(model=new, overrides={old["sd"]: 77})(0))
    assert (start["mu"], start["sd"]) == pytest.approx((3, 77))


@pytest.mark.parametrize("method", [pm.ADVI, pm.FullRankADVI])
def test_a_variational_fit_gives_the_sds_of_the_effects(method):
    approximation = method(model=predcp.reparameterize(multilevel()), random_seed=0).approx
    for x in approximation.params[1:] if method is pm.ADVI else ():
        x.set_value(x.get_value() - 3)
    draws = approximation.sample(1000, random_seed=0).posterior
    for name in "mu", "a":
        np.testing.assert_allclose(
            approximation.state.std[name], draws[name].std(("chain", "draw")), rtol=0.2
        )


def test_prediction_needs_no_draws_of_the_sds_of_named_coefficients():
    with pm.Model() as old:
        pm.Normal("y", pm.Normal("b") * X + pm.Normal("a", 0, pm.HalfNormal("sd"), shape=6)[G], observed=X)
    user = User.of(old, ("sd",))
    assert_same(prediction(predcp.auto_prior(old, ["b", "sd"]), user), prediction(old, user))


def test_a_gaussian_process_predicts_from_the_posterior():
    with pm.Model() as old:
        gp = pm.gp.Latent(cov_func=pm.HalfNormal("amplitude") ** 2 * pm.gp.cov.Matern32(1, 0.5))
        pm.Normal("y", gp.prior("f", X[:8, None]), 1, observed=X[:8])
    user = User.of(old, ())
    with predcp.auto_prior(old), warnings.catch_warnings(action="error", category=UserWarning):
        gp.conditional("same", X[:8, None])
        found = pm.sample_posterior_predictive(user.fit(), var_names=["same"], progressbar=False)
    (f,) = interpreted(old.free_RVs, [old["f"]])(*user.values.values())
    np.testing.assert_allclose(found["posterior_predictive"]["same"][0, 0], f, atol=0.01)


def test_the_new_model_neither_keeps_nor_pickles_the_original():
    new = predcp.auto_prior(old := multilevel())
    pm.set_data({"seen": (marker := np.full(24, np.pi))}, model=old)
    assert marker.tobytes() not in (stored := cloudpickle.dumps(new))
    assert pickle.loads(stored).point_logps() == new.point_logps()
    sd = weakref.ref(old["sd"])
    del old
    gc.collect()
    assert sd() is None
