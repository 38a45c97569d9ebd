"""The wrapped likelihoods as PyMC spells them, each with its name and keywords in `GLM`."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import predcp
from predcp._families import named


class Case(NamedTuple):
    family: str
    keywords: dict[str, Any]
    make: Any
    """From η and `new`, which is given a distribution's class and arguments."""


def dist(kind, *args, **kwargs):
    return kind.dist(*args, **kwargs)


BASES = {
    "normal": ({"sigma": 0.7}, lambda eta: pm.Normal.dist(eta, 0.7)),
    "student_t": ({"nu": 3.0, "sigma": 0.7}, lambda eta: pm.StudentT.dist(3.0, mu=eta, sigma=0.7)),
    "gamma": ({"alpha": 2.5}, lambda eta: pm.Gamma.dist(2.5, 2.5 / pt.exp(eta))),
    "exponential": ({}, lambda eta: pm.Exponential.dist(pt.exp(-eta))),
    "weibull": ({"alpha": 1.7}, lambda eta: pm.Weibull.dist(1.7, pt.exp(eta))),
    "poisson": ({}, lambda eta: pm.Poisson.dist(pt.exp(eta))),
    "negative_binomial": ({"alpha": 1.5}, lambda eta: pm.NegativeBinomial.dist(pt.exp(eta), 1.5)),
    "binomial": ({"trials": 5}, lambda eta: pm.Binomial.dist(5, logit_p=eta)),
}


def bounded(kind, base, **bounds):
    keywords, make = BASES[base]
    name = f"{kind.__name__.lower()}_{base}"
    return Case(name, keywords | bounds, lambda eta, new: new(kind, make(eta), **bounds))


def zeros(family, kind, link, **given):
    keywords = {"psi": 0.625} | {{"n": "trials"}.get(key, key): value for key, value in given.items()}
    return Case(family, keywords, lambda eta, new: new(kind, psi=0.625, **link(eta), **given))


def mean(eta):
    return {"mu": pt.exp(eta)}


def mixture(family, inner, zero=0, **keywords):
    def make(eta, new):
        return new(pm.Mixture, [0.625, 0.375], [inner(eta), pm.DiracDelta.dist(zero)])

    return Case(family, {"psi": 0.625} | keywords, make)


CASES = {
    **{f"censored {x}": bounded(pm.Censored, x, lower=1, upper=3) for x in BASES},
    **{f"truncated {x}": bounded(pm.Truncated, x, lower=1, upper=4) for x in BASES},
    **{f"right-censored {x}": bounded(pm.Censored, x, upper=2) for x in ("weibull", "poisson")},
    **{f"left-truncated {x}": bounded(pm.Truncated, x, lower=2) for x in ("gamma", "negative_binomial")},
    "TruncatedNormal": Case(
        "truncated_normal",
        {"sigma": 0.7, "lower": 0},
        lambda eta, new: new(pm.TruncatedNormal, eta, 0.7, lower=0),
    ),
    "censored log-normal": Case(
        "censored_normal",
        {"sigma": 0.7, "upper": np.log(2)},
        lambda eta, new: new(pm.Censored, pm.LogNormal.dist(eta, 0.7), None, 2),
    ),
    "late entry": Case(
        "censored_truncated_weibull",
        {"alpha": 1.7, "upper": 2, "truncated_lower": 1},
        lambda eta, new: new(pm.Censored, pm.Truncated.dist(BASES["weibull"][1](eta), 1), None, 2),
    ),
    "top-coded counts": Case(
        "censored_zero_inflated_poisson",
        {"psi": 0.625, "upper": 3},
        lambda eta, new: new(pm.Censored, pm.ZeroInflatedPoisson.dist(0.625, pt.exp(eta)), None, 3),
    ),
    "ZIP": zeros("zero_inflated_poisson", pm.ZeroInflatedPoisson, mean),
    "ZINB": zeros("zero_inflated_negative_binomial", pm.ZeroInflatedNegativeBinomial, mean, alpha=1.5),
    "ZIB": zeros("zero_inflated_binomial", pm.ZeroInflatedBinomial, lambda x: {"p": pt.sigmoid(x)}, n=3),
    "hurdle Poisson": zeros("hurdle_poisson", pm.HurdlePoisson, mean),
    "hurdle NB": zeros("hurdle_negative_binomial", pm.HurdleNegativeBinomial, mean, alpha=1.5),
    "hurdle gamma": zeros("hurdle_gamma", pm.HurdleGamma, lambda x: {"beta": 2.5 / pt.exp(x)}, alpha=2.5),
    "hurdle log-normal": zeros("hurdle_normal", pm.HurdleLogNormal, lambda x: {"mu": x}, sigma=0.7),
    "mixed Poisson": mixture("zero_inflated_poisson", BASES["poisson"][1]),
    "mixed Weibull": mixture("zero_inflated_weibull", BASES["weibull"][1], 0.0, alpha=1.7),
    "mixed and truncated": mixture(
        "zero_inflated_truncated_poisson",
        lambda eta: pm.Truncated.dist(BASES["poisson"][1](eta), upper=3),
        upper=3,
    ),
}


def information(family, eta, **keywords):
    """As a user finds it."""
    reference = predcp.GLM([1.0], family, offset=eta, **keywords)
    return 2 * predcp.Prior(reference, on="variance", divergence="fisher").kappa(1.0)


def log_information(family, eta, **keywords):
    return named(family, keywords).log_information(eta)
