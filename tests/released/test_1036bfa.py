"""What users stored with commit 1036bfa opens, and gives the same posterior."""

import json
import lzma
import pickle
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import predcp
from tests.released import recipes, whole_models
from tests.released.store import versions
from tests.released.test_released import assert_same, series

FOLDER = Path(__file__).with_name("1036bfa")
STORED = json.loads((FOLDER / "figures.json").read_text(encoding="utf-8"))


@cache
def pickles():
    return pickle.loads(lzma.decompress((FOLDER / "pickles.xz").read_bytes()))


def opened(name):
    if b"pytensor" in pickles()[name] and series(versions()) != series(STORED["versions"]):
        pytest.skip(f"A pickled graph opens only under {STORED['versions']}.")
    return pickle.loads(pickles()[name])


def assert_same_posterior(model, name):
    for point in STORED["posteriors"][name]:
        logp, deterministics = whole_models.posterior_at(whole_models.graph(model), point["values"])
        # The stored density is that of a budget's sds. Where a variance is free, it is that of the variance.
        free = whole_models.graph(model).free_RVs
        variances = [
            x for x in free if x.name in ("v", "tau_site", "tau_slope") and x.owner.op.name == "Budget"
        ]
        logp += sum(np.log(2 * point["values"][x.name] ** 0.5) for x in variances)
        if "chol_vine" in point["values"] and "chol_vine" not in whole_models.graph(model).named_vars:
            # Likewise it is that of a covariance's sds and vine, and the packed factor is free.
            logp += np.log(2 * point["values"]["chol_stds"][1] ** 2 / point["values"]["chol"][2])
            point = point | {"values": {k: x for k, x in point["values"].items() if k != "chol_vine"}}
        assert logp == pytest.approx(point["logp"], rel=1e-8)
        assert point["values"].keys() == {
            *deterministics,
            *(x.name for x in whole_models.graph(model).free_RVs),
        }
        for key, value in deterministics.items():
            np.testing.assert_allclose(value, point["values"][key], rtol=1e-7, atol=1e-12, err_msg=key)


@pytest.mark.parametrize("name", [*recipes.PICKLED, "report"])
def test_a_pickle_gives_the_same_figures(name):
    assert_same(opened(name), name, STORED)


@pytest.mark.parametrize("name", ["audit", "report of a budget"])
def test_a_pickled_audit_or_report_says_the_same(name):
    assert_same(thing := opened(name), name, STORED)
    assert str(thing) == STORED["texts"][name]
    assert "<table" in thing._repr_html_()


@pytest.mark.parametrize("name", whole_models.MODELS)
def test_a_pickled_model_has_the_same_posterior(name):
    assert_same_posterior(model := opened(name), name)
    if hasattr(model, "backend"):
        model.build()
        assert_same_posterior(model, name)


@pytest.fixture
def upgraded(monkeypatch):
    """Follow the changelog's step for keeping the old default."""
    for name in "auto_prior", "budget":
        monkeypatch.setattr(predcp, name, partial(getattr(predcp, name), divergence="kl"))


@pytest.mark.parametrize("name", whole_models.MODELS)
def test_the_same_call_gives_the_same_posterior(name, upgraded):
    assert_same_posterior(whole_models.MODELS[name](), name)


@pytest.mark.parametrize(
    "make", [opened, lambda name: whole_models.MODELS[name]()], ids=["pickled", "rebuilt"]
)
def test_a_fit_of_a_budget_gives_the_same_report(make, upgraded):
    found = predcp.report(xr.load_datatree(FOLDER / "budget.nc"), make(whole_models.FITTED), seed=0)
    assert_same(found, "report of a budget", STORED)
    assert "may not be the model" not in str(found)
