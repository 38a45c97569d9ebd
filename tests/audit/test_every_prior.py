"""The audit of priors that are not hierarchical scales: figures against closed forms, and verdicts."""

import pickle
import re

import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import predcp
from case_studies.slips import models, plant
from tests.helpers import links_and_text

pytestmark = pytest.mark.usefixtures("interpreted")

RNG, N = np.random.default_rng(0), 100
X, G = RNG.normal(0, 3, N), np.arange(N) % 5
X -= X.mean()
Y = RNG.normal(1 + 0.5 * X)
HITS = RNG.binomial(1, special.expit(0.3 * X))


def audit(model):
    return predcp.audit(model, seed=0)


def figures(result, label, column="move"):
    return result.summary.loc[label, [f"{column}_median", f"{column}_95%"]].to_numpy(float)


def verdicts(result):
    return {label: x for label, x in result.summary["verdict"].items() if x}


def suggested(text):
    """Return the prior that a warning names, as a function of a variable's name."""
    kind, arguments = re.search(r"such as (\w+)\((.*?)\)", text).groups()
    return lambda name: getattr(pm, kind)(name, *eval(f"({arguments},)"))


def line(y=Y, x=X, **priors):
    usual = {
        "a": lambda name: pm.Normal(name, 0, 3),
        "b": lambda name: pm.Normal(name, 0, 1),
        "sigma": pm.HalfNormal,
    }
    with pm.Model() as model:
        a, b, sigma = (prior(name) for name, prior in (usual | priors).items())
        pm.Normal("y", a + b * x, sigma, observed=y)
    return model


HALF_NORMAL = stats.halfnorm.ppf([0.5, 0.95])


def test_each_variable_moves_y_as_its_definition_says():
    result = audit(line())
    assert list(result.summary.index) == ["a", "b", "sigma"]
    assert result.warnings == []
    np.testing.assert_allclose(figures(result, "a"), 3 * HALF_NORMAL, rtol=0.08)
    np.testing.assert_allclose(figures(result, "b"), X.std() * HALF_NORMAL, rtol=0.08)
    np.testing.assert_allclose(figures(result, "b", "effect"), X.std() / Y.std() * HALF_NORMAL, rtol=0.08)
    noise = np.std(Y - np.polyval(np.polyfit(X, Y, 1), X))
    np.testing.assert_allclose(figures(result, "a", "kappa"), (3 * HALF_NORMAL / noise) ** 2 / 2, rtol=0.15)
    sigmas = stats.halfnorm.ppf(np.linspace(0, 1, 2001)[1::2])
    areas = np.sqrt(2 / np.pi) * abs(sigmas - HALF_NORMAL[0])
    np.testing.assert_allclose(figures(result, "sigma"), np.quantile(areas, [0.5, 0.95]), rtol=0.15)


def test_the_prior_predictive_has_the_statistics_of_the_data_and_of_the_prior():
    table = audit(line()).predictive.loc["y"]
    np.testing.assert_allclose(table["data"], [Y.mean(), Y.std(), Y.min(), Y.max()])
    ends = table.loc["mean", ["prior_5%", "prior_median", "prior_95%"]].to_numpy(float)
    np.testing.assert_allclose(stats.norm(0, 3).cdf(ends), [0.05, 0.5, 0.95], atol=0.07)
    assert table.loc["mean", "prior_below"] == pytest.approx(stats.norm(0, 3).cdf(Y.mean()), abs=0.08)


def test_a_mean_of_effects_moves_them_along_and_a_probability_is_the_unit():
    with pm.Model() as model:
        levels = pm.Normal("levels", pm.Normal("mu", 0, 1), pm.HalfNormal("sd", 0.3), shape=5)
        pm.Binomial("y", 20, logit_p=levels[G], observed=np.full(N, 10))
    result = audit(model)
    assert list(result.summary.index) == ["mu", "sd", "total"]
    np.testing.assert_allclose(figures(result, "mu"), special.expit(HALF_NORMAL) - 0.5, rtol=0.06)
    assert figures(result, "sd")[0] == pytest.approx(0.3 * HALF_NORMAL[0] / 4, rel=0.06)


