"""`keep`, `beliefs` and "all" on a PyMC model: what they leave, what they refuse, and a second call."""

import logging

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import predcp
from tests.beliefs.test_pairs import auto
from tests.beliefs.tools import G, X, Y, ends
from tests.reparameterize.test_map import assert_same_posterior

pytestmark = [pytest.mark.usefixtures("interpreted", "rough_table"), pytest.mark.filterwarnings("error")]

H = np.arange(120) // 24


def build(y=Y, observe=lambda mean, y: pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)):
    with pm.Model() as model:
        x = pm.Data("x", X)
        u = pm.Normal("u", 0, pm.HalfNormal("sd"), shape=12)[G] * x
        w = pm.Deterministic("w", pm.Exponential("sd_w", 1) * pm.Normal("z", shape=5))[H]
        observe(pm.Normal("a") + pm.Normal("b", 0, 2) * x + pm.Normal("all") * (G - 5.5) + u + w, y)
    return model


def kind(model, name):
    return model[name].owner.op.name


def logp(model, name, value):
    return pm.logp(model[name], value).eval()


@pytest.mark.parametrize("var_names", [None, "all"])
def test_what_is_kept_is_listed_with_no_warning(var_names, caplog):
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        new = auto(build(), var_names, keep=["b", "w"], beliefs={"sd": (20, 60), "all": (1, 2)})
    assert logp(new, "b", 1.0) == pytest.approx(stats.norm.logpdf(1, 0, 2))
    assert logp(new, "sd_w", 1.0) == pytest.approx(-1)
    expected = {"sd", "a", "all", "sigma"} if var_names else {"sd", "all"}
    assert set(new.predcp_summary.index) == expected
    assert new.predcp_summary.loc["sd", "old_prior"] == "HalfNormal(0, 1)"
    assert "'b' keeps its prior, because you named it in keep." in caplog.text
    assert caplog.text.count("keeps its prior") == 2
    assert "sd: moves a prediction by 20 to 60, with probability 0.9" in caplog.text


def test_a_variable_that_is_called_all():
    assert auto(build(), ["all", "sd"], keep="b", beliefs={}).coords["budget_component"] == ("sd", "all_sd")


def test_a_covariance_is_kept_by_any_of_its_names():
    with pm.Model() as model:
        chol = pm.LKJCholeskyCov("chol", 2, 2, pm.Exponential.dist(1, shape=2))[0]
        u = pm.Deterministic("u", pm.Normal("z", shape=(12, 2)) @ chol.T)
        w = pm.Normal("w", 0, pm.HalfNormal("sd"), shape=5)
        pm.Normal("y", pm.Normal("a") + u[G, 0] + u[G, 1] * X + w[H], observed=Y)
    assert "chol_stds[0]" in auto(model, "all", beliefs={"chol": (20, 60)}).predcp_summary.index
    for name in "chol", "chol_stds", "u":
        new = auto(auto(model, "all", keep=name))
        assert list(new.predcp_summary.index) == ["a", "sd"]
        assert logp(new, "chol", [1.0, 0.3, 2.0]) == pytest.approx(logp(model, "chol", [1.0, 0.3, 2.0]))


class FromPreliZ:
    """Inside a model, PreliZ's `to_pymc` adds a variable to it."""

    def to_pymc(self, name=None):
        return pm.Gamma(name, 3, 0.1) if pm.Model.get_context(error_if_none=False) else pm.Gamma.dist(3, 0.1)


def test_a_distribution_is_the_prior_itself():
    shared = pm.Laplace.dist(1, 2)
    with build() as model:
        names = list(model.named_vars)
        new = auto(
            model, "all", beliefs={"sd": FromPreliZ(), "a": shared, "b": shared, "sigma": FromPreliZ()}
        )
    assert list(model.named_vars) == names
    for name in "sd", "sigma":
        assert logp(new, name, 20.0) == pytest.approx(stats.gamma.logpdf(20, 3, scale=10))
        assert new.rvs_to_transforms[new[name]].name == "log"
    assert logp(new, "b", 3.0) == pytest.approx(stats.laplace.logpdf(3, 1, 2))
    assert len({*map(float, pm.draw([new["a"], new["b"]], random_seed=0))}) == 2
    assert new.predcp_summary.loc["sd", "95%"] == pytest.approx(stats.gamma.ppf(0.95, 3, scale=10), rel=0.02)


def test_new_coordinates_keep_the_posterior():
    beliefs = {"sd": (20, 60), "b": (5, 10)}
    assert_same_posterior(auto(build(), beliefs=beliefs), predcp.auto_prior(build(), beliefs=beliefs))


