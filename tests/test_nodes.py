"""Numba's compile time follows the number of nodes, so a new model has few more than the original."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import get_mode

import predcp
from tests.helpers import AS_BUILT, function
from tests.reparameterize.shapes import CROSSED, G, N, Y, normal_model, point
from tests.reparameterize.test_map import counts_model


def density_and_gradient(model, mode):
    logp = rewrite_pregrad(model.logp())
    return pm.compile(model.value_vars, [logp, *pytensor.grad(logp, model.value_vars)], mode=mode)


def nodes(model):
    """Numba compiles a function only when it is first called."""
    return [str(node.op) for node in density_and_gradient(model, get_mode("NUMBA")).maker.fgraph.apply_nodes]


def correlated(k):
    with pm.Model() as model:
        chol = pm.LKJCholeskyCov("chol", n=k, eta=2, sd_dist=pm.Exponential.dist(1))[0]
        effects = pm.Normal("z", shape=(6, k)) @ chol.T
        pm.Normal("y", pm.Normal("a", 50, 10) + effects[G, np.arange(N) % k] * (1 + CROSSED), observed=Y)
    return model


@pytest.mark.parametrize(
    "make", [lambda: normal_model("slopes"), lambda: correlated(4)], ids=["slopes", "LKJ"]
)
def test_the_coordinates_of_all_the_variables_are_one_node_and_their_gradient_another(make):
    before, after = nodes(make()), nodes(predcp.reparameterize(make()))
    assert (after.count("Kernel"), after.count("KernelGradient")) == (1, 1)
    assert len(after) <= len(before) + 10


@pytest.mark.parametrize(
    ("make", "most"),
    [(lambda: normal_model("slopes"), 15), (lambda: counts_model("binomial"), 40)],
    ids=["normal", "logit"],
)
def test_a_budget_and_coordinates_add_few_nodes(make, most):
    assert len(nodes(predcp.auto_prior(make()))) <= len(nodes(make())) + most


@pytest.mark.parametrize(
    "make", [lambda: counts_model("binomial"), lambda: correlated(3)], ids=["logit", "LKJ"]
)
def test_the_compiled_density_and_gradient_are_the_interpreted_ones(make):
    model = predcp.auto_prior(make())
    compiled, logp = density_and_gradient(model, "NUMBA"), function(model.value_vars, model.logp(), AS_BUILT)
    for seed in range(3):
        at, direction = ([point(model, x)[y.name] for y in model.value_vars] for x in (seed, seed + 3))
        value, *gradient = compiled(*at)
        assert value == pytest.approx(logp(*at), rel=1e-8)
        ends = [logp(*(x + step * d for x, d in zip(at, direction, strict=True))) for step in (1e-5, -1e-5)]
        slope = sum(np.sum(g * d) for g, d in zip(gradient, direction, strict=True))
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-5)
