"""`keep`, `beliefs` and "all" on a Bambi model, which must hold at every build."""

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import predcp
from tests.beliefs.test_pairs import CLASSES, YES, auto
from tests.beliefs.tools import G, X, Y, assert_holds, draws, ends, moved

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

DATA = pd.DataFrame(
    {"g": G, "x": X, "y": Y, "yes": YES * 1, "f": np.array(list("abc"))[np.arange(120) // 40]}
)
DATA["grade"] = pd.Categorical(CLASSES, ordered=True)
FORMULA = "y ~ x + f + (1|g) + (0 + x|g)"
OWN = bmb.Prior("Normal", mu=0, sigma=3)


def bambi_model(*arguments, **options):
    """Bambi keeps its caller's namespace, and this module's cannot be pickled."""
    return eval("Model(*a, **k)", {"Model": bmb.Model, "a": arguments, "k": options})


def rebuilt(new):
    """Return a copy that was pickled and built again, having checked that its density is the same."""
    again = cloudpickle.loads(stored := cloudpickle.dumps(new))
    assert b"predcp._bambi" not in stored
    again.build()
    first, second = new.backend.model, again.backend.model
    point = {key: x + 0.1 for key, x in first.initial_point().items()}
    assert second.compile_logp()(point) == pytest.approx(first.compile_logp()(point), rel=1e-9)
    assert str(again) == str(new)
    return again


def priors(model):
    return dict(
        line.strip().split(" ~ ") for line in str(model).split("Priors:")[1].splitlines() if " ~ " in line
    )


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("var_names", [None, "all"])
def test_beliefs_about_terms(var_names):
    old = bambi_model(FORMULA, DATA)
    before = str(old)
    beliefs = {"1|g": (20, 60), "x": (5, 10), "sigma": pm.Gamma.dist(9, 0.3)}
    new = auto(old, var_names, beliefs=beliefs, keep="f")
    model = rebuilt(new).backend.model
    np.testing.assert_allclose(ends(model, "1|g_sigma"), (20, 60), rtol=1e-3)
    np.testing.assert_allclose(ends(model, "x_sd") * X.std(), (5, 10), rtol=1e-3)
    np.testing.assert_allclose(ends(model, "sigma"), stats.gamma(9, scale=1 / 0.3).interval(0.9), rtol=1e-3)
    assert model.coords["budget_component"] == ("x|g_sigma",)
    assert "moves a prediction by 20 to 60" in priors(new)["1|g"]
    assert priors(new)["f"] == priors(old)["f"]
    assert (priors(new)["Intercept"] == priors(old)["Intercept"]) == (var_names is None)
    assert new.predcp_summary.loc["1|g_sigma", "old_prior"].startswith("HalfNormal(sigma")
    assert str(old) == before


def test_a_probability_and_a_term_with_several_scales():
    new = auto(bambi_model("yes ~ 1 + (0 + f|g)", DATA, family="bernoulli"), beliefs={"f|g": (0.05, 0.2)})
    sds = draws(rebuilt(new).backend.model, "f|g_sigma", count=2000)
    grid = np.geomspace(0.02, 8, 40)
    curve = [moved(special.expit, special.logit(YES.mean()), sd) for sd in grid]
    assert_holds(np.interp(np.sqrt(np.mean(sds**2, axis=1)), grid, curve), 0.05, 0.2)


def test_elements_of_terms():
    model = bambi_model("y ~ x + f + (0 + f|g)", DATA)
    new = auto(model, "all", keep="f[b]", beliefs={"f|g[c]": (1, 2)})
    f, sds = draws(rebuilt(new).backend.model, "f", "f|g_sigma", count=600)
    assert stats.kstest(f[:, 0], stats.norm(0, 2.5 * Y.std() / np.std(DATA.f == "b")).cdf).pvalue > 1e-3
    assert_holds(sds[:, 2] / 3**0.5, 1, 2)


@pytest.mark.parametrize(
    ("formula", "family", "names"),
    [
        (FORMULA, "t", {"Intercept", "x", "f", "sigma"}),
        (bmb.Formula("y ~ x", "sigma ~ f"), "gaussian", {"Intercept", "x", "sigma_Intercept", "sigma_f"}),
        ("grade ~ x", "cumulative", {"x", "threshold"}),
        ("grade ~ x + f", "categorical", {"Intercept", "x", "f"}),
    ],
)
def test_all_is_redone_at_each_build(formula, family, names):
    new = rebuilt(auto(bambi_model(formula, DATA, family=family), "all"))
    assert {name for name, text in priors(new).items() if text.startswith("Auto(")} == names
    assert {x.partition("[")[0] for x in new.predcp_summary.index} >= names


@pytest.mark.parametrize("how", ["at first", "later", "before another"])
@pytest.mark.parametrize("name", ["x", "Intercept", "sigma", "threshold"])
def test_a_prior_that_the_user_set_is_kept_and_listed(name, how):
    own = {
        "sigma": bmb.Prior("Exponential", lam=0.1),
        "threshold": bmb.Prior("Normal", mu=np.arange(3.0), transform=pm.distributions.transforms.ordered),
    }.get(name, bmb.Prior("Normal", mu=0, sigma=3))
    formula, family = (
        ("grade ~ x + f + g", "cumulative") if name == "threshold" else ("y ~ x + f + g", "gaussian")
    )
    model = bambi_model(formula, DATA, family=family, priors={name: own} if how == "at first" else None)
    if how != "at first":
        model.set_priors({name: own})
    if how == "before another":
        model.set_priors({"g": OWN})
    with pytest.warns(UserWarning, match="you set the prior") as caught:
        new = auto(model, "all")
    expected = {name, "g"} if how == "before another" else {name}
    assert {str(x.message).split("'")[1] for x in caught} == expected
    assert {key for key, text in priors(new).items() if text == priors(model)[key]} == expected


def test_set_priors_takes_a_term_out_and_a_second_call_renews_the_first():
    new = auto(bambi_model(FORMULA, DATA), "all", keep="sigma", beliefs={"1|g": (20, 60)})
    new.set_priors({"x": OWN})
    new.set_alias({"1|g": "site", "sigma": "noise"})
    new.build()
    assert pm.logp(new.backend.model["x"], 1.0).eval() == pytest.approx(stats.norm.logpdf(1, 0, 3))
    with pytest.warns(UserWarning, match="'x' keeps its prior") as caught:
        second = auto(new)
    assert len(caught) == 1
    assert priors(rebuilt(second)) == priors(new)
    third = auto(second, keep=["x", "f", "x|g"], beliefs={"site": (1, 2)})
    np.testing.assert_allclose(ends(rebuilt(third).backend.model, "site_noise"), (1, 2), rtol=1e-3)
    for name in "f", "x|g":
        assert priors(third)[name] == priors(bambi_model(FORMULA, DATA))[name]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": "z"}, "keep: 'z' is not a term.*'1|g'"),
        ({"beliefs": {"1|h": (1, 2)}}, "beliefs: '1.h' is not a term"),
        ({"keep": "1|g", "beliefs": {"1|g": (1, 2)}}, "in both keep and beliefs"),
        ({"keep": "1|g", "var_names": ["1|g"]}, "in both var_names and keep"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        auto(bambi_model(FORMULA, DATA), **arguments)


def test_it_fits_and_predicts():
    new = predcp.auto_prior(
        bambi_model("y ~ x + f + (1|g)", DATA), "all", beliefs={"1|g": (2, 6), "x": (5, 10)}
    )
    options = {"max_treedepth": 2, "early_max_treedepth": 2}
    idata = new.fit(
        4, 4, chains=1, random_seed=0, nuts=options, progressbar=False, compute_convergence_checks=False
    )
    new.predict(idata, kind="response", data=DATA[:7], random_seed=0)
    assert idata.posterior_predictive["y"].shape == (1, 4, 7)
    new.compute_log_prior(idata)
    expected = stats.norm.logpdf(idata.posterior["x"], 0, idata.posterior["x_sd"])
    np.testing.assert_allclose(idata.log_prior["x"], expected)
    prior = new.prior_predictive(200, random_seed=0).prior_predictive["y"]
    assert abs(prior.median() - Y.mean()) < Y.std() / 2