@pytest.mark.parametrize("var_names", [None, "all"])
def test_a_second_call_renews_the_beliefs_for_the_present_data(var_names):
    first = auto(build(), var_names, keep="sd_w", beliefs={"u": (20, 60), "b": (5, 10)})
    first = cloudpickle.loads(cloudpickle.dumps(first))
    pm.set_data({"x": 1000 * X}, model=first)
    second = auto(first)
    np.testing.assert_allclose(ends(second, "sd") * 1000 * np.sqrt(np.mean(X**2)), (20, 60), rtol=1e-3)
    np.testing.assert_allclose(ends(second, "b_sd") * 1000 * X.std(), (5, 10), rtol=1e-3)
    assert kind(second, "sd_w") == "exponential"
    assert second.named_vars.keys() == first.named_vars.keys()


def test_a_second_call_may_change_its_mind():
    first = auto(build(), keep="sd_w", beliefs={"b": (5, 10)})
    second = auto(first, beliefs={"sd": (20, 60)})
    assert "budget" not in second.named_vars
    assert np.isfinite(second.compile_logp()(second.initial_point()))
    third = auto(second, ["sd", "sd_w"], beliefs={"b": pm.Normal.dist(0, 7)})
    assert third.coords["budget_component"] == ("sd", "sd_w")
    assert "b_sd" not in third.named_vars
    with pytest.raises(ValueError, match="original model"):
        auto(third, keep="sd")
    with pytest.raises(ValueError, match="original model"):
        auto(auto(build(), "all"), beliefs={"b": (1, 2)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": ["c"]}, "keep: 'c' is not a variable.*'sd'"),
        ({"keep": "y"}, "keep: 'y' is not a variable"),
        ({"keep": [1]}, "keep must be"),
        ({"keep": "u[12]"}, "no element"),
        ({"keep": "sd", "var_names": "sd"}, "'sd' is in both var_names and keep"),
        ({"keep": "sd", "beliefs": {"u": (1, 2)}}, "'sd' is in both keep and beliefs"),
        ({"var_names": "sd", "beliefs": {"u": (1, 2)}}, "'sd' is in both var_names and beliefs"),
        ({"beliefs": {"c": (1, 2)}}, "beliefs: 'c' is not a variable"),
        ({"beliefs": {"sd": (1, 2), "u": (1, 3)}}, "twice"),
        ({"beliefs": [("sd", (1, 2))]}, "must be a dict"),
        ({"beliefs": {"sd": 3}}, "must be a pair"),
        ({"beliefs": {"sd": (0, 2)}}, "0 < low < high"),
        ({"beliefs": {"sd": (3, 2)}}, "0 < low < high"),
        ({"beliefs": {"sd": (1, np.inf)}}, "Each end"),
        ({"beliefs": {"sd": stats.gamma(2)}}, "from PyMC or PreliZ"),
        ({"beliefs": {"a": (1, 2)}}, "it is the intercept.*Pass a distribution"),
        ({"beliefs": {"sigma": (1, 2)}}, "'sigma'.*Pass a distribution"),
        ({"beliefs": {"sd": pm.Normal.dist()}}, "cannot be negative"),
        ({"beliefs": {"sd": pm.Poisson.dist(1)}}, "discrete"),
        ({"beliefs": {"sd": pm.HalfNormal.dist(shape=2)}}, "shape"),
        ({"beliefs": {"sd": pm.HalfNormal.dist(pm.HalfNormal.dist())}}, "random parameters"),
        ({"beliefs": {"sd": build()["sd_w"]}}, "the model variable 'sd_w'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        auto(build(), **arguments)


def test_a_probability_cannot_move_further_than_to_its_ends():
    model = build(G < 3, lambda eta, y: pm.Bernoulli("y", logit_p=eta, observed=y))
    with pytest.raises(ValueError, match=f"the limit is {np.sqrt((0.25**2 + 0.75**2) / 2):.3f}"):
        auto(model, beliefs={"sd": (5, 20)})


def test_effects_that_are_not_linear_take_only_a_distribution():
    model = build(observe=lambda mean, y: pm.Normal("y", pt.tanh(mean), observed=y))
    with pytest.raises(ValueError, match="Pass a distribution"):
        auto(model, beliefs={"sd": (5, 20)})
    assert kind(auto(model, keep="sd_w", beliefs={"sd": pm.Gamma.dist(2, 1)}), "sd") == "gamma"
