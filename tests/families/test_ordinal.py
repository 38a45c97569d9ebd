"""The cumulative and stopping-ratio families, against their definitions."""

import pickle
from functools import partial

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st

import predcp
from predcp._families import named
from tests.budget.tools import budget_density, with_budget
from tests.families.discrete import (
    LATENT,
    TRIALS,
    G,
    N,
    X,
    check_budget,
    check_replaced,
    information,
    predictor,
    scores,
    slope_of_kappa,
)
from tests.helpers import AS_BUILT, REWRITTEN, value_and_gradient

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")
FAMILIES = [
    *("cumulative_logit", "cumulative_probit", "cumulative_cloglog"),
    *("stopping_ratio_logit", "stopping_ratio_probit", "stopping_ratio_cloglog"),
]
CUTS, Y = np.array([-1.0, 0.2, 0.9]), np.arange(N) // 3


def probabilities(name, cutpoints, eta):
    kind, link = name.rsplit("_", 1)
    below, above = (f(cutpoints - np.asarray(eta)[..., None]) for f in (LATENT[link].cdf, LATENT[link].sf))
    if kind == "cumulative":
        return np.diff(below, prepend=0, append=1)
    reached = np.insert(np.cumprod(above, axis=-1), 0, 1, axis=-1)
    return reached * np.insert(below, len(cutpoints), 1, axis=-1)


def cutpoints():
    return pm.Normal("c", [-1, 0, 1], transform=pm.distributions.transforms.ordered)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_information_is_the_variance_of_the_score(name):
    classes = partial(probabilities, name, CUTS)
    y = np.random.default_rng(0).choice(4, 400_000, p=classes(0.3))
    score = scores(classes, 0.3)[y]
    slope = slope_of_kappa(predcp.GLM([1.0], name, offset=0.3, cutpoints=CUTS))
    assert 2 * slope == pytest.approx(np.mean(score**2), abs=4 * np.std(score**2) / np.sqrt(len(y)))
    assert 2 * slope == pytest.approx(information(classes, 0.3), rel=1e-7)
    family = named(name, {"cutpoints": CUTS})
    assert family.score(y[:50], np.full(50, 0.3)) == pytest.approx(score[:50], rel=1e-6)
    draws = pm.draw(family.distribution(pt.constant(np.full(4000, 0.3))), random_seed=0)
    assert np.bincount(draws) / 4000 == pytest.approx(classes(0.3), abs=0.03)


