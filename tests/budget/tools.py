"""The budget's density from its definition, and ways to evaluate a model at named values."""

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.traversal import ancestors
from scipy import stats

import predcp
from tests.helpers import AS_BUILT, function

PRIOR = predcp.R2(1.5, 2)
KAPPA = stats.betaprime(1.5, 2, scale=0.5)
"""The same prior, by SciPy."""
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


def budget_density(model, point, name="budget"):
    return log_densities(model, point, [name])[name]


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
