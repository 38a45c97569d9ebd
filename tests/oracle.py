"""Expected values from the definitions, by high-precision quadrature. Nothing here imports predcp."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pymc as pm
from scipy import special, stats


class Row(NamedTuple):
    """All that the tests need of a family. A row here enrols it in tests/test_families.py."""

    parameters: dict
    scipy: Callable
    """The distribution of one observation, given η."""
    pymc: Callable
    """The same, given its name, η and the parameters."""
    bambi: dict
    kl: Callable | None = None
    """From d = η − η0, e^η and e^η0. With it, the family joins the tests of curves and of networks too."""
    own_curve: bool = True
    """False spares it those, if its curve is a special case of another row's."""


def _logistic_kl(d, odds, odds0):
    return d * odds / (1 + odds) - mp.log((1 + odds) / (1 + odds0))


ROWS = {
    "normal": Row(
        {"sigma": 0.7},
        lambda eta: stats.norm(eta, 0.7),
        pm.Normal,
        {"family": "gaussian"},
        lambda d, mean, mean0: d**2 / (2 * 0.7**2),
    ),
    "bernoulli": Row(
        {},
        lambda eta: stats.bernoulli(special.expit(eta)),
        lambda name, eta, **rest: pm.Bernoulli(name, logit_p=eta, **rest),
        {"family": "bernoulli"},
        _logistic_kl,
    ),
    "binomial": Row(
        {"trials": 6},
        lambda eta: stats.binom(6, special.expit(eta)),
        lambda name, eta, trials, **rest: pm.Binomial(name, trials, logit_p=eta, **rest),
        {"family": "binomial", "response": "p(y, 6)"},
        lambda *means: 6 * _logistic_kl(*means),
    ),
    "poisson": Row(
        {},
        lambda eta: stats.poisson(np.exp(eta)),
        lambda name, eta, **rest: pm.Poisson(name, np.exp(eta), **rest),
        {"family": "poisson"},
        lambda d, mean, mean0: mean * d - mean + mean0,
    ),
    "gamma": Row(
        {"alpha": 3.0},
        lambda eta: stats.gamma(3.0, scale=np.exp(eta) / 3.0),
        lambda name, eta, alpha, **rest: pm.Gamma(name, alpha, alpha / np.exp(eta), **rest),
        {"family": "gamma", "link": "log"},
        lambda d, mean, mean0: 3 * (mp.expm1(d) - d),
    ),
    "negative_binomial": Row(
        {"alpha": 2.5},
        lambda eta: stats.nbinom(2.5, 2.5 / (2.5 + np.exp(eta))),
        lambda name, eta, **rest: pm.NegativeBinomial(name, np.exp(eta), **rest),
        {"family": "negativebinomial"},
        lambda d, mean, mean0: mean * d - (mean + 2.5) * mp.log((mean + 2.5) / (mean0 + 2.5)),
    ),
    "student_t": Row(
        {"nu": 3.0, "sigma": 0.7},
        lambda eta: stats.t(3.0, eta, 0.7),
        lambda name, eta, **rest: pm.StudentT(name, mu=eta, **rest),
        {"family": "t"},
    ),
    "exponential": Row(
        {},
        lambda eta: stats.expon(scale=np.exp(eta)),
        lambda name, eta, **rest: pm.Exponential(name, np.exp(-eta), **rest),
        {"family": "exponential"},
        lambda d, mean, mean0: mp.expm1(d) - d,
        own_curve=False,
    ),
    "weibull": Row(
        {"alpha": 1.3},
        lambda eta: stats.weibull_min(1.3, scale=np.exp(eta)),
        lambda name, eta, alpha, **rest: pm.Weibull(name, alpha, np.exp(eta), **rest),
        {"family": "weibull"},
        lambda d, mean, mean0: mp.expm1(1.3 * d) - 1.3 * d,
    ),
    "beta": Row(
        {"kappa": 9.0},
        lambda eta: stats.beta(9 * special.expit(eta), 9 * special.expit(-eta)),
        lambda name, eta, kappa, **rest: pm.Beta(name, mu=pm.math.invlogit(eta), nu=kappa, **rest),
        {"family": "beta"},
    ),
}
NUISANCE = {family: row.parameters for family, row in ROWS.items() if row.kl and row.own_curve}
FAMILIES = list(NUISANCE)
COVERED = [(family, divergence) for family in FAMILIES for divergence in ("kl", "fisher", "joint")]
COVERED += [("normal", "evidence"), ("bernoulli", "evidence")]

X = np.array([[0.8, -0.4, 0.0], [0.1, 1.5, -1.1], [-1.3, 0.2, 0.6], [0.0, 0.0, 2.5]])
SCALES = np.array([1.0, 0.3, 0.6])
OFFSET = np.array([0.0, -1.2, 0.7, -2.5])


