"""The same models and the same wishes, in brms and in Bambi."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

import predcp


def make_data(rows=120):
    """Nothing is centred, balanced or in unit scale, and y has a wild value."""
    rng = np.random.default_rng(0)
    g, h = rng.integers(0, 6, rows), rng.integers(0, 4, rows)
    data = pd.DataFrame({"x": rng.gamma(3, 20, rows), "u": rng.normal(0.3, 1, rows)})
    data["f"] = rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1])
    data["d"] = rng.binomial(1, 0.15, rows)
    data["g"], data["h"] = (np.array(list("pqrstu"))[x] for x in (g, h))
    data["t"], data["n"], data["w"] = (
        rng.uniform(1, 4, rows),
        rng.integers(1, 9, rows),
        rng.uniform(0.2, 3, rows),
    )
    eta = 0.3 * data.u + rng.normal(0, 0.3, 6)[g]
    data["y"] = 500 + 80 * rng.normal(eta) + 3000 * (np.arange(rows) == 5)
    data["count"] = rng.poisson(4 * data.t * np.exp(eta))
    data["zeros"] = data["count"] * rng.binomial(1, 0.8, rows)
    data["pos"] = rng.gamma(6, 3 * np.exp(eta))
    data["amount"] = data.pos * (data.zeros > 0)
    data["p"] = rng.beta(30 * special.expit(eta - 1), 30 * special.expit(1 - eta))
    data["yes"], data["k"] = (rng.binomial(n, special.expit(eta - 1)) for n in (1, data.n))
    data["rank"] = np.digitize(rng.logistic(eta), [-1, 0.5, 2]) + 1
    data["kind"] = rng.choice(list("ABC"), rows, p=[0.5, 0.3, 0.2])
    data["seen"], data["status"] = np.minimum(data.y, 560), np.where(data.y > 560, "right", "none")
    return data


DATA = make_data()


class Case(NamedTuple):
    brms: str
    """These are the arguments of `bf`."""
    bambi: str | tuple[str, ...] | Callable[[], pm.Model]
    family: str
    in_r: str = 'which = "all"'
    in_python: dict = {"var_names": "all"}  # noqa: RUF012
    link: str | None = None


def whole(**wishes):
    return {"var_names": "all", **wishes}


def meta_analysis():
    """Bambi has no se(), so this is the model in PyMC, under Bambi's names."""
    with pm.Model() as model:
        effects = pm.HalfNormal("1|g_sigma") * pm.Normal("1|g_offset", shape=6)[pd.factorize(DATA.g)[0]]
        mean = pm.Normal("Intercept") + pm.Normal("x") * (DATA.x - DATA.x.mean()).to_numpy() + effects
        pm.Normal("y", mean, 50 * DATA.t.to_numpy(), observed=DATA.y)
    return model


