"""The budget's density from its definition, and ways to evaluate a model at named values."""

from types import SimpleNamespace

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.traversal import ancestors
from scipy import stats

import predcp
from tests.helpers import AS_BUILT, function

PRIOR = predcp.R2(1.5, 2)
KAPPA = stats.betaprime(1.5, 2, scale=0.5)
"""The same prior, by SciPy."""
POWERS = {"sd": 1, "variance": 2, "precision": -2}
NO_LAYOUT = SimpleNamespace(name=None)
USUAL_SHARE = 0.35
"""The concentration that the manual gives as the default."""


def log_density(sds, sizes, curve, shares=1.0, ceiling=np.inf):
    """`curve` gives κ and its slope at the total S."""
    sds, sizes = np.ravel(sds), np.ravel(sizes)
    total, count = np.sum(parts := sds**2 * sizes), len(sds)
    kappa, slope = curve(total)
    of_total = KAPPA.logpdf(kappa) + np.log(slope) - KAPPA.logcdf(ceiling)
    of_shares = stats.dirichlet.logpdf(parts / total, np.broadcast_to(shares, count)) if count > 1 else 0
    of_variances = of_total + of_shares + np.log(sizes).sum() - (count - 1) * np.log(total)
    return of_variances + np.log(2 * sds).sum()


def line(information):
    return lambda total: (np.mean(information) * total / 2, np.mean(information) / 2)


def with_budget(model, *names, **options):
    """In the user's own coordinates, and with a prior that does not depend on the defaults."""
    options = {"kappa_prior": PRIOR, "divergence": "kl", "shares": 1, "reparameterize": False} | options
    return predcp.auto_prior(model, *names, **options)


def log_densities(model, point, names):
    """The log density of each named variable, given its parents, without the Jacobian of any transform."""
    model = remove_value_transforms(model)
    terms = [x.sum() for x in model.logp([model[name] for name in names], sum=False)]
    given = [x for x in model.value_vars if x in set(ancestors(terms))]
    at = (np.asarray(point[model.values_to_rvs[x].name], x.dtype) for x in given)
    values = function(given, terms, AS_BUILT)(*at)
    return dict(zip(names, map(float, values), strict=True))


def scales_in(model, name="budget"):
    """The variables of a budget, each with the power of its sd that it is."""
    (node,) = {x.owner for x in model.basic_RVs if getattr(x.owner.op, "layout", NO_LAYOUT).name == name}
    return {x: POWERS[output.on] for x, output in zip(node.outputs[1:], node.op.layout.outputs, strict=True)}


def budget_density(model, point, name="budget"):
    """The joint log density of the vector of sds `point[name]`, from the terms of the model's scales.

    The name of a free variable gives that variable's own term.
    """
    if model[name] in model.free_RVs:
        return log_densities(model, point, [name])[name]
    sds, values, log_jacobian = np.asarray(point[name], float), {}, 0.0
    for x, power in scales_in(model, name).items():
        own, sds = np.split(sds, [np.prod(x.type.shape, dtype=int)])
        values[x.name] = own.reshape(x.type.shape) ** power
        log_jacobian += 0 if power == 1 else np.sum(np.log(abs(power) * own ** (power - 1)))
    assert not len(sds)
    return sum(log_densities(model, point | values, list(values)).values()) + log_jacobian


def random_point(model, seed=0):
    """Values of the free variables and the deterministics, at a random point of the sampler's space."""
    rng, names = np.random.default_rng(seed), model.rvs_to_values
    shapes = {name: np.shape(x) for name, x in model.initial_point().items()}
    start = [
        rng.normal(0, 0.5, shapes[x.name]) if "float" in x.dtype else rng.integers(2, size=shapes[x.name])
        for x in model.value_vars
    ]
    variables = [*(x for x in names if x in model.free_RVs), *model.deterministics]
    call = function(model.value_vars, model.replace_rvs_by_values(variables), AS_BUILT)
    values = call(*(np.asarray(x, y.dtype) for x, y in zip(start, model.value_vars, strict=True)))
    return {x.name: value for x, value in zip(variables, values, strict=True)}