@pytest.mark.parametrize(
    ("name", "prior", "verdict"),
    [
        ("b", lambda name: pm.Normal(name, 0, 1000), "too wide"),
        ("b", lambda name: pm.Normal(name, 0, 0.001), "too narrow"),
        ("b", lambda name: pm.StudentT(name, 0.5, sigma=3), "too wide"),
        ("a", lambda name: pm.Normal(name, 30, 3), "conflict"),
        ("a", lambda name: pm.Uniform(name, 5, 10), "conflict"),
        ("a", pm.Flat, "improper"),
        ("sigma", lambda name: pm.HalfNormal(name, 1 / 4000), "too small"),
        ("sigma", lambda name: pm.Uniform(name, 0, 1000), "too large"),
    ],
)
def test_a_slip_is_named_and_the_prior_that_is_offered_will_do(name, prior, verdict):
    result = audit(line(**{name: prior}))
    assert verdicts(result) == {name: verdict}
    (text,) = result.warnings
    assert text.startswith(f"The prior of '{name}'")
    assert audit(line(**{name: suggested(text)})).warnings == []


def test_priors_that_together_put_probabilities_at_the_extremes():
    columns = stats.zscore(np.c_[X, np.random.default_rng(1).normal(size=(N, 4))])

    def logistic(prior):
        with pm.Model() as model:
            pm.Bernoulli("y", logit_p=columns @ (np.ones(5) * prior("b")), observed=HITS)
        return model

    result = audit(model := logistic(lambda name: pm.Normal(name, 0, 2.5, shape=5)))
    share = np.mean(2 * stats.norm.sf(special.logit(0.99) / 2.5 / np.linalg.norm(columns, axis=1)))
    (text,) = result.warnings
    assert float(re.search(r"put (\d+)% of the probabilities", text)[1]) == pytest.approx(100 * share, abs=3)
    assert "The widest is 'b'" in text
    assert audit(logistic(lambda name: suggested(text)(name))).warnings == []
    assert audit(predcp.auto_prior(model, "all")).warnings == []


def test_a_slope_on_the_year_is_judged_net_of_the_intercept_and_after_auto_prior_is_centred():
    model = line(x=X + 2000, a=lambda name: pm.Normal(name, 0, 2000), y=Y + 1000)
    before, after = audit(model), audit(new := predcp.auto_prior(model, "all"))
    assert before.warnings == after.warnings == []
    assert figures(before, "b")[0] == pytest.approx(2000 * HALF_NORMAL[0], rel=0.08)
    assert {"a", "b", "sigma", "coefficients_sd"} < set(after.summary.index)
    slopes = pm.draw(new["b"], 1000, random_seed=0)
    assert figures(after, "b")[0] == pytest.approx(np.median(abs(slopes)) * X.std(), rel=0.2)


@settings(max_examples=3)
@given(st.floats(-6, 6), st.floats(-6, 6), st.floats(-100, 100))
def test_no_verdict_depends_on_the_units_and_the_moves_follow_them(log_y, log_x, shift):
    y, x = 10**log_y, 10**log_x
    result = audit(
        line(
            y * (Y + shift),
            x * X,
            a=lambda name: pm.Normal(name, y * (shift + 30), 3 * y),
            b=lambda name: pm.Normal(name, 0, 100 * y / x),
            sigma=lambda name: pm.HalfNormal(name, y),
        )
    )
    assert verdicts(result) == {"a": "conflict", "b": "too wide"}
    np.testing.assert_allclose(figures(result, "b"), 100 * y * X.std() * HALF_NORMAL, rtol=0.08)


@pytest.mark.parametrize("slip", plant.SLIPS)
@pytest.mark.parametrize(("name", "variable"), [("weight_loss", "rate"), ("motorcycle_gp", "ell")])
def test_a_nonlinear_parameter_is_judged(name, variable, slip):
    model = plant.planted(models.build(name), variable, slip, np.random.default_rng(0))
    assert variable in verdicts(audit(model))


@pytest.mark.slow
@pytest.mark.parametrize("name", models.MODELS)
def test_a_sound_model_has_figures_for_every_prior_and_no_warning(name):
    result = audit(model := models.build(name))
    assert result.warnings == []
    assert (result.summary["move_median"] > 0).all()
    effects = {"means", "weights"} if name in ("rail_travel", "motorcycle_spline") else set()
    expected = {x.name for x in model.free_RVs if not x.name.startswith("z")} - effects
    assert {x.partition("[")[0] for x in result.summary.index} >= expected


def test_a_resized_custom_likelihood_is_drawn_at_the_point_and_not_from_the_prior():
    with pm.Model() as model:
        mu = pm.Normal("a", 0, 30)
        pm.CustomDist("y", mu, dist=lambda mu, size: pm.Normal.dist(mu, 2, size=size), observed=Y)
    np.testing.assert_allclose(figures(audit(model), "a"), 30 * HALF_NORMAL, rtol=0.08)


