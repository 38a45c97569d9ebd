"""One matrix of z may serve several scales, if each has elements of its own."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st

import predcp
from predcp._pymc.read.elements import elements_read, may_be_nonzero
from tests.budget import tools
from tests.budget.models import COUNTS, G, half, x, z
from tests.helpers import AS_BUILT, function

STEPS = [
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: a[[0, 0, 2]],
    lambda a: a * np.array([1.0, 0, 2]),
    lambda a: a[1].set(0.0),
    lambda a: a + a[0],
    lambda a: pt.concatenate([a[1:], pt.zeros((1, 3))]),
    lambda a: a.cumsum(axis=0),
    pt.exp,
]


@given(st.lists(st.sampled_from(STEPS), max_size=4))
def test_what_is_called_zero_or_unread_is_so(steps):
    source = graph = pm.Normal.dist(shape=(3, 3))
    for step in steps:
        graph = step(graph)
    call, start = function([source], 1.0 * graph, AS_BUILT), np.arange(1.0, 10).reshape(3, 3) / 1e3
    assert not call(start)[~may_be_nonzero(graph)].any()
    assert np.array_equal(call(np.where(elements_read(source, [graph]), start, -1)), call(start))


@pytest.mark.usefixtures("interpreted")
def test_the_later_prior_is_conditional_on_the_earlier_slice():
    with pm.Model() as model:
        both = z(2, 4)
        pm.Poisson("y", pt.exp((half() * both[0])[G] + (half("t") * both[1])[G] * x), observed=COUNTS)
    new = predcp.replace_prior(model, ["s", "t"], kappa_prior=tools.PRIOR, divergence="fisher")
    point = {"s": 0.5, "t": 0.7, "z": np.arange(8.0).reshape(2, 4)}
    expected = tools.log_density([0.7], [1], tools.line(np.exp(0.5 * G) * x**2))
    assert tools.budget_density(new, point, "t") == pytest.approx(expected)
    faster = predcp.reparameterize(new)
    assert np.isfinite(faster.compile_logp()(faster.initial_point()))
