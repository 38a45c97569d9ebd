"""Reading takes work in step with the number of terms, at any depth, and little memory for a long walk."""

import cProfile
import logging
import tracemalloc

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import predcp
from predcp._pymc.read import read
from predcp._pymc.reparameterized import is_reparameterized

pytestmark = pytest.mark.usefixtures("interpreted")
G = np.arange(40) % 4


def in_a_loop(count):
    with pm.Model() as model:
        eta = pm.Normal("a")
        for i in range(count):
            eta = eta + (pm.HalfNormal(f"s{i}") * pm.Normal(f"z{i}", shape=4))[np.roll(G, i)]
        pm.Bernoulli("y", logit_p=eta, observed=G % 2)
    return model


def from_a_formula(count):
    names = [f"x{i}" for i in range(count)]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, count)), columns=names).assign(y=G % 2)
    priors = {name: bmb.Prior("Normal", mu=0, sigma=1) for name in names}
    (model := bmb.Model(f"y ~ {' + '.join(names)}", data, family="bernoulli", priors=priors)).build()
    return model, names


def calls(function, *arguments, **options):
    (profile := cProfile.Profile()).runcall(function, *arguments, **options)
    return sum(x.callcount for x in profile.getstats())


def test_ten_times_the_terms_take_about_ten_times_the_work():
    """A balanced sum adds a factor of the log of their number. Work for each pair would give 100."""
    few, many = (calls(read, in_a_loop(count), search=True) for count in (30, 300))
    assert many < 15 * few


def test_so_do_the_named_coefficients_of_a_formula():
    few, many = (calls(predcp.auto_prior, *from_a_formula(count)) for count in (10, 60))
    assert many < 9 * few


def test_a_graph_may_be_deeper_than_pythons_stack():
    with pm.Model() as model:
        effects = pm.HalfNormal("s") * pm.Normal("z", shape=4)
        for _ in range(601):
            effects = -effects[::-1]
        pm.Normal("y", 2 * effects[G], observed=G)
    description = read(model, search=True)
    np.testing.assert_allclose(description.scales["s"].effects[0].sizes, 4)
    np.testing.assert_allclose(
        description.terms["z"].maps["y"][0].on_block().toarray(), -2 * np.eye(4)[3 - G]
    )


def ring(n):
    W = np.zeros((n, n), np.int8)
    W[np.arange(n), np.arange(n) - 1] = W[np.arange(n) - 1, np.arange(n)] = 1
    return W


LONG = {
    "steps": (
        10_000,
        lambda sd, n: (sd * pm.Normal("z", shape=n)).cumsum(),
        "cumulative sum of 10,000 steps",
    ),
    "walk": (
        10_000,
        lambda sd, n: pm.GaussianRandomWalk("z", 0, sd, init_dist=pm.Normal.dist(0, sd), shape=n),
        "more than 400 elements",
    ),
    "map": (3_000, lambda sd, n: sd * pm.ICAR("z", ring(n)), "more than 400 elements"),
}


@pytest.mark.parametrize("kind", LONG)
def test_a_long_series_needs_no_dense_table(kind, caplog):
    n, effects, reason = LONG[kind]
    with pm.Model() as model:
        pm.Normal("y", effects(pm.HalfNormal("sd"), n), observed=np.sin(np.arange(n)))
    tracemalloc.start()
    try:
        with caplog.at_level(logging.INFO, "pymc.predcp"):
            new = predcp.auto_prior(model)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6  # A dense table of float64 would take 72 MB for the map, and 800 MB for a walk.
    assert not is_reparameterized(new)
    assert reason in caplog.text
    v = (n**2 - 1) / (12 * n) if kind == "map" else (n + 1) / 2
    np.testing.assert_allclose(new["sd"].owner.op.template.sizes, v, rtol=1e-6)
