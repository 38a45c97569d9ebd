"""Whatever is the scale of some effects is taken, or is named with a true reason. Nothing else is named."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import predcp
from predcp._audit.scales.groups import AuditedModel
from predcp._pymc.read import read
from tests.budget import tools
from tests.replace.test_shapes import G, N, x, z

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

HALF, PLACES, COUNTS = pm.HalfNormal, np.linspace(0, 1, N)[:, None], np.arange(N) % 3


def normal(effects):
    pm.Normal("y", pm.Normal("a") + effects[G], 0.7, observed=x)


def counts(rates):
    pm.Poisson("y", pt.exp(pm.Normal("a")) * rates[G], observed=COUNTS)


def kernel(amplitude=None):
    return (amplitude or HALF)("s") ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 2, 2))


def built(write):
    with pm.Model() as model:
        write()
    return model


POSITIVE = {
    "by a distribution": lambda: pm.CustomDist("s", 1.0, dist=lambda a, size: HALF.dist(a, size=size)),
    "by a graph": lambda: pm.CustomDist("s", dist=lambda size: pt.exp(pm.Normal.dist(size=size))),
    "by a density": lambda: pm.CustomDist("s", logp=lambda s: pt.switch(s > 0, -s, -np.inf)),
    "a mixture": lambda: pm.Mixture("s", [0.5, 0.5], [HALF.dist(), pm.Uniform.dist(0, 5)]),
    "censored": lambda: pm.Censored("s", pm.Normal.dist(1), 0.1, None),
}


@pytest.mark.parametrize("name", POSITIVE)
def test_a_scale_that_is_positive_without_a_transform_is_taken(name):
    new = tools.with_budget(built(lambda: normal(POSITIVE[name]() * z(4))))
    expected = tools.log_density(0.6, 1, tools.line(0.7**-2))
    assert tools.log_densities(new, {"s": 0.6}, ["s"])["s"] == pytest.approx(expected)


MATRIX, NEGATIVE, UNKNOWN = "a part of the covariance matrix", "can be negative", "not a known Gaussian"
NAMED = {
    "gp.Marginal": (
        MATRIX,
        lambda: pm.gp.Marginal(cov_func=kernel()).marginal_likelihood("y", PLACES, x, HALF("sigma")),
    ),
    "a log amplitude": (
        MATRIX,
        lambda: pm.gp.Marginal(cov_func=kernel(lambda s: pt.exp(pm.Normal(s)))).marginal_likelihood(
            "y", PLACES, x, 0.1
        ),
    ),
    "gp.MarginalApprox": (
        MATRIX,
        lambda: pm.gp.MarginalApprox(cov_func=kernel()).marginal_likelihood("y", PLACES, PLACES[::4], x, 0.1),
    ),
    "gp.MarginalKron": (
        MATRIX,
        lambda: pm.gp.MarginalKron(cov_funcs=[kernel(), pm.gp.cov.ExpQuad(1, 1.0)]).marginal_likelihood(
            "y", [PLACES[:6], PLACES[:4]], x, HALF("sigma")
        ),
    ),
    "intercepts integrated out": (
        MATRIX,
        lambda: pm.MvNormal(
            "y", 0 * x, HALF("s") ** 2 * (G[:, None] == G) + HALF("sigma") * np.eye(N), observed=x
        ),
    ),
    "a constant kernel": (
        MATRIX,
        lambda: pm.gp.Marginal(
            cov_func=pm.gp.cov.Constant(HALF("s")) + pm.gp.cov.ExpQuad(1, HALF("length"))
        ).marginal_likelihood("y", PLACES, x, 0.1),
    ),
    "a factor of the matrix": (
        MATRIX,
        lambda: pm.MvNormal(
            "y", 0 * x, (Z := np.eye(4)[G] * HALF("s")) @ Z.T + HALF("sigma") * np.eye(N), observed=x
        ),
    ),
    "a Wishart matrix": (
        "is a covariance matrix",
        lambda: normal(pm.MvNormal("u", np.zeros(2), pm.Wishart("s", 3, np.eye(2)), shape=(2, 2)).ravel()),
    ),
    "frailties with a beta sd": (
        "would let it exceed 1",
        lambda: counts(pm.Gamma("f", mu=1, sigma=pm.Beta("s", 2, 2), shape=4)),
    ),
    "studies integrated out": (
        "a part of the variance of 'y'",
        lambda: pm.Normal("y", pm.Normal("a"), pt.sqrt(HALF("s") ** 2 + np.exp(x)), observed=x),
    ),
    "gamma frailties": (UNKNOWN, lambda: counts(pm.Gamma("f", mu=1, sigma=HALF("s"), shape=4))),
    "their log precision": (UNKNOWN, lambda: counts(pm.Gamma("f", k := pt.exp(pm.Normal("s")), k, shape=4))),
    "frailties in a loop": (
        UNKNOWN,
        lambda: counts(pt.stack([pm.Gamma(f"f{i}", mu=1, sigma=s) for s in [HALF("s")] for i in range(4)])),
    ),
    "a normal sd": (NEGATIVE, lambda: normal(pm.Normal("u", 0, pm.Normal("s", 1, 0.1), shape=4))),
    "a signed sd": (NEGATIVE, lambda: normal(pm.Normal("s") * z(4))),
    "a square": (NEGATIVE, lambda: normal(pm.Normal("s") ** 2 * z(4))),
    "a logistic function": (NEGATIVE, lambda: normal(5 * pt.sigmoid(pm.Normal("s")) * z(4))),
    "an unbounded CustomDist": (NEGATIVE, lambda: normal(pm.CustomDist("s", logp=lambda s: -(s**2)) * z(4))),
    "a count": ("not continuous", lambda: normal(0.1 * pm.Poisson("s", 5) * z(4))),
    "a beta": ("would let it exceed 1", lambda: normal(pm.Beta("s", 2, 2) * z(4))),
    "half-normal effects": ("not a zero-mean Normal", lambda: normal(HALF("s") * HALF("h", shape=4))),
    "a penalty": (
        "only through the Potential 'rough'",
        lambda: (
            normal(u := pm.Flat("u", shape=4)),
            pm.Potential("rough", -HALF("s") * (pt.diff(u) ** 2).sum()),
        ),
    ),
    "inside a CustomDist": (
        "whose family cannot be read",
        lambda: pm.CustomDist(
            "y",
            HALF("s"),
            z(4)[G],
            HALF("sigma"),
            logp=lambda y, s, e, t: pm.logp(pm.Normal.dist(s * e, t), y),
            observed=x,
        ),
    ),
    "the residual sd too": (
        "the likelihood's sigma depends on it",
        lambda: pm.Normal("y", pm.Normal("u", 0, s := HALF("s"), shape=4)[G], s, observed=x),
    ),
}


@pytest.mark.parametrize("name", NAMED)
def test_any_other_scale_is_named_with_its_reason(name):
    reason, write = NAMED[name]
    with pytest.warns(UserWarning, match="keeps its prior") as said:
        predcp.auto_prior(model := built(write), reparameterize=False)
    (text,) = [str(y.message) for y in said if y.category is UserWarning]
    assert text.startswith("'s' ")
    assert reason in text
    assert reason in AuditedModel.of(model, 0).unread["s"]


@pytest.mark.parametrize(
    "write",
    [
        lambda: counts(pm.Gamma("f", 10, 10, shape=4) * HALF("rate")),
        lambda: pm.Normal("y", pm.Normal("b") * pm.Normal("x", observed=np.where(G, x, np.nan)), observed=x),
        lambda: (
            pm.Normal("seen", true := z(N), observed=x),
            pm.Normal("y", pm.Normal("b") * true, observed=x),
        ),
        lambda: pm.MvNormal("y", 0 * x, HALF("sigma") ** 2 * np.eye(N), observed=x),
        lambda: pm.MvNormal("y", pm.Normal("b") * np.ones((4, 4)), np.eye(4), observed=x[:16].reshape(4, 4)),
        lambda: pm.Normal("y", 0, HALF("sigma") * np.exp(x), observed=x),
        lambda: pm.Normal("y", z(4)[G], pt.exp(pm.Normal("log_sigma")), observed=x),
    ],
    ids=[
        "a base rate",
        "an imputed covariate",
        "measurement error",
        "a residual sd",
        "a square mean",
        "known ratios",
        "a log sigma",
    ],
)
def test_what_is_no_scale_of_effects_is_not_named(write):
    description = read(built(write), search=True, terms=False)
    assert not description.scales
    assert not description.reasons("scale")
