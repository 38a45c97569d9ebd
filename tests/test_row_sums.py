"""Sums over many rows: a sample that stands for them, and the mean of a long predictor."""

import numpy as np
import pymc as pm
import pytest

from predcp._backend.graphs import interpreted
from predcp._backend.row_means import fixed_and_random
from predcp._numerics.condense import sample_rows


@pytest.mark.parametrize("period", [2, 50, 100])
@pytest.mark.parametrize(("ordered", "error"), [(False, 0.1), (True, 0.005)])
def test_a_sample_has_the_weighted_mean_of_periodic_rows(period, ordered, error):
    x = np.arange(20_000) % period / (period - 1)
    chance = (1 + x) * (np.arange(20_000) < 10_000)
    rows = sample_rows(chance, 200, x if ordered else None)
    assert len(rows) == 200
    assert chance[rows].all()
    assert x[rows].mean() == pytest.approx(np.average(x, weights=chance), abs=error)


def test_a_long_sum_splits_into_its_fixed_and_random_terms():
    known, x = np.random.default_rng(0).normal(size=(2, 5))
    beta, total = pm.Normal.dist(), 0
    for _ in range(600):
        total = total + beta * x + known
    fixed, random = fixed_and_random(total / 600)
    np.testing.assert_allclose(fixed, known)
    np.testing.assert_allclose(interpreted([beta], [random])(2.0)[0], 2 * x)
