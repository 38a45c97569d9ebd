"""Measure how far a term moves a prediction, from draws of the final model and the definition."""

import numpy as np
import pymc as pm
from scipy import integrate, stats

from predcp._backend.graphs import interpreted

DRAWS = 3000
G = np.arange(120) % 12
X = np.random.default_rng(0).normal(3, 2, 120)
Y = np.random.default_rng(1).normal(100, 30, 120)


def draws(model, *names, count=DRAWS):
    draw = interpreted([], [model[name] for name in names])
    found = [np.array(x) for x in zip(*(draw() for _ in range(count)), strict=True)]
    return found if len(names) > 1 else found[0]


def variance_at(model, term, given, count=600):
    """Return the mean over rows and draws of a deterministic's square, with some variables fixed."""
    return np.mean(draws(pm.do(model, given), term, count=count) ** 2)


def moved(h, eta, sd):
    def integrand(z):
        return (h(eta + sd * z) - h(eta)) ** 2 * stats.norm.pdf(z)

    return np.sqrt(integrate.quad(integrand, -12, 12, points=[0])[0])


def ends(model, name):
    """Return the 5% and 95% points of a variable's density, by quadrature."""
    t, value = np.linspace(-15, 15, 60_001), pm.math.as_tensor(np.zeros(60_001)).type()
    logp = interpreted([value], [pm.logp(model[name], value)])(np.exp(t))[0]
    mass = integrate.cumulative_trapezoid(np.exp(logp + t), t, initial=0)
    return np.exp(np.interp([0.05, 0.95], mass, t))


def assert_holds(movements, low, high):
    """Each tail should have 5% of the draws, to 3.5 standard errors."""
    tails = np.mean(movements < low), np.mean(movements > high)
    np.testing.assert_allclose(tails, 0.05, atol=3.5 * np.sqrt(0.05 * 0.95 / len(movements)))
