"""On every model of the census, the posterior and the predictions are those of the model as it was."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import predcp
from predcp._pymc.reparameterized import readable
from tests.census.models import CENSUS
from tests.census.take import graph
from tests.helpers import AS_BUILT, function
from tests.reparameterize.test_map import as_sampled, moved

pytestmark = pytest.mark.usefixtures("interpreted", "buildable_hsgp")

QUICK = "lkj_centred", "ordered_logit", "location_scale"
EVERY = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in CENSUS]


def assert_same_density(old, new):
    """The Jacobian is by finite differences, so it owes nothing to the transforms' own, nor to a gradient."""
    variables = new.replace_rvs_by_values(new.free_RVs)
    olds = function(new.value_vars, as_sampled(readable(old), variables, new), AS_BUILT)
    names = [x.name for x in readable(old).value_vars]
    rng = np.random.default_rng(0)
    at = {name: x + rng.uniform(-0.5, 0.5, x.shape) for name, x in new.initial_point(0).items()}
    ends = np.cumsum([at[x.name].size for x in new.value_vars])

    def values(flat):
        pieces = np.split(flat, ends[:-1])
        return [piece.reshape(at[x.name].shape) for x, piece in zip(new.value_vars, pieces, strict=True)]

    def mapped(flat):
        return np.concatenate([x.ravel() for x in olds(*values(flat))])

    flat, step = np.concatenate([at[x.name].ravel() for x in new.value_vars]), 1e-5
    slopes = [(mapped(flat + x) - mapped(flat - x)) / (2 * step) for x in step * np.eye(len(flat))]
    found = dict(zip(names, olds(*values(flat)), strict=True))
    before = function(old.value_vars, old.logp(), AS_BUILT)(*(found[x.name] for x in old.value_vars))
    after = function(new.value_vars, new.logp(), AS_BUILT)(*values(flat))
    assert np.isfinite(after)
    assert after == pytest.approx(before + np.linalg.slogdet(slopes)[1], abs=1e-5, rel=1e-9)


def assert_same_predictions(old, new):
    prior = pm.sample_prior_predictive(2, model=new, random_seed=0)
    assert {x.name for x in old.unobserved_RVs} <= {*prior["prior"], *prior["prior_predictive"]}
    fit = xr.DataTree.from_dict({"posterior": prior["prior"]})
    for y in old.observed_RVs:
        options = {"var_names": [y.name], "random_seed": 0, "progressbar": False}
        before, after = (
            pm.sample_posterior_predictive(fit, model, **options).posterior_predictive[y.name]
            for model in (old, new)
        )
        np.testing.assert_allclose(after, before, rtol=1e-9)


def check(old, entry):
    new = graph(predcp.reparameterize(old))
    assert moved(new).isdisjoint(entry.expected["reparameterize"].left)
    assert moved(new) or entry.expected["reparameterize"].verdict == "no"
    assert_same_density(old := graph(old), new)
    # These have no draws. And PyMC cannot draw y at the means that some models' own priors allow.
    has_draws = not any(isinstance(x.owner.op, pm.Flat | pm.ICAR.rv_type) for x in old.free_RVs)
    if has_draws and "inverse" not in entry.about and entry.about != "hurdle Poisson":
        assert_same_predictions(old, new)


@pytest.mark.parametrize("name", EVERY)
def test_with_its_own_priors(name):
    check(CENSUS[name].build(), CENSUS[name])


@pytest.mark.parametrize("name", EVERY)
def test_with_a_budget(name):
    check(predcp.auto_prior(graph(CENSUS[name].build()), reparameterize=False), CENSUS[name])
