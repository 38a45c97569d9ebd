import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from predcp._backend import xp
from predcp._backend.graphs import evaluate, substitute
from predcp._pymc.read import read
from tests.helpers import function


def build(component):
    with pm.Model() as model:
        effect = pm.Deterministic("component", component(pm.HalfNormal("s")))
        pm.Poisson(
            "y", pt.exp(pm.Normal("a") + effect), observed=np.ones(effect.shape.eval(mode="FAST_COMPILE"))
        )
    return model


def at(graph, values):
    def fixed(x):
        return pt.constant(values[x.name], dtype=x.dtype) if x.name in values else None

    return evaluate(substitute(graph, fixed)) if xp.is_symbolic(graph) else graph


def read_v(model, **values):
    """v by row, as `replace_prior` reads it, once its weighted mean agrees with that of a budget."""
    (reading,) = read(model, ["s"], jointly=False).scale("s").effects
    v = at(reading.designs()[0].v(), values)
    weights = np.random.default_rng(0).dirichlet(np.ones(len(v)))
    np.testing.assert_allclose(at(reading.mean_variances(weights), values), weights @ v, rtol=1e-9)
    return v


def conditions(variable):
    return {x.name for x in ancestors(variable.owner.inputs) if x.name and x.owner}


def precision_of(dist, size):
    """From PyMC's own log density, which is quadratic."""
    x = pt.dvector()
    slope = function([x], pt.grad(pm.logp(dist, x).sum(), x))
    return slope(np.zeros(size)) - np.array([slope(unit) for unit in np.eye(size)])


def lattice(rows, columns):
    def path(n):
        return np.eye(n, k=1, dtype=int) + np.eye(n, k=-1, dtype=int)

    return np.kron(path(rows), np.eye(columns, dtype=int)) + np.kron(np.eye(rows, dtype=int), path(columns))
