"""On each model `auto_prior` gives the density worked out by hand, or says why not, and does no more."""

import re
import warnings

import numpy as np
import pymc as pm
import pytest

from tests.budget import tools
from tests.budget.models import CASES

pytestmark = pytest.mark.usefixtures("interpreted")


def built(case):
    with warnings.catch_warnings(action="ignore"), pm.Model() as model:
        case.build()
    return model


def outline(model):
    """All but the graphs."""
    kinds = "free_RVs", "observed_RVs", "deterministics", "potentials", "data_vars"
    facts = {x.name: [kind, x.type] for kind in kinds for x in getattr(model, kind)}
    for x in model.free_RVs:
        facts[x.name] += [type(x.owner.op), type(model.rvs_to_transforms[x]), model.rvs_to_values[x].name]
    return {name: [*facts[name], tuple(model.named_vars_to_dims.get(name, ()))] for name in facts}


@pytest.mark.parametrize("name", CASES)
def test_model(name):
    case = CASES[name]
    before = outline(model := built(case))
    with warnings.catch_warnings(record=True, action="always") as caught:
        new = tools.with_budget(model, case.var_names, divergence="fisher")

    said = [str(x.message) for x in caught]
    assert len(said) == len(case.kept), said
    for key, reason in case.kept.items():
        assert any(re.match(f"'?{key}\\b.*({reason})", x) for x in said), said

    added = {"budget", "budget_kappa", "budget_r2", "budget_shares", *case.read} if case.read else set()
    after = outline(new)
    assert outline(model) == before
    assert set(after) == set(before) | added
    assert {k: x for k, x in after.items() if k not in added} == {
        k: x for k, x in before.items() if k not in added
    }
    assert all(
        after[k][0] == "free_RVs" and after[k][-1] == before[k][-1] for k in set(case.read) & set(before)
    )

    point = tools.random_point(new)
    same = [
        x.name for x in model.basic_RVs + model.potentials if x.name not in {*added, *(case.var_names or ())}
    ]
    assert tools.log_densities(new, point, same) == pytest.approx(tools.log_densities(model, point, same))
    if case.read:
        order = list(dict.fromkeys(label.split("[")[0] for label in new.coords["budget_component"]))
        assert set(order) == set(case.read)
        sds = np.hstack([point[k] ** (1 / case.on.get(k, 1)) for k in order])
        sizes = np.hstack([x(point) if callable(x := case.read[k]) else x for k in order])
        information = case.information(point)
        expected = tools.log_density(sds, sizes, tools.line(information))
        assert tools.budget_density(new, point) == pytest.approx(expected, abs=1e-7)
        assert point["budget_kappa"] == pytest.approx(np.mean(information) * (sds**2 @ sizes) / 2)
        assert np.isfinite(new.predcp_summary["median"]).all()


@pytest.mark.parametrize("name", ["signed_sds", "baseball", "likelihood_as_a_potential", "has_a_budget"])
def test_a_named_scale_that_cannot_be_read_is_refused(name):
    key = next(iter(CASES[name].kept))
    with pytest.raises(ValueError, match=f"Cannot put '{key}' in a budget, because"):
        tools.with_budget(built(CASES[name]), key)


def test_naming_one_of_two_scales_of_the_same_effects_settles_it():
    new = tools.with_budget(built(CASES["a_positive_slope_on_the_effects"]), "s")
    found = tools.budget_density(new, {"budget": [0.4], "gain": 3.0, "sigma": 2.0})
    assert found == pytest.approx(tools.log_density([0.4], [9], tools.line(1 / 4)))
