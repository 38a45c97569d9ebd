"""The information that is read from a graph, against a simulation that knows no families."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.simulated import simulate
from tests.budget.tools import budget_density, line, log_density, with_budget
from tests.families.discrete import TRIALS, G, N
from tests.helpers import mostly_slow

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")
CUTS, LOGITS, Y = np.array([-1.0, 0.2, 0.9]), np.array([0.5, -1.0, 0.0, 0.9]), np.arange(N) // 3
COUNTS = np.eye(4, dtype=int)[Y] * TRIALS[:, None]


def effect():
    return 0.4 + pm.Normal("u", 0, pm.HalfNormal("s"), shape=4)[G]


def logits():
    return LOGITS + pm.ZeroSumNormal("u", pm.HalfNormal("s"), shape=(4, 4))[G]


MODELS = {
    "probit": lambda: pm.Binomial("y", TRIALS, pm.math.invprobit(effect()), observed=TRIALS // 2),
    "cloglog": lambda: pm.Bernoulli("y", 1 - pt.exp(-pt.exp(effect())), observed=Y % 2),
    "ordered logit": lambda: pm.OrderedLogistic("y", effect(), CUTS, observed=Y),
    "ordered probit": lambda: pm.OrderedProbit("y", effect(), CUTS, 1.5, observed=Y),
    "ordered counts": lambda: pm.OrderedMultinomial("y", effect(), CUTS, TRIALS, observed=COUNTS),
    "categorical": lambda: pm.Categorical("y", logit_p=logits(), observed=Y),
    "multinomial": lambda: pm.Multinomial("y", TRIALS, pm.math.softmax(logits(), axis=1), observed=COUNTS),
}


@pytest.mark.parametrize("name", mostly_slow(MODELS, "ordered probit"))
def test_a_budgets_density_lies_within_the_simulations_error(name):
    """So far out, the density falls as the information rises."""
    with pm.Model() as model:
        MODELS[name]()
    found, new = simulate(FrozenModel(model), ["s"])[0]["s"], with_budget(model, divergence="fisher")
    assert list(new.predcp_summary["method"]) == ["information"]
    assert found.error < 0.05 * found.information
    slopes = (found.information + sign * 4 * found.error for sign in (1, -1))
    low, high = (log_density([30.0], [1.0], line(2 * x)) for x in slopes)
    assert low < budget_density(new, {"budget": [30.0]}) < high