CASES = {
    "meta_analysis": Case("y | se(50 * t) ~ x + (1 | g)", meta_analysis, "gaussian"),
    "ordinal_kappa": Case(
        'rank ~ u + (1 | g), family = cumulative("probit")',
        "rank ~ u + (1 | g)",
        "cumulative",
        "kappa_prior = predcp_kappa_r2(1, 4)",
        {"kappa_prior": predcp.R2(1, 4)},
        "probit",
    ),
    "scales": Case(
        "y ~ x + (1 + u + f || g) + (1 | g:h) + (1 | h)",
        "y ~ x + (u + f | g) + (1 | g:h) + (1 | h)",
        "gaussian",
        "",
        {},
    ),
    "interactions": Case(
        "y ~ x * f + d * u + I(x^2) + (1 | g)", "y ~ x * f + d * u + I(x**2) + (1 | g)", "gaussian"
    ),
    "wishes": Case(
        "y ~ d + x + f + u + (1 + u || g) + (1 | h) + (1 | n)",
        "y ~ d + x + f + u + (u | g) + (1 | h) + (1 | n)",
        "gaussian",
        """which = "all", keep = c("d", "1|n"), shares = c("1|g" = 3, coefficients_sd = 2),
           beliefs = list("u|g" = c(20, 60), f = c(5, 50), u = "normal(10, 30)")""",
        whole(
            keep=["d", "1|n"],
            shares={"1|g": 3, "coefficients_sd": 2},
            beliefs={"u|g": (20, 60), "f": (5, 50), "u": pm.Normal.dist(10, 30)},
        ),
    ),
    "kept_and_interacting": Case(
        "y ~ 0 + f + d * u + x",
        "y ~ 0 + f + d * u + x",
        "gaussian",
        'which = "all", keep = "d"',
        whole(keep="d"),
    ),
    "kept_ordinal": Case(
        "rank ~ x + f + u, family = cumulative()",
        "rank ~ x + f + u",
        "cumulative",
        'which = "all", keep = "f"',
        whole(keep="f"),
    ),
    "kept_categorical": Case(
        "kind ~ x + f + u, family = categorical()",
        "kind ~ x + f + u",
        "categorical",
        'which = "all", keep = "u"',
        whole(keep="u"),
    ),
    "index_coded": Case("y ~ 0 + f + x, family = student()", "y ~ 0 + f + x", "t"),
    "no_intercept": Case("pos ~ 0 + x + u, family = lognormal()", "pos ~ 0 + x + u", "lognormal"),
    "distributional": Case(
        "y ~ x + (1 | g), sigma ~ u + (1 | h)", ("y ~ x + (1 | g)", "sigma ~ u + (1 | h)"), "gaussian"
    ),
    "censored": Case("seen | cens(status) ~ x", "censored(seen, status) ~ x", "gaussian"),
    "weighted": Case(
        "y | weights(w) ~ x + f + (0 + u | g)", "weighted(y, w) ~ x + f + (0 + u | g)", "gaussian"
    ),
    "poisson": Case(
        "count ~ x + offset(log(t)) + (1 | g) + (1 | h), family = poisson()",
        "count ~ x + offset(np.log(t)) + (1 | g) + (1 | h)",
        "poisson",
        'which = "all", beliefs = list("1|h" = c(1, 5))',
        whole(beliefs={"1|h": (1, 5)}),
    ),
    "negbinomial": Case(
        "count ~ x + offset(log(t)) + (1 | g), family = negbinomial()",
        "count ~ x + offset(np.log(t)) + (1 | g)",
        "negativebinomial",
        'which = "all", kappa_prior = predcp_kappa_r2_between(0.1, 0.5)',
        whole(kappa_prior=predcp.R2.between(0.1, 0.5)),
    ),
    "binomial": Case(
        "k | trials(n) ~ x + f + (1 + u || g) + (1 | h), family = binomial()",
        "p(k, n) ~ x + f + (u | g) + (1 | h)",
        "binomial",
        'which = "all", keep = "x", beliefs = list("1|h" = c(0.02, 0.2))',
        whole(keep="x", beliefs={"1|h": (0.02, 0.2)}),
    ),
    "binomial_kappa": Case(
        "k | trials(n) ~ u + offset(log(t)) + (1 + u || g), family = binomial()",
        "p(k, n) ~ u + offset(np.log(t)) + (u | g)",
        "binomial",
        "kappa_prior = predcp_kappa_tail(0.1, 0.05), shares = 2",
        {"kappa_prior": predcp.Tail(0.1, 0.05), "shares": 2},
    ),
    "probit": Case(
        'yes ~ x + (1 | g), family = bernoulli("probit")', "yes ~ x + (1 | g)", "bernoulli", link="probit"
    ),
    "gamma_log": Case('pos ~ x + (1 | g), family = Gamma("log")', "pos ~ x + (1 | g)", "gamma", link="log"),
    "weibull": Case("pos ~ x + (1 | g), family = weibull()", "pos ~ x + (1 | g)", "weibull"),
    "beta": Case("p ~ x + (1 | g), family = Beta()", "p ~ x + (1 | g)", "beta"),
    "ordinal": Case(
        "rank ~ x + f + (1 | g) + (1 | h), family = cumulative()",
        "rank ~ x + f + (1 | g) + (1 | h)",
        "cumulative",
        'which = "all", beliefs = list("1|h" = c(0.1, 0.5))',
        whole(beliefs={"1|h": (0.1, 0.5)}),
    ),
    "categorical": Case(
        "kind ~ x + f + (1 | g), family = categorical()", "kind ~ x + f + (1 | g)", "categorical"
    ),
    "zero_inflated": Case(
        "zeros ~ x + (1 | g), family = zero_inflated_negbinomial()",
        "zeros ~ x + (1 | g)",
        "zero_inflated_negativebinomial",
    ),
    "hurdle": Case("zeros ~ x + (1 | g), family = hurdle_poisson()", "zeros ~ x + (1 | g)", "hurdle_poisson"),
    "hurdle_lognormal": Case(
        "amount ~ x + (1 | g), family = hurdle_lognormal()", "amount ~ x + (1 | g)", "hurdle_lognormal"
    ),
}
