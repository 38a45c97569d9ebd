"""The prior does not change with how a model is written."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.budget import tools

pytestmark = pytest.mark.usefixtures("interpreted")
few = settings(max_examples=4)

RNG = np.random.default_rng(0)
G, H = np.arange(12) % 4, np.arange(12) // 4
x, Y, TRIALS, KNOWN = RNG.normal(2, 1, 12), RNG.normal(size=12), RNG.integers(1, 6, 12), RNG.normal(size=12)
POWERS = {"sd": 1, "variance": 2, "precision": -2}
SDS, POINT = {"s": 0.7, "t": 0.2, "r": 0.4}, {"a": -0.5, "b": 0.3, "sigma": 1.3}
UNITS = st.floats(-12, 12).map(np.exp)
FAMILIES = st.sampled_from(["normal", "binomial", "poisson"])


def model_of(family, *, x=x, y=Y, order="str", centred=(), on="sd", rows=slice(None), trials=TRIALS):
    """Intercepts for two groupings, and slopes for one of them."""
    with pm.Model() as model:
        layout = {"s": (pm.Normal("a"), 4, G, 1), "t": (pm.Normal("b"), 4, G, x), "r": (0, 3, H, 1)}
        eta = KNOWN[rows]
        for name in order:
            (mean, size, group, times), sd = layout[name], pm.Gamma(name, 2, 1) ** (1 / POWERS[on])
            if name in centred:
                effects = pm.Normal(f"{name}_u", mean, sd, shape=size)
            else:
                effects = mean + sd * pm.Normal(f"{name}_z", shape=size)
            eta = eta + (effects[group] * times)[rows]
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=y)
        elif family == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=trials)
        elif family == "binomial":
            pm.Binomial("y", trials, logit_p=eta, observed=trials // 2)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=np.zeros(trials.sum(), int))
    return model


def density(model, sds=SDS, **changes):
    """That of the logs of the sds, which a change of units only moves."""
    new = tools.with_budget(model, shares={"t": 2.0})
    vector = np.array([sds[name] for name in new.coords["budget_component"]])
    return tools.budget_density(new, POINT | changes | {"budget": vector}) + np.log(vector).sum()


@pytest.fixture(scope="module")
def plain():
    known = {}
    return lambda family: known.get(family) or known.setdefault(family, density(model_of(family)))


@few
@given(UNITS)
def test_the_units_of_y(plain, unit):
    sds = {name: unit * sd for name, sd in SDS.items()}
    assert density(model_of("normal", y=unit * Y), sds, sigma=1.3 * unit) == pytest.approx(plain("normal"))


@few
@given(FAMILIES, UNITS)
def test_the_units_of_a_predictor(plain, family, unit):
    found = density(model_of(family, x=unit * x), SDS | {"t": 0.2 / unit}, b=0.3 / unit)
    assert found == pytest.approx(plain(family))


@few
@given(FAMILIES, st.permutations("str"))
def test_the_order_of_terms(plain, family, order):
    assert density(model_of(family, order=order)) == pytest.approx(plain(family))


@few
@given(FAMILIES, st.sets(st.sampled_from("str"), min_size=1))
def test_centred_or_not(plain, family, centred):
    assert density(model_of(family, centred=centred)) == pytest.approx(plain(family))


@pytest.mark.parametrize("on", ["variance", "precision"])
def test_sd_variance_or_precision(plain, on):
    model = model_of("binomial", on=on, centred="s")
    assert density(model) == pytest.approx(plain("binomial"))
    point = tools.random_point(tools.with_budget(model))
    np.testing.assert_allclose([point[name] for name in "str"], point["budget"] ** POWERS[on])


@few
@given(st.lists(st.integers(0, 9), min_size=12, max_size=12).filter(any).map(np.array))
def test_pooling_bernoulli_rows(trials):
    rows = RNG.permutation(np.repeat(np.arange(12), trials))
    pooled = density(model_of("binomial", trials=trials))
    assert density(model_of("bernoulli", rows=rows, trials=trials)) == pytest.approx(pooled)


def test_which_of_two_factors_is_the_scale_does_not_depend_on_their_order():
    def build(order):
        with pm.Model() as model:
            scales = {name: pm.HalfNormal(name, shape=4 if name == "local" else ()) for name in order}
            pm.Normal("y", (scales["local"] * scales["all"] * pm.Normal("z", shape=4))[G], observed=Y)
        return model

    for order in ["local", "all"], ["all", "local"]:
        with pytest.warns(UserWarning, match="'local' keeps"):
            assert tools.with_budget(build(order)).coords["budget_component"] == ("all",)
