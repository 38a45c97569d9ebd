"""Objects made through the public interface alone, and the figures that each must keep giving."""

import logging
import re
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from scipy import stats

import predcp
from predcp import GLM, R2, exchangeability

INTERPRETED = Mode(linker="py", optimizer="fast_compile")
RNG = np.random.default_rng(0)
X, OFFSET = RNG.normal(size=(40, 3)), RNG.normal(size=40) / 2
WIDE, GROUP, COUNTS = RNG.normal(size=(40, 45)), np.arange(40) % 5, RNG.poisson(2, 40)
Y, KAPPAS = X[:, 0] + RNG.normal(size=5)[GROUP] + RNG.normal(size=40), RNG.lognormal(-2, 0.5, 200)
PARAMETERS = {
    "normal": {"sigma": 0.7},
    "bernoulli": {},
    "binomial": {"trials": 3 + GROUP},
    "poisson": {},
    "gamma": {"alpha": 3.0},
    "negative_binomial": {"alpha": 2.5},
}


def glm(family, rows=40):
    parameters = {k: v[:rows] if np.ndim(v) else v for k, v in PARAMETERS[family].items()}
    return GLM(X[:rows], family, offset=OFFSET[:rows], scales=[1, 0.5, 2], **parameters)


def prior(family, rows=40, on="sd", **options):
    return predcp.Prior(glm(family, rows), on=on, **options)


def used(thing):
    """An object that has been used holds more than a new one."""
    if isinstance(thing, GLM):
        predcp.Prior(thing, on="sd")
    else:
        thing.rvs(300, random_state=0)
    return thing


def horseshoe(family, design=X, intercept=True, **options):
    with pm.Model() as model:
        a = pm.Normal("a") if intercept else 0.0
        random = {name: pm.Gamma(name, 4, 2) for name in PARAMETERS[family]}
        beta = predcp.horseshoe("beta", design, family, offset=a, **random, **options)
        pm.Normal("y", a + design @ beta, observed=Y)
    return model


def resnet(family="normal", **options):
    with pm.Model() as model:
        random = {name: pm.Gamma(name, 4, 2) for name in PARAMETERS.get(family, ())}
        eta = predcp.resnet("net", X, family, width=3, depth=2, **random, **options)
        pm.Normal("y", eta[:, 0] if eta.ndim == 2 else eta, observed=Y)
    return model


def replaced(family, **options):
    with pm.Model() as model:
        eta = pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("z", shape=5)[GROUP]
        eta += pm.ZeroSumNormal("e", pm.HalfNormal("t"), shape=4)[np.arange(40) % 4] * X[:, 0]
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=Y)
        elif family == "binomial":
            pm.Binomial("y", 9 + GROUP, logit_p=eta, observed=COUNTS)
        elif family == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=COUNTS)
        else:
            pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=pm.Gamma("alpha", 4, 2), observed=COUNTS)
    return predcp.replace_prior(model, ["s", "t"], **options)


def by_hand(reference, **options):
    with pm.Model() as model:
        k = pm.Gamma("k", 4, 2)
        sd = predcp.PredCP("s", reference(k), on="variance", kappa_prior=pm.Exponential.dist(k), **options)
        pm.Normal("y", pt.sqrt(sd) * pm.Normal("z", shape=5)[GROUP], observed=Y)
    return model


def bambi(formula, **options):
    import bambi as bmb

    data = pd.DataFrame({"y": Y, "k": COUNTS, "n": 9 + GROUP, "x": X[:, 0], "g": list("abcde") * 8})
    # A Bambi model keeps the namespace that it was made in, which would put this module in the pickle.
    model = eval("make()", {"make": partial(bmb.Model, formula, data.assign(f=list("uvwu") * 10), **options)})
    predcp.set_bambi_priors(model)
    return model


def black_box(family="normal", **parameters):
    predict = np.tanh if family != "categorical" else partial(np.reshape, shape=(3, 2))
    return predcp.BlackBox(predict, np.zeros(6), family, draws=64, seed=0, **parameters)


def task_prior():
    phi = {"head": np.ones((3, 2))}
    return predcp.nn.TaskPrior(lambda w: X @ w["head"], phi, "categorical", on="sd", draws=8, seed=0)


def running_mean(X_past, y_past, X_next, seed):
    logging.getLogger("released").info("fit")
    return stats.norm(y_past[-2:].sum() / 3, 1.5)


def rule_that_names_the_package(X_past, y_past, X_next, seed, kappa_prior=R2(1, 2)):  # noqa: B008
    logging.getLogger("released").info("fit")
    sd = predcp.Prior(GLM([2.0], "normal", sigma=1), on="sd", kappa_prior=kappa_prior).median()
    return stats.norm(y_past[-2:].sum() / 3, 1 + sd)


def follows_the_last(X_past, y_past, X_next, seed):
    return stats.bernoulli(0.3 + 0.4 * y_past[-1:].sum())


def check(rule=running_mean, **options):
    return exchangeability.check(rule, Y[:5], permutations=6, replicates=2, seed=0, **options)