def likelihood(family, eta):
    return ROWS[family].scipy(eta)


def kl(family, eta, eta0):
    """KL[p(y | eta) ‖ p(y | eta0)]. test_curves.py holds these to sums over `likelihood`."""
    return ROWS[family].kl(eta - eta0, mp.exp(eta), mp.exp(eta0))


@cache
def row(family, eta0, s):
    """Return g and dg/ds. The slope comes from differentiating the normal density under the integral."""
    with mp.workdps(30 + int(s / 2 if family == "negative_binomial" else 0)):
        eta0, sd = mp.mpf(eta0), mp.sqrt(s)
        reach = 12 + (0 if family in ("bernoulli", "binomial") else int(sd))
        bends = [(eta - eta0) / sd for eta in (-40, -12, -4, 0, 4, 12, 40)]
        points = sorted({*range(-12, reach + 3, 3), *(z for z in bends if abs(z) < 12)})
        weighted = cache(lambda z: kl(family, eta0 + sd * z, eta0) * mp.npdf(z))
        rule = {"method": "gauss-legendre", "maxdegree": 3}
        g = mp.quad(weighted, points, **rule)
        return float(g), float(mp.quad(lambda z: weighted(z) * (z**2 - 1), points, **rule) / (2 * s))


@cache
def bernoulli_evidence(eta0, s):
    """Return the KL of the marginal from the reference, and its slope in s."""
    with mp.workdps(40):
        eta0, sd = mp.mpf(eta0), mp.sqrt(s)
        bends = [(eta - eta0) / sd for eta in (-80, -40, -20, -10, -4, 0, 4, 10, 20, 40, 80)]
        points = sorted({*range(-14, 15, 2), *(z for z in bends if abs(z) < 14)})
        p0 = mp.sigmoid(eta0)
        weighted = cache(lambda z: (mp.sigmoid(eta0 + sd * z) - p0) * mp.npdf(z))
        rule = {"method": "gauss-legendre", "maxdegree": 3}
        p = p0 + mp.quad(weighted, points, **rule)
        rise = mp.quad(lambda z: weighted(z) * (z**2 - 1), points, **rule) / (2 * s)
        yes, no = mp.log(p / p0), mp.log((1 - p) / (1 - p0))
        return float(p * yes + (1 - p) * no), float(rise * (yes - no))


def normal_kl(added, noise, tau):
    """KL[N(0, diag(noise) + τ·added) ‖ N(0, diag(noise))] and its slope in τ, with no eigenvalues."""
    with mp.workdps(120):
        added, noise = mp.matrix(np.atleast_2d(added).tolist()), mp.diag(np.atleast_1d(noise).tolist())

        def kl(tau):
            ratio = noise**-1 * (noise + tau * added)
            return (sum(ratio[i, i] for i in range(ratio.rows)) - ratio.rows - mp.log(mp.det(ratio))) / 2

        tau, h = mp.mpf(tau), mp.mpf(10) ** -20
        return np.array([kl(tau), (kl(tau * (1 + h)) - kl(tau * (1 - h))) / (2 * h * tau)], dtype=float)


def information(family, eta0):
    """The curvature of the KL at the reference."""
    with mp.workdps(60):
        return float(2 * kl(family, mp.mpf(eta0) + mp.mpf(1e-15), mp.mpf(eta0)) / mp.mpf(1e-15) ** 2)


@cache
def curve(family, tau, divergence="kl"):
    """κ and its slope for the design above."""
    covariance = (X * SCALES**2) @ X.T
    v = np.diag(covariance)
    if divergence == "fisher":
        return curve(family, 1e-9)[1] * np.array([tau, 1])
    if divergence == "joint":
        return normal_kl(covariance, [1 / information(family, eta0) for eta0 in OFFSET], tau) / len(X)
    if divergence == "kl":
        rows = [row(family, eta0, tau * v_n) for eta0, v_n in zip(OFFSET, v, strict=True)]
    elif family == "normal":
        rows = [normal_kl(1.0, 0.7**2, tau * v_n) for v_n in v]
    else:
        rows = [bernoulli_evidence(eta0, tau * v_n) for eta0, v_n in zip(OFFSET, v, strict=True)]
    g, slope = np.transpose(rows)
    return g.mean(), (v * slope).mean()


def ceiling(family, divergence="kl"):
    """As τ grows, each row's probability is 0 or 1, with equal chance."""
    if family not in ("bernoulli", "binomial") or divergence in ("fisher", "joint"):
        return np.inf
    reference = likelihood(family, OFFSET)
    if divergence == "evidence":
        return np.mean([stats.entropy([0.5, 0.5], [p, 1 - p]) for p in reference.mean()])
    return -np.mean(reference.logpmf(0) + reference.logpmf(reference.support()[1])) / 2