def test_a_cauchy_likelihood_has_the_moves_of_any_other():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("a", 0, 10), 1, observed=Y)
    np.testing.assert_allclose(figures(audit(model), "a"), 10 * HALF_NORMAL, rtol=0.08)


@pytest.mark.parametrize(("width", "found"), [(1, {}), (1000, {"b": "too wide"})])
def test_separable_classes_are_no_conflict(width, found):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b", 0, width) * X, observed=X > 0)
    assert verdicts(audit(model)) == found


def test_the_sds_of_a_residual_covariance_are_judged():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.HalfNormal.dist([3, 3000]))
        pm.MvNormal("y", pm.Normal("mu", 0, 3, shape=2), chol=chol, observed=np.c_[X, Y])
    assert verdicts(result := audit(model)) == {"c_stds[1]": "too large"}
    assert result.summary.loc["c", "prior"] == "LKJ(2)"


def test_no_row_is_blank_without_a_reason():
    with pm.Model() as model:
        pm.Normal("unused")
        pm.Potential("penalty", -(pm.Normal("penalised") ** 2))
        only_density = pm.CustomDist("only_density", logp=lambda x: -(x**2))
        switch = pm.DiscreteUniform("switch", 0, N)
        mean = only_density + model["penalised"] + pm.Normal("step") * (np.arange(N) > switch)
        pm.Normal("y", mean, 2, observed=Y)
        pm.CustomDist("w", pm.Normal("rate"), logp=lambda x, mu: -((x - mu) ** 2), observed=X)
    result = audit(model)
    notes = {
        "unused": "no observed variable",
        "penalised": "Potential 'penalty'",
        "only_density": "cannot draw",
    }
    for label, note in (notes | {"switch": "discrete", "rate": "cannot draw 'w'", "step": ""}).items():
        assert note in result.summary.loc[label, "note"]
    assert (result.summary.loc[["penalised", "switch", "step"], "move_95%"] > 0).all()
    assert "'only_density'" in result.predictive["note"].iloc[0]


def test_no_data_and_no_model(tmp_path):
    with pm.Model() as model:
        pm.Normal("a")
    for result in audit(model), audit(pm.Model()):
        assert ["no observed variable" in x for x in result.warnings] == [True]
        result.to_html(tmp_path / "page.html")
    with pytest.raises(ValueError, match="no observed variable could be drawn"):
        result.plot_predictive()
    with pytest.raises(TypeError, match="model must be a PyMC or a Bambi model, not a dict"):
        predcp.audit({})


def test_bambi_has_a_row_for_each_term_and_is_left_unbuilt():
    data = pd.DataFrame({"y": 4000 * Y, "x": X, "g": G.astype(str)})
    result = audit(model := bmb.Model("y ~ x + g", data, priors={"sigma": bmb.Prior("HalfNormal", sigma=1)}))
    assert not model.built
    assert {"x", "g[1]", "g[4]", "sigma"} < set(result.summary.index)
    assert verdicts(result) == {"sigma": "too small"}


def test_the_seed_decides_and_the_model_is_untouched():
    state = (model := line())["a"].owner.inputs[0].get_value().bit_generator.state
    result = audit(model)
    assert model["a"].owner.inputs[0].get_value().bit_generator.state == state
    opened, again = pickle.loads(stored := pickle.dumps(result)), audit(model)
    assert opened.summary.equals(again.summary)
    assert opened.predictive.equals(again.predictive)
    assert b"_audit" not in stored
    assert not predcp.audit(model, seed=1).summary.equals(result.summary)


def test_names_stay_text(tmp_path):
    name, shown = '<img onerror="f(1)">$\\x$|é\x1b\n', '<img onerror="f(1)">$\\x$|é\\x1b\\n'
    with pm.Model() as model:
        pm.Bernoulli(f"y{name}", logit_p=pt.ones(N) * pm.Normal(name, 0, 100), observed=HITS)
    result, open_before = audit(model), plt.get_fignums()
    result.to_html(tmp_path / "audit.html")
    links, text = links_and_text((tmp_path / "audit.html").read_text(encoding="utf-8"))
    assert [link[:22] for link in links] == ["data:image/png;base64,"] * 2
    assert shown in text
    assert "\x1b" not in str(text) + repr(result)
    assert plt.get_fignums() == open_before