RECIPES = {
    **{f"prior, {family}": partial(prior, family) for family in PARAMETERS},
    "prior, few rows": lambda: used(prior("binomial", 4, "precision", kappa_prior=predcp.Tail(0.3, 0.1))),
    "prior, fisher": partial(prior, "poisson", divergence="fisher", kappa_prior=predcp.LogCauchy(-1)),
    "prior, evidence": partial(prior, "bernoulli", 4, "variance", divergence="evidence"),
    "prior, joint": partial(prior, "gamma", divergence="joint", kappa_prior=R2(2, 3)),
    "prior, from PyMC": lambda: used(prior("bernoulli", kappa_prior=pm.Exponential.dist(2))),
    "prior, from draws": lambda: prior("normal", kappa_prior=predcp.FromDraws(KAPPAS)),
    "prior, black box": lambda: predcp.Prior(black_box(sigma=0.5), on="sd"),
    **{f"reference, {family}": partial(glm, family, 6) for family in PARAMETERS},
    "reference, used": lambda: used(GLM.from_variance(X[:, 0] ** 2, "poisson", weights=1 + GROUP)),
    "reference, black box": partial(black_box, "categorical"),
    "layers": lambda: predcp.LayerwisePrior(X, "bernoulli", on="sd", width=4, depth=3),
    "layers, plain": lambda: predcp.LayerwisePrior(X, "poisson", on="sd", width=4, depth=3, residual=False),
    "task prior": task_prior,
    "horseshoe, normal": partial(horseshoe, "normal", kappa_prior=R2(1, 2)),
    "horseshoe, bernoulli": partial(horseshoe, "bernoulli", slab_scale=2),
    "horseshoe, wide": partial(horseshoe, "bernoulli", WIDE, intercept=False, slab_scale=2, dims="column"),
    "horseshoe, joint": partial(horseshoe, "gamma", divergence="joint"),
    "horseshoe, evidence": partial(horseshoe, "normal", divergence="evidence"),
    "resnet": resnet,
    "resnet, plain": partial(resnet, "categorical", classes=3, residual=False),
    **{f"replaced, {x}": partial(replaced, x) for x in ("normal", "binomial", "negative_binomial")},
    "replaced, fixed offset": partial(replaced, "poisson", offset=0.5),
    "by hand": partial(by_hand, lambda k: GLM.from_variance(1, "gamma", alpha=k), shape=1),
    "by hand, black box": partial(by_hand, lambda k: black_box(sigma=k)),
    "bambi, normal": partial(bambi, "y ~ x + (x|g)"),
    "bambi, binomial": partial(bambi, "p(k, n) ~ (0 + f|g)", family="binomial"),
    "bambi, negative binomial": partial(bambi, "k ~ offset(log(n)) + (1|g)", family="negativebinomial"),
    "dutch book": lambda: exchangeability.dutch_book(follows_the_last, [0, 1], 3),
    "check": check,
    "check_cid": lambda: exchangeability.check_cid(running_mean, Y[:5], paths=20, seed=0),
}
PICKLED = [name for name in RECIPES if name != "task prior"]  # It holds a compiled JAX function.


def figures(thing):
    """Numbers and names, as JSON holds them."""
    at = np.array([0.05, 0.4, 2.0])
    if isinstance(thing, GLM | predcp.BlackBox):
        names = ["kl", "fisher"] + ["joint"] * ("6 rows" in repr(thing) and isinstance(thing, GLM))
        return {name: predcp.Prior(thing, on="sd", divergence=name).logpdf(at).tolist() for name in names}
    if isinstance(thing, predcp.Prior):
        found = {name: getattr(thing, name)(at) for name in ("logpdf", "cdf", "kappa")}
        found |= {"rvs": thing.rvs(3, 0), "transfer": predcp.transfer(at, thing, prior("normal", 4))}
        return {name: values.tolist() for name, values in found.items()}
    if isinstance(thing, predcp.LayerwisePrior):
        return {"logpdf": [float(thing.logpdf(at))], "rvs": thing.rvs(random_state=0).tolist()}
    if isinstance(thing, pm.Model):
        return _of_model(thing)
    if isinstance(thing, exchangeability.Result | exchangeability.PropertyResult):
        return {"p_value": [thing.p_value], "text": repr(thing).split()}
    if isinstance(thing, exchangeability.DutchBook):
        return {"text": repr(thing).split()}
    if hasattr(thing, "summary"):
        exact = thing.summary.filter(regex="^(kappa_median|scale_|prior_below|ceiling|.*sensitivity|elpd)")
        return {name: values.tolist() for name, values in exact.items()}
    if hasattr(thing, "backend"):
        thing.build()
        return _of_model(thing.backend.model)
    return {"logpdf": thing["head"].logpdf(at).round(3).tolist()}


def _of_model(model):
    """At a point of the sampler's space that depends on the shapes alone."""
    values = sorted(model.value_vars, key=lambda value: value.name)
    shapes = model.eval_rv_shapes()
    point = [
        np.sin(1.0 + i + np.arange(np.prod(shapes[x.name], dtype=int))) / 2 for i, x in enumerate(values)
    ]
    kappas = model.replace_rvs_by_values([x for x in model.deterministics if x.name.endswith("_kappa")])
    logp = model.logp()
    outputs = [logp, pt.sum(kappas), *pytensor.grad(logp, values)]
    function = pm.compile(values, outputs, mode=INTERPRETED, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        logp, kappa, *gradient = function(
            *(x.reshape(shapes[v.name]) for x, v in zip(point, values, strict=True))
        )
    return {
        "value variables": [x.name for x in model.value_vars],
        "variables": sorted(model.named_vars),
        "logp": [float(logp)],
        "kappa": [float(kappa)],
        "gradient": [float(np.sum(part)) for part in gradient],
    }


def stan_signatures():
    found = re.findall(r"^(?:real|vector) predcp_(?!internal)\w+\([^)]*\)", predcp.stan.source(), re.M)
    return sorted(" ".join(signature.split()) for signature in found)
