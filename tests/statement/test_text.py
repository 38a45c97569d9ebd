"""What `describe` says: that it tells priors apart, that it is true, and that names stay text."""

import json
import pickle
from itertools import combinations

import bambi
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from pytensor.compile.ops import wrap_py
from scipy import stats

import predcp
from predcp import R2, describe
from tests.helpers import links_and_text
from tests.statement import models
from tests.statement.models import FRAME, X, Y, multilevel, own_prior

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")


def written(write):
    with pm.Model() as model:
        write()
    return model


def assert_all_differ(each, in_words=False):
    """The formulas differ, and not only the fingerprint below them."""
    found = [describe(x) for x in each]
    for a, b in combinations(found, 2):
        assert a.to_dict()["fingerprint"] != b.to_dict()["fingerprint"]
        assert str(a).partition("References")[0] != str(b).partition("References")[0]
        assert a.methods != b.methods or not in_words


def test_budgets_that_differ_in_one_choice_read_differently():
    choices = [
        {},
        {"shares": 1},
        {"shares": {"sd": 1}},
        {"kappa_prior": R2(1, 2)},
        {"kappa_prior": R2(1, 2), "divergence": "fisher"},
        {"kappa_prior": R2(1, 2), "offset": 0.5},
        {"kappa_prior": R2(1, 2), "offset": 1.5},
        {"kappa_prior": pm.Exponential.dist(1)},
        {"kappa_prior": pm.Exponential.dist(2)},
        {"keep": "sd"},
    ]
    model = multilevel("poisson")
    assert_all_differ([predcp.auto_prior(model, reparameterize=False, **x) for x in choices], in_words=True)


def test_priors_that_pymc_prints_alike_are_told_apart():
    def square(x):
        return np.asarray(-(x**2))

    def fourth(x):
        return np.asarray(-(x**4))

    def scanned(power):
        total = pytensor.scan(
            lambda x, s: s - x**power, pm.Normal("x", shape=2), 0 * pt.ones(()), return_updates=False
        )
        pm.Potential("p", total[-1])

    fourth.__name__ = "square"
    writers = [
        lambda: pm.Normal("x", shape=2),
        lambda: pm.Normal("x", 0, [1, 2]),
        lambda: pm.Normal("x", 0, [2, 1]),
        lambda: pm.Normal("x", 0, np.r_[np.arange(1, 30), 5]),
        lambda: pm.Normal("x", 0, np.r_[np.arange(1, 30), 6]),
        lambda: pm.Normal("x", shape=2, transform=transforms.ordered),
        lambda: pm.Normal("x", shape=2, transform=transforms.log),
        lambda: pm.Normal("x", shape=2, transform=transforms.Interval(0, 1)),
        lambda: pm.Normal("x", shape=2, transform=transforms.Interval(0, 2)),
        *(lambda k=k: pm.Deterministic("b", k * pm.Normal("x", shape=2)) for k in (2, 3)),
        *(lambda k=k: pm.Normal("y", k * pm.Normal("x", shape=2), observed=[1, 2]) for k in (2, 3)),
        *(lambda k=k: pm.Potential("p", -(pm.Normal("x", shape=2) ** k)) for k in (2, 4)),
        *(lambda k=k: pm.CustomDist("x", logp=lambda x: -(x**k)) for k in (2, 4)),
        *(lambda k=k: pm.Truncated("x", pm.Gamma.dist(k, 1), upper=3) for k in (2, 4)),
        *(
            lambda f=f: pm.Potential("p", wrap_py(pt.dscalar, pt.dscalar)(f)(pm.Normal("x")))
            for f in (square, fourth)
        ),
        *(lambda k=k: scanned(k) for k in (2, 4)),
    ]
    assert_all_differ(each := [*map(written, writers)])
    assert "publish that too" in str(describe(each[-1]))
    assert "publish that too" not in str(describe(each[0]))


def test_the_fingerprint_sees_what_rounding_hides():
    a, b = (describe(written(lambda x=x: pm.Normal("x", x))) for x in (np.pi, np.pi + 1e-9))
    assert str(a) != str(b)
    assert a.methods == b.methods


