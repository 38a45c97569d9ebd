"""The log of an sd stays the user's free variable, with the density that the change of variables gives."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import predcp
from tests.budget import tools
from tests.census import take
from tests.helpers import mostly_slow
from tests.replace.test_shapes import G, x, z

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

SIGMA = 0.7
# The effects given the variable w, then the k and the c for which their sd is c·exp(k·w), then its kind.
FORMS = {
    "exp": (lambda w: pt.exp(w) * z(4), 1, 1, "log sd"),
    "centred": (lambda w: pm.Normal("u", 0, pm.Deterministic("sd", pt.exp(w)), shape=4), 1, 1, "log sd"),
    "half": (lambda w: pt.exp(w / 2) * z(4), 0.5, 1, "log variance"),
    "root": (lambda w: pt.sqrt(pt.exp(w)) * z(4), 0.5, 1, "log variance"),
    "tau": (lambda w: pm.Normal("u", tau=np.exp(w), shape=4), -0.5, 1, "log precision"),
    "minus": (lambda w: pt.exp(-w) * z(4), -1, 1, "log sd / -1"),
    "divisor": (lambda w: z(4) / pt.exp(w), -1, 1, "log sd / -1"),
    "ten": (lambda w: 10**w * z(4), np.log(10), 1, "log10 sd"),
    "two": (lambda w: pt.exp2(2 * w) * z(4), np.log(4), 1, "log sd / 1.38629436111989"),
    "shifted": (
        lambda w: pt.exp(pm.Deterministic("l", 0.25 * w - 1)) * z(4),
        0.25,
        1 / np.e,
        "log sd / 0.25",
    ),
}


def model_of(effects, prior=pm.Normal, **arguments):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + effects(prior("w", **arguments))[G], SIGMA, observed=x)
    return model


def expected(values, k, sizes=1.0):
    """The sd is exp(k·w), so the density of w is that of the sd times |k|·sd."""
    sds = np.exp(k * np.asarray(values))
    return tools.log_density(sds, sizes, tools.line(SIGMA**-2)) + np.sum(np.log(np.abs(k) * sds))


def replaced(model):
    return predcp.replace_prior(model, "w", kappa_prior=tools.PRIOR)


@pytest.mark.parametrize("form", mostly_slow(FORMS, "centred", "half", "tau", "ten", "shifted"))
def test_the_density_has_the_jacobian(form):
    effects, k, c, on = FORMS[form]
    new = tools.with_budget(old := model_of(effects))
    assert new.predcp_summary.loc["w", "on"] == on
    for model in new, replaced(old):
        assert "w" in {value.name for value in model.value_vars}
        for w in (-2.5, 0.4):
            assert tools.log_densities(model, {"w": w}, ["w"])["w"] == pytest.approx(expected(w, k, c**2))


@settings(max_examples=6)
@given(st.floats(-3, 3).filter(lambda k: abs(k) > 0.01), st.floats(-2, 2), st.floats(-4, 4))
def test_any_multiple_and_shift(k, shift, w):
    new = tools.with_budget(model_of(lambda w: pt.exp(np.float64(k) * w + np.float64(shift)) * z(4)))
    assert tools.log_densities(new, {"w": w}, ["w"])["w"] == pytest.approx(expected(w, k, np.exp(2 * shift)))


@pytest.mark.parametrize(
    ("prior", "arguments"),
    [(pm.Uniform, {"lower": -5, "upper": 5}), (pm.Uniform, {"lower": 0, "upper": 5}), (pm.Flat, {})],
)
def test_the_old_prior_and_its_bounds_go(prior, arguments):
    new = tools.with_budget(model_of(FORMS["exp"][0], prior, **arguments))
    assert tools.log_densities(new, {"w": -6}, ["w"])["w"] == pytest.approx(expected(-6, 1))


def test_vectors_and_stacks_share_a_budget_with_an_sd():
    with pm.Model() as model:
        sds = pt.exp(pt.concatenate([pm.Normal("w", shape=2), -pm.Normal("p")[None] / 2]))
        u = (sds * z(4, 3))[G]
        mu = u[:, 0] + u[:, 1] * x + 3 * u[:, 2] + pm.HalfNormal("s") * z(24, name="e")
        pm.Normal("y", mu, SIGMA, observed=x)
    new, point = tools.with_budget(model), {"w": [0.3, -1.0], "p": 0.8, "s": 0.5}
    assert list(new.predcp_summary["on"]) == ["log sd", "log sd", "log precision", "sd"]
    joint = expected([0.3, -1, 0.8, np.log(0.5)], np.array([1, 1, -0.5, 1]), [1, np.mean(x**2), 9, 1])
    assert sum(tools.log_densities(new, point, list(point)).values()) == pytest.approx(joint - np.log(0.5))
    at = tools.random_point(new)
    np.testing.assert_allclose(at["budget"], [*np.exp(at["w"]), np.exp(-at["p"] / 2), at["s"]])


def test_correlated_effects_may_have_log_sds():
    with pm.Model() as model:
        chol = pt.exp(pm.Normal("w", shape=2))[:, None] * pm.LKJCorr("L", n=2, eta=2)
        u = (z(4, 2) @ chol.T)[G]
        pm.Normal("y", u[:, 0] + u[:, 1] * x, SIGMA, observed=x)
    found = tools.log_densities(tools.with_budget(model), {"w": [0.3, -1]}, ["w"])["w"]
    assert found == pytest.approx(expected([0.3, -1], 1, [1, np.mean(x**2)]))


@pytest.mark.parametrize("call", [tools.with_budget, replaced])
def test_draws_follow_the_density(call):
    w = pm.draw(call(model_of(FORMS["tau"][0]))["w"], 300, random_seed=0)
    assert stats.kstest(np.exp(-w) / (2 * SIGMA**2), tools.KAPPA.cdf).pvalue > 0.01


def test_the_default_is_the_sd_s_own_half_t():
    new, sd = predcp.auto_prior(model_of(FORMS["minus"][0]), reparameterize=False), np.exp(-0.4)
    on_sd = np.log(2) + stats.t.logpdf(sd, 7, scale=x.std())
    assert tools.log_densities(new, {"w": 0.4}, ["w"])["w"] == pytest.approx(on_sd + np.log(sd))


def test_it_can_be_named_and_renewed():
    once = tools.with_budget(model_of(FORMS["half"][0]), "w")
    twice = tools.with_budget(once)
    assert {x.name for x in twice.free_RVs} == {"a", "w", "z"}
    assert tools.log_densities(twice, {"w": -1}, ["w"])["w"] == pytest.approx(expected(-1, 0.5))


def test_the_audit_judges_the_sd():
    row = predcp.audit(model_of(FORMS["ten"][0], mu=3, sigma=0.1), seed=0).summary.loc["w"]
    assert (row["verdict"], row["sd_median"]) == ("too large", pytest.approx(1000, rel=0.03))


@pytest.mark.parametrize("call", mostly_slow([tools.with_budget, replaced], replaced))
def test_the_report_finds_the_kappa_that_the_prior_assumes(call):
    new = call(model_of(FORMS["tau"][0]))
    result = predcp.report(fit := take.points_as_fit(new), new, seed=0)
    (kappa,) = result.kappa.values()
    np.testing.assert_allclose(kappa, np.exp(-fit["posterior"]["w"]) / (2 * SIGMA**2))
    assert result.summary["kappa_ratio"].item() == pytest.approx(1, abs=0.15)
    result.plot()


@pytest.mark.slow
def test_the_simulated_information_is_that_of_the_sd():
    def bent(sd):
        with pm.Model() as model:
            pm.Normal("y", pt.tanh(pm.Normal("a") + sd() * z(4))[G], SIGMA, observed=x / 3)
        return tools.with_budget(model)

    logs, plain = bent(lambda: pt.exp(pm.Normal("w"))), bent(lambda: pm.LogNormal("w"))
    assert tuple(logs.predcp_summary.loc["w", ["on", "method"]]) == ("log sd", "simulated")
    found, of_sd = (tools.log_densities(m, {"w": w}, ["w"])["w"] for m, w in [(logs, -1), (plain, 1 / np.e)])
    assert found == pytest.approx(of_sd - 1, abs=0.05)


@pytest.mark.parametrize(
    ("effects", "reason"),
    [
        (lambda w: pt.exp(w * np.arange(4)) * z(4), "passes through `exp`"),
        (lambda w: w + pt.exp(w) * z(4), "passes through `exp`"),
        (lambda w: pt.softplus(w) * z(4), "can be negative, and is not the log"),
    ],
)
def test_what_is_no_log_of_a_scale_keeps_its_prior(effects, reason):
    with take.listening() as said:
        new = predcp.auto_prior(model_of(effects), reparameterize=False)
    assert isinstance(new["w"].owner.op, pm.Normal)
    assert any(text.startswith("'w' keeps its prior") and reason in text for text in said.warnings)
