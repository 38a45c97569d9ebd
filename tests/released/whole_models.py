"""Models from `auto_prior`, `budget` and `reparameterize`, and the posterior that each must keep.

Their coordinates may change between releases, so a posterior is stored as the log density at some values of
the model's variables.
"""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms

import predcp
from tests.released.recipes import COUNTS, GROUP, INTERPRETED, X, Y, horseshoe

TIME = np.arange(40) % 8


def crossed(family="normal"):
    with pm.Model(coords={"group": list("abcde")}) as model:
        a = pm.Normal("a", pm.Normal("mu", 0, 2), pm.HalfNormal("s"), dims="group")
        slopes = pm.Gamma("v", 2, 2) ** 0.5 * pm.Normal("z", shape=8)
        eta = a[pm.Data("g", GROUP)] + slopes[TIME] * X[:, 1] + pm.Normal("b") * X[:, 0]
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=Y)
        elif family == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=COUNTS)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=Y > 0)
    return model


def lkj(centred):
    with pm.Model() as model:
        chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        mean = pm.Normal("mean", shape=2)
        if centred:
            ab = pm.MvNormal("ab", mean, chol=chol, shape=(5, 2))
        else:
            ab = mean + pm.Normal("z", shape=(5, 2)) @ chol.T
        pm.Normal("y", ab[GROUP, 0] + ab[GROUP, 1] * X[:, 0], pm.HalfNormal("sigma"), observed=Y)
    return model


def structured():
    ring = np.roll(np.eye(5, dtype=int), 1, axis=0)
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("walk", sigma=pm.HalfNormal("s"), init_dist=pm.Normal.dist(), shape=8)
        areas = pm.HalfNormal("t") * pm.ICAR("areas", ring + ring.T)
        sums = pm.ZeroSumNormal("sums", pm.HalfNormal("u"), shape=4)
        pm.Normal("y", walk[TIME] + areas[GROUP] + sums[np.arange(40) // 10], 1, observed=Y)
    return model


def by_hand():
    with pm.Model() as model:
        a = pm.Normal("a")
        refs = {
            key: predcp.GLM.from_variance(v, "poisson", offset=a)
            for key, v in {"site": 1.0, "slope": X[:, 0] ** 2}.items()
        }
        variance = predcp.budget("tau", refs, on="variance", shares={"site": 2})
        z = pm.Normal("z", shape=(2, 5))
        eta = a + variance["site"] ** 0.5 * z[0, GROUP] + variance["slope"] ** 0.5 * z[1, GROUP] * X[:, 0]
        pm.Poisson("y", pt.exp(eta), observed=COUNTS)
    return model


def bambi(formula, **options):
    import bambi as bmb

    data = pd.DataFrame({"y": Y, "k": COUNTS, "x": X[:, 0], "g": list("abcde") * 8, "t": TIME})
    # A Bambi model keeps the namespace that it was made in, which would put this module in the pickle.
    return eval("make()", {"make": partial(bmb.Model, formula, data, **options)})


MODELS = {
    "auto_prior, normal": lambda: predcp.auto_prior(crossed()),
    "auto_prior, poisson": lambda: predcp.auto_prior(crossed("poisson"), ["s", "v", "b"], shares={"s": 2}),
    "auto_prior, own coordinates": lambda: predcp.auto_prior(crossed("bernoulli"), reparameterize=False),
    "auto_prior, LKJ": lambda: predcp.auto_prior(lkj(False)),
    "auto_prior, structured": lambda: predcp.auto_prior(structured()),
    "auto_prior, Bambi": lambda: predcp.auto_prior(bambi("y ~ x + (x|g) + (1|t)")),
    "auto_prior, Bambi counts": lambda: predcp.auto_prior(bambi("k ~ x + (1|g)", family="poisson")),
    "budget": by_hand,
    "reparameterize": lambda: predcp.reparameterize(crossed("bernoulli")),
    "reparameterize, budget": lambda: predcp.reparameterize(by_hand()),
    "reparameterize, centred LKJ": lambda: predcp.reparameterize(lkj(True)),
    "reparameterize, non-centred LKJ": lambda: predcp.reparameterize(lkj(False)),
    "reparameterize, structured": lambda: predcp.reparameterize(structured()),
    "reparameterize, horseshoe": lambda: predcp.reparameterize(horseshoe("normal")),
    "reparameterize, Bambi": lambda: predcp.reparameterize(bambi("y ~ x + (x|g)")),
}
FITTED = "auto_prior, normal"


def graph(model):
    return model.backend.model if hasattr(model, "backend") else model


def some_values(model, seed):
    """Every unobserved variable, at a random point of the sampler's space."""
    rng, shapes = np.random.default_rng(seed), model.eval_rv_shapes()
    variables = [*model.free_RVs, *model.deterministics]
    function = pm.compile(
        model.value_vars, model.replace_rvs_by_values(variables), mode=INTERPRETED, on_unused_input="ignore"
    )
    values = function(*(rng.normal(0, 0.5, shapes[x.name]) for x in model.value_vars))
    return {x.name: value.tolist() for x, value in zip(variables, values, strict=True)}


def posterior_at(model, values):
    """The log density and the deterministics, at these values of the free variables."""
    model = remove_value_transforms(model)
    outputs = [model.logp(), *model.replace_rvs_by_values(model.deterministics)]
    function = pm.compile(model.value_vars, outputs, mode=INTERPRETED, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        logp, *found = function(*(np.array(values[x.name]) for x in model.value_vars))
    return float(logp), {x.name: value for x, value in zip(model.deterministics, found, strict=True)}


def figures(model):
    points = [some_values(graph(model), seed) for seed in range(2)]
    return [{"values": values, "logp": posterior_at(graph(model), values)[0]} for values in points]