def test_the_same_prior_describes_alike_in_any_coordinates_and_after_a_pickle():
    import cloudpickle

    plain = predcp.auto_prior(multilevel(), "all", reparameterize=False)
    others = [predcp.auto_prior(multilevel(), "all"), pickle.loads(cloudpickle.dumps(plain))]
    assert all(describe(x).to_dict() == describe(plain).to_dict() for x in others)
    assert b"_statement" not in (stored := pickle.dumps(describe(plain)))
    assert str(pickle.loads(stored)) == str(describe(plain))


def test_the_paragraph_of_a_whole_model_is_true():
    found = describe(predcp.auto_prior(bambi.Model("y ~ x + (1|g)", FRAME), "all", beliefs={"x": (1, 2)}))
    u = Y.std()
    median = u * np.sqrt(stats.betaprime.median(1, 2))
    for words in [
        f"mean {Y.mean():.3g} (the estimate from a model with only an intercept) and standard deviation "
        f"{1.5 * u:.3g}",
        "The varying effects 1|g were normal, with mean 0 and standard deviation 1|g_sigma.",
        f"with 4 degrees of freedom and scale {u:.3g}. That scale was computed from the spread of the "
        "outcome",
        "moves the expected outcome of a typical observation by between 1 and 2, with probability 0.9",
        f"predcp {predcp.__version__} (Nalisnick et al. 2021)",
    ]:
        assert words in found.methods
    assert [x.split(",")[0] for x in found.to_dict()["citations"]] == ["Abril-Pla", "Capretto", "Nalisnick"]
    whole = describe(predcp.auto_prior(multilevel(), "all", reparameterize=False)).methods
    assert f"Beta(1, 2) prior, with u = {u:.3g} (computed from the spread of y in the data)" in whole
    assert f"a prior median of {median:.2g}," in whole
    assert "each of the 3 terms" in whole


def test_it_says_what_was_read_from_the_data_and_what_was_not():
    logit = describe(predcp.auto_prior(multilevel("logit"), reparameterize=False)).methods
    assert "7 degrees of freedom and scale 1 (the default for this link function)" in logit
    own = describe(own_prior("bernoulli", offset=-1.0)).methods
    assert "(Bernoulli likelihood, logit link, linear predictor −1)" in own
    assert "truncated at the largest attainable κ" in own
    priors = {"x": bambi.Prior("Laplace", mu=0, b=2)}
    theirs = describe(model := bambi.Model("y ~ x", FRAME, priors=priors)).methods
    assert not model.built
    assert "The priors of sigma and Intercept were Bambi's defaults" in theirs
    assert "with the predictors centred at their means" in theirs
    assert "predcp" not in theirs


def test_the_dict_holds_only_the_data_that_the_prior_needs():
    record = describe(multilevel()).to_dict()
    assert record["format"] == 1
    assert record["arrays"]["X"].keys() == {"shape", "digest"}
    assert not any(f"{x:.6f}"[:-1] in json.dumps(record) for x in (Y[0], X[0, 0] / 10))
    assert any(
        np.shape(x.get("values")) == X.shape
        for x in describe(models.horseshoe()).to_dict()["arrays"].values()
    )


def test_a_fixed_scale_is_named():
    fixed = pm.do(predcp.auto_prior(multilevel(), reparameterize=False), {"sd": 1.0})
    assert "With sd fixed, the others had their marginal distribution" in describe(fixed).methods


def test_a_deep_graph_needs_no_recursion():
    with pm.Model() as model:
        x = pm.Normal("x")
        for _ in range(600):
            x = x + pt.sin(x)
        pm.Potential("p", x)
    assert len(str(found := describe(model))) < 5000
    assert len(found.to_dict()["steps"]) == 1200


def test_names_stay_text():
    name = '<img src=x onerror="f(1)">{a}\x1b[2J\u202e'
    found = describe(written(lambda: pm.Normal("b", 0, pm.HalfNormal(name), shape=2)))
    shown = name[:-5] + r"\x1b[2J\u202e"
    links, text = links_and_text(found._repr_html_())
    assert not links
    assert shown in text
    assert shown in str(found)
    assert all(x.isprintable() for x in (str(found).replace("\n", ""), found.methods))
    assert found.to_dict()["variables"][0]["name"] == name


def test_bad_input():
    with pytest.raises(TypeError, match="model must be a PyMC or a Bambi model, not a dict"):
        describe({})
    assert describe(pm.Model()).to_dict()["variables"] == []
