"""What cannot be proved is refused, with the variable, the reason and the way forward."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import predcp
from tests.replace.test_shapes import G, X, Y, build, crossed, local, logp, poisson_logpdf, x, z


def potential_on(what):
    def component(s):
        effects = z(4)
        pm.Potential("extra", -((s if what == "scale" else effects.sum()) ** 2))
        return s * effects[G]

    return component


def also_unscaled(s):
    effects = z(4)
    return s * effects[G] + effects[0]


def two_multipliers(s):
    effects, scales = z(4), local()
    return s * (effects * scales[0] + effects * scales[1])[G]


def also_stepped(s):
    steps = z(4)
    return s * (steps + steps.cumsum())[G]


def slab(s):
    scale = s * local()
    return X @ (z(3) * scale / pt.sqrt(1 + scale**2))


def huge(s):
    effects = z(10_000)
    return s * (effects - effects.mean())[G]


ORDERED = pm.distributions.transforms.ordered


@pytest.mark.parametrize(
    ("component", "reason"),
    [
        (lambda s: pt.clip(s * z(4), -50, 50)[G], "passes through `clip`"),
        (lambda s: pt.tanh(s * z(4))[G], "passes through `tanh`"),
        (lambda s: (pt.exp(s**2) * z(4))[G], "passes through `exp`"),
        (lambda s: (s * z(4)).astype("int64")[G], "passes through `cast"),
        (lambda s: pt.where(s > 1, z(4), 0)[G], "passes through `gt`"),
        (lambda s: (s * z(4, 2)).prod(axis=1)[G], "passes through `prod"),
        (lambda s: s * z(4, 2).max(axis=1)[G], "not a zero-mean Normal"),
        (lambda s: s * z(4).cumprod()[G], "not a zero-mean Normal"),
        (slab, "passes through `sqrt`"),
        (lambda s: s * pt.clip(z(4), -50, 50)[G], "not a zero-mean Normal"),
        (lambda s: pt.abs(s * z(4))[G], "not a zero-mean Normal"),
        (lambda s: s * pm.Normal("z", 1, shape=4)[G], "not a zero-mean Normal"),
        (lambda s: s * x, "not a zero-mean Normal"),
        (also_unscaled, "has no effect without it"),
        (lambda s: s * (z(4)[G] + x), "also scales something that is not a zero-mean"),
        (lambda s: pm.Normal("e", s, s, shape=4)[G], "also scales something that is not a zero-mean"),
        (lambda s: pm.Gumbel("e", 0, s, shape=4)[G], "Gumbel variable 'e', which is not a known Gaussian"),
        (lambda s: pm.TruncatedNormal("e", 0, s, lower=0, shape=4)[G], "not a known Gaussian"),
        (
            lambda s: pm.Normal("e", 0, s + 0.1, shape=4)[G],
            "sd of the Normal variable 'e' is not proportional",
        ),
        (lambda s: s**2 * z(4)[G], "its power 2"),
        (lambda s: s * z(4)[G] + pt.sqrt(s) * z(4, name="w")[G], "two different powers"),
        (lambda s: s * (z(4) * z(4, name="w"))[G], "product of two Gaussian"),
        (lambda s: pm.HalfNormal("M", shape=(24, 3)) @ (s * z(3)), "random matrix"),
        (lambda s: s * z(4)[pm.Categorical("c", [0.25] * 4, shape=24)], "random index"),
        (two_multipliers, "enters a row twice"),
        (also_stepped, "along two routes"),
        (lambda s: s * X @ (local() * pm.ZeroSumNormal("e", shape=3)), "random matrix|correlated block"),
        (lambda s: X @ (s * local() * pm.ZeroSumNormal("e", shape=3)), "correlated block are multiplied"),
        (potential_on("scale"), "Potential 'extra'"),
        (potential_on("coefficients"), "Potential 'extra'"),
        (lambda s: s * pm.Normal("z", shape=4, transform=ORDERED)[G], "'z' has a transform"),
        (lambda s: pm.Normal("e", 0, s, shape=4, transform=ORDERED)[G], "'e' has a transform"),
        (lambda s: s * pm.Normal("z", observed=x), "not a zero-mean Normal"),
        (lambda s: z(4)[G], "no observed variable depends on it"),
        (lambda s: pm.Normal("w", 0, s, observed=x), "likelihood's sigma depends on it"),
        (huge, "more than 50,000,000 entries"),
    ],
)
def test_components(component, reason):
    with pytest.raises(ValueError, match=f"(?s)prior of 's', because .*({reason}).*predcp.GLM.from_variance"):
        predcp.replace_prior(build(component), "s")


@pytest.mark.parametrize(
    ("observe", "reason"),
    [
        (lambda eta, s: pm.Gumbel("y", eta, 1, observed=x), "likelihood is the Gumbel variable 'y'"),
        (
            lambda eta, s: pm.Censored("y", pm.Gumbel.dist(eta, 1), 0, 9, observed=Y),
            "made from a Gumbel variable",
        ),
        (lambda eta, s: pm.Bernoulli("y", pt.tanh(eta) ** 2, observed=Y), "link does not undo"),
        (lambda eta, s: pm.Poisson("y", pt.exp(eta) + 1, observed=Y), "link does not undo"),
        (lambda eta, s: pm.Poisson("y", (9 + eta) ** 2, observed=Y), "link does not undo"),
        (lambda eta, s: pm.Normal("y", pt.exp(eta), observed=x), "link does not undo"),
        (lambda eta, s: pm.Normal("y", eta, s, observed=x), "likelihood's sigma depends on it"),
    ],
)
def test_likelihoods(observe, reason):
    with pm.Model() as model:
        s = pm.HalfNormal("s")
        observe(s * z(4)[G], s)
    with pytest.raises(ValueError, match=reason):
        predcp.replace_prior(model, "s")


def test_priors_that_would_condition_on_each_other():
    with pytest.raises(ValueError, match="prior of 't' is conditional on it; replace both in one call"):
        predcp.replace_prior(predcp.replace_prior(crossed(), "t"), "s")
    both = predcp.replace_prior(predcp.replace_prior(crossed(), "t"), ["s", "t"])
    assert logp(both, "s", s=0.6, a=0.4) == poisson_logpdf(0.6, 0.4)
    with pytest.raises(ValueError, match="conditional on 't', which is replaced after it"):
        predcp.replace_prior(build(lambda s: s * pm.HalfNormal("t") * z(4)[G]), ["s", "t"])
    model = crossed()
    with pytest.raises(ValueError, match=r"offset .* depends on it or on its coefficients"):
        predcp.replace_prior(model, "s", offset=model["z"][G])
    with pytest.raises(ValueError, match="not a variable of this model"):
        predcp.replace_prior(model, "s", offset=crossed()["a"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"var_names": "nope"}, "var_names: 'nope' is not a free random variable.*Choose from 'a', 's'"),
        ({"var_names": "y"}, "'y' is not a free random variable"),
        ({"var_names": []}, "var_names must be the name"),
        ({"var_names": "z"}, "prior of 'z', because .* not a zero-mean Normal"),
        ({"offset": {"t": 0}}, "offset has the key 't'"),
        ({"offset": np.zeros(5)}, "'s' a PredCP prior: offset has length 5, but there are 24 rows"),
        ({"divergence": "js"}, "divergence must be one of"),
        ({"divergence": "Joint"}, "needs the design matrix, which replace_prior does not recover. Use"),
        ({"divergence": "evidence"}, "'s' a PredCP prior: divergence='evidence' covers the normal and"),
        ({"model": "model"}, "model must be a PyMC model"),
    ],
)
def test_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        predcp.replace_prior(**{"model": crossed(), "var_names": "s"} | arguments)