@given(st.lists(st.floats(-8, 8), min_size=1, max_size=6), st.floats(-10, 10))
def test_the_cumulative_logit_has_a_closed_form_even_if_cutpoints_coincide(cuts, offset):
    p = probabilities("cumulative_logit", np.sort(cuts), offset)
    reference = predcp.GLM([1.0], "cumulative_logit", offset=offset, cutpoints=sorted(cuts))
    assert 2 * slope_of_kappa(reference) == pytest.approx((1 - np.sum(p**3)) / 3, rel=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_two_classes_are_a_binary_outcome(name):
    link = name.rsplit("_", 1)[1]
    binary = predcp.GLM(X, "bernoulli" if link == "logit" else f"bernoulli_{link}", offset=0.5 - 1.2)
    ordinal = predcp.GLM(X, name, offset=1.2, cutpoints=0.5)
    assert slope_of_kappa(ordinal) == pytest.approx(slope_of_kappa(binary, "fisher"))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("mode", [AS_BUILT, pytest.param(REWRITTEN, marks=pytest.mark.slow)])
def test_the_gradient_is_finite_far_out_and_where_cutpoints_meet(name, mode):
    with pm.Model() as model:
        reference = predcp.GLM(X, name, offset=pm.Flat("a"), cutpoints=pm.Flat("c", shape=3))
        predcp.PredCP("s", reference, on="sd")
    evaluate = value_and_gradient([model.rvs_to_values[model[x]] for x in "acs"], model.logp(), mode)
    for a, cuts in [(0.0, np.zeros(3)), (500.0, CUTS), (-500.0, CUTS), (20.0, CUTS), (0.0, 100 * CUTS)]:
        assert all(np.isfinite(x).all() for x in evaluate(a, cuts, 0.0))


def by_hand(eta, c):
    below = pm.math.sigmoid(c - eta[:, None])
    p = pt.concatenate([below[:, :1], pt.diff(below, axis=1), 1 - below[:, -1:]], axis=1)
    pm.Categorical("y", p, observed=Y)


COUNTS = np.eye(4, dtype=int)[Y] * TRIALS[:, None]
WRITINGS = {
    "logistic": ("logit", {}, lambda eta, c: pm.OrderedLogistic("y", eta, c, observed=Y)),
    "by hand": ("logit", {}, by_hand),
    "in the cutpoints": (
        "logit",
        {},
        lambda eta, c: pm.OrderedLogistic("y", 0, c - eta[:, None], observed=Y),
    ),
    "counts": (
        "logit",
        {"trials": TRIALS},
        lambda eta, c: pm.OrderedMultinomial("y", eta=eta, cutpoints=c, n=TRIALS, observed=COUNTS),
    ),
    "probit": ("probit", {}, lambda eta, c: pm.OrderedProbit("y", eta, c, observed=Y)),
    "sigma": ("probit", {"sigma": 1.7}, lambda eta, c: pm.OrderedProbit("y", eta, c, 1.7, observed=Y)),
    "sigma by row": (
        "probit",
        {"sigma": 1.7 * TRIALS},
        lambda eta, c: pm.OrderedProbit("y", eta, c, pm.HalfNormal("sigma") * TRIALS, observed=Y),
    ),
}


@pytest.mark.parametrize("writing", WRITINGS)
def test_the_graph_gives_the_density_of_the_stated_reference(writing):
    link, keywords, write = WRITINGS[writing]
    with pm.Model() as model:
        write(predictor(), cutpoints())
    reference = predcp.GLM(X, f"cumulative_{link}", offset=0.4, cutpoints=CUTS, **keywords)
    check_replaced(model, reference, a=0.4, c=CUTS, sigma=1.7)


def test_the_latent_sd_and_the_trials_scale_the_information():
    reference = predcp.GLM([1.0], "cumulative_probit", offset=0.6, cutpoints=2 * CUTS, sigma=2, trials=7)
    expected = 7 / 4 * information(partial(probabilities, "cumulative_probit", CUTS), 0.3)
    assert 2 * slope_of_kappa(reference) == pytest.approx(expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_bambis_graphs(name):
    kind, link = name.rsplit("_", 1)
    data = pd.DataFrame({"y": pd.Categorical(Y, ordered=True), "x": X, "g": pd.Categorical(G)})
    family = {"cumulative": "cumulative", "stopping_ratio": "sratio"}[kind]
    (model := bmb.Model("y ~ 0 + (0 + x|g)", data, family=family, link=link)).build()
    expected = information(partial(probabilities, name, CUTS), 0.0)
    check_budget(model.backend.model, [0.6], [np.mean(X**2)], expected, threshold=CUTS)


def test_a_budget_is_per_trial_and_can_be_pickled_and_drawn_from():
    with pm.Model() as model:
        WRITINGS["counts"][2](predictor(), pm.Deterministic("cuts", pt.sort(cutpoints())))
    expected = information(partial(probabilities, "cumulative_logit", CUTS), 0.4)
    check_budget(model, [0.6], [np.average(X**2, weights=TRIALS)], expected, a=0.4, c=CUTS)

    new, point = with_budget(model), {"a": 0.4, "c": CUTS, "budget": [0.6]}
    assert budget_density(pickle.loads(cloudpickle.dumps(new)), point) == budget_density(new, point)
    sd, y = pm.draw([new["s"], new["y"]], 20, random_seed=0)
    assert (sd > 0).all()
    assert np.isfinite(sd).all()
    assert (y.sum(axis=-1) == TRIALS).all()


def test_cutpoints_that_their_prior_does_not_order_still_give_an_sd():
    with pm.Model() as model:
        pm.OrderedProbit("y", predictor(), cutpoints(), observed=Y)
    sd = pm.draw(with_budget(model)["s"], 50, random_seed=0)
    assert (sd > 0).all()
    assert np.isfinite(sd).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_pilot_starts_where_the_counts_are_matched(name):
    with pm.Model():
        family = named(name, {"cutpoints": pm.Normal("c", shape=3)})
    y = np.repeat(range(4), counts := np.array([10, 0, 30, 60]))
    found = probabilities(name, family.at_start(y).cutpoints, 0.0)
    assert found == pytest.approx((counts + 0.5) / 102)


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda eta: (eta, cutpoints() * TRIALS[:, None]), "cutpoints differ between its rows"),
        (
            lambda eta: (eta, cutpoints() + pm.Normal("own", shape=(N, 3))),
            "cutpoints differ between its rows",
        ),
        (lambda eta: (eta, CUTS * (1 + eta.mean() ** 2)), "a parameter of the likelihood depends on it"),
    ],
)
def test_refusals(write, reason):
    with pm.Model() as model:
        pm.OrderedLogistic("y", *write(predictor()), observed=Y)
    with pytest.raises(ValueError, match=reason):
        predcp.replace_prior(model, "s")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs cutpoints"),
        ({"cutpoints": [1, 0]}, "cutpoints must increase"),
        ({"cutpoints": [0, np.nan]}, "cutpoints"),
        ({"cutpoints": []}, "cutpoints"),
        ({"cutpoints": np.eye(3)}, "cutpoints"),
        ({"cutpoints": CUTS, "trials": 1.5}, "trials must be whole"),
        ({"cutpoints": CUTS, "trials": [1, 2]}, "trials"),
        ({"cutpoints": CUTS, "sigma": 1}, "has no sigma"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(ValueError, match=message):
        predcp.GLM(X, "cumulative_logit", **keywords)


@pytest.mark.parametrize("cuts", [[-1, 0, 2], pd.Series([-1, 0, 2], dtype="Int64")])
def test_any_container_of_cutpoints_and_a_pickle(cuts):
    reference = pickle.loads(pickle.dumps(predcp.GLM(X, "cumulative_logit", cutpoints=cuts)))
    clean = predcp.GLM(X, "cumulative_logit", cutpoints=np.array([-1.0, 0, 2]))
    assert slope_of_kappa(reference) == slope_of_kappa(clean)
