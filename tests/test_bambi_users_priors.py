"""A prior that a Bambi user set is kept unless it is named, and the user is told."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import predcp
from predcp._bambi.defaults import is_users
from predcp._bambi.scales import scaled_terms
from tests.test_columns import heard

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(1, 1, (48, 3)), columns=list("yxw")).assign(g=np.arange(48) % 6)
DATA = DATA.assign(h=np.arange(48) // 8, f=np.tile(list("uuvw"), 12))
FORMULA = bmb.Formula("y ~ x + w + f + (x|g) + (0 + f|h)", "sigma ~ (1|g)")
MAIN = {"1|g", "x|g", "f|h"}


def own(sd=3.0):
    return bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=sd))


NORMAL = bmb.Prior("Normal", mu=0, sigma=2)
SETTINGS = [
    ({}, set()),
    ({"x": NORMAL}, set()),
    ({"common": NORMAL}, set()),
    ({"1|g": own()}, {"1|g"}),
    ({"mu": {"f|h": own()}}, {"f|h"}),
    ({"group_specific": own()}, MAIN),
    ({"sigma": {"1|g": own()}}, {"sigma_1|g"}),
    ({"sigma": {"group_specific": own()}}, {"sigma_1|g"}),
]


def users(model):
    return {x.term.name for x in scaled_terms(model) if is_users(model, x)}


@given(st.lists(st.sampled_from(SETTINGS), min_size=1, max_size=4), st.booleans())
def test_any_history_of_settings(history, auto_scale):
    model = bmb.Model(FORMULA, DATA, priors=history[0][0], auto_scale=auto_scale)
    for priors, _ in history[1:]:
        model.set_priors(priors)
    assert users(model) == set().union(*(terms for _, terms in history))


def test_a_prior_that_equals_the_default_is_still_the_users():
    priors = {"sigma": {"1|g": own(1)}}
    (later := bmb.Model(FORMULA, DATA)).set_priors(priors)
    for model in later, bmb.Model(FORMULA, DATA, priors=priors):
        heard(predcp.set_bambi_priors, model, divergence="fisher")
        assert users(model) == {"sigma_1|g"}
    (model := bmb.Model(FORMULA, DATA)).set_priors(group_specific=own())
    assert users(model) == MAIN


def replaced(model):
    return {x.term.alias or x.term.name for x in scaled_terms(model) if x.scales["sigma"].dist}


@pytest.mark.parametrize("call", [predcp.auto_prior, predcp.set_bambi_priors])
def test_it_is_kept_listed_and_replaced_by_name(call):
    old = bmb.Model(bmb.Formula("y ~ (1|g) + (1|h)", "sigma ~ (1|g)"), DATA, priors={"1|g": own()})
    old.set_priors({"sigma": {"1|g": own(0.2)}})
    old.set_alias({"mu": {"1|g": "site"}})
    new, said = heard(call, old)
    new = new or old
    assert replaced(new) == {"1|h"}
    for name, sd in ("site", 3), ("sigma_1|g", 0.2):
        assert f"'{name}_sigma' keeps its prior, because you set the prior of '{name}'" in said
        new.build()
        assert new.backend.model[f"{name}_sigma"].owner.inputs[-1].eval() == pytest.approx(sd)
    named, said = heard(call, new, ["site"])
    assert replaced(named or new) == {"1|h", "site"}
    assert not said


def test_if_all_are_kept_the_model_is_as_it_was():
    old = bmb.Model("y ~ (1|g)", DATA, priors={"group_specific": own()})
    new, said = heard(predcp.auto_prior, old)
    assert (str(new), len(new.predcp_summary)) == (str(old), 0)
    assert said.count("'1|g_sigma' keeps") == 1
    assert "no hierarchical scale" not in said


def test_a_predcp_prior_that_was_asked_for_by_name_is_the_users():
    predcp.set_bambi_priors(model := bmb.Model("y ~ (1|g) + (1|h)", DATA), "1|g", kappa_prior=predcp.R2(1, 9))
    heard(predcp.set_bambi_priors, model)
    assert "R2(a=1.0, b=9.0)" in str(model)
    assert list(heard(predcp.auto_prior, model)[0].predcp_summary.index) == ["1|h_sigma"]


def test_an_hsgp(buildable_hsgp):
    term, prior = "hsgp(x, m=5, c=1.5)", {"sigma": bmb.Prior("Exponential", lam=1), "ell": 1.0}
    model = bmb.Model(f"y ~ {term}", DATA)
    assert not users(model)
    model.set_priors({term: prior})
    assert users(model) == users(bmb.Model(f"y ~ {term}", DATA, priors={term: prior})) == {term}


def test_the_audits_advice_replaces_it():
    model = bmb.Model("y ~ (1|g)", DATA, priors={"1|g": own(1e4)})
    advice = predcp.audit(model, seed=0).warnings[0].split("or use ")[1].rstrip(".")
    assert replaced(eval(advice)) == {"1|g"}
