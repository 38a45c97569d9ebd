"""A column with no variance keeps its prior, and a slope on one that is far from centred draws a warning."""

import warnings

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import predcp
from predcp._reference.design import is_zero
from tests.budget import tools

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

RNG, N = np.random.default_rng(0), 60
G, K, X, W, Y = np.arange(N) % 6, np.arange(N), *RNG.normal(size=(3, N))
YEAR = 2005.0 + K // 6
FLAT = {"sine": np.sin(2 * np.pi * K), "zero": 0 * X, "constant": 3 + np.cos(np.pi * (K + 0.5))}


def heard(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as said:
        result = call(*arguments, **options)
    return result, " ".join(str(x.message) for x in said if x.category is UserWarning)


@given(st.integers(20, 10_000), st.integers(1, 4), st.integers(0, 2**31), st.floats(-12, 3))
def test_rounding_errors_are_told_from_small_units(n, multiple, seed, log_unit):
    k, x = np.arange(n), np.random.default_rng(seed).uniform(1, 2, n)
    for errors in np.sin(np.pi * multiple * k), multiple * np.cos(np.pi * (k + 0.5)), x + 1e5 - 1e5 - x:
        assert is_zero(errors)
        assert is_zero(errors - errors.mean())
    for values in x, x.astype("float32").astype(float), k % 2, k % 7 - 3:
        assert not is_zero(values * 1.5 * 10**log_unit)


@pytest.mark.parametrize("kind", FLAT)
def test_a_coefficient_keeps_its_prior_and_the_others_share_the_budget(kind):
    with pm.Model(coords={"column": ["x", "flat", "w"]}) as model:
        b = pm.Normal("b", 0, [1, 7, 1], dims="column")
        pm.Normal("y", np.c_[X, FLAT[kind], 1e-12 * W] @ b + pm.Normal("c", 1, 5) * FLAT[kind], observed=Y)
    new, said = heard(tools.with_budget, model, ["b", "c"], shares={"b": 1, "c": 2})
    assert "'c' keeps its prior" in said
    assert "'b[flat]' keeps its prior" in said
    again = predcp.auto_prior(new, reparameterize=False)
    for found in new, again:
        assert list(found.predcp_summary.index) == ["b_sd[x]", "b_sd[w]"]
        point = {"b_sd": (sds := np.array([0.5, 2e12])), "b": np.array([1, 2, 3e12]), "c": 0.3}
        expected = {
            "b": stats.norm.logpdf(point["b"], 0, [0.5, 7, 2e12]).sum(),
            "c": stats.norm.logpdf(0.3, 1, 5),
            "b_sd": tools.log_density(sds, [np.mean(X**2), 1e-24 * np.mean(W**2)], tools.line(1)),
        }
        assert tools.log_densities(found, point, list(expected)) == pytest.approx(expected)


def slopes(column, form="plain"):
    with pm.Model() as model:
        x = pm.Data("year", column)
        if form == "plain":
            u = [pm.Normal(name, 0, pm.HalfNormal(f"sd_{name}", 2), shape=6) for name in "ab"]
        elif form == "shared":
            u = pm.HalfNormal("sd_b", 2) * pm.Normal("z", shape=(2, 6))
        elif form == "vector":
            u = pm.HalfNormal("sd_b", 2, shape=(2, 1)) * pm.Normal("z", shape=(2, 6))
        else:
            chol, _, _ = pm.LKJCholeskyCov("sd_b", eta=2, n=2, sd_dist=pm.HalfNormal.dist(2))
            centred = form == "centred"
            u = (
                pm.MvNormal("u", 0, chol=chol, shape=(6, 2)).T
                if centred
                else chol @ pm.Normal("z", shape=(2, 6))
            )
        pm.Normal(
            "y",
            u[0][G] + u[1][G] * x + pm.Normal("h", 0, pm.HalfNormal("sd_h"), shape=10)[K // 6],
            observed=Y,
        )
    return model


CALLS = {
    "all": lambda model: predcp.auto_prior(model, reparameterize=False),
    "named": lambda model: predcp.auto_prior(model, ["sd_b", "sd_h"], reparameterize=False),
    "replaced": lambda model: predcp.replace_prior(model, ["sd_b", "sd_h"]),
}


@pytest.mark.parametrize(
    ("kind", "form", "call"),
    [
        *(("sine", "plain", call) for call in CALLS),
        *(("zero", "factor", call) for call in CALLS),
        ("constant", "plain", "all"),
        ("constant", "centred", "named"),
        ("sine", "vector", "replaced"),
    ],
)
def test_a_slopes_sd_keeps_its_prior(kind, form, call):
    new, said = heard(CALLS[call], old := slopes(FLAT[kind], form))
    assert "keeps its prior, because the column" in said
    assert "'sd_b" in said
    point = {"sd_b": np.full(old["sd_b"].type.shape or 3 * (form != "plain") or (), 0.7)}
    assert tools.log_densities(new, point, ["sd_b"]) == tools.log_densities(old, point, ["sd_b"])
    assert new["sd_h"].owner.op.name in ("Budget", "PredCP")


def test_so_does_a_log_sd():
    with pm.Model() as model:
        b, h = (pm.Normal(name, 0, pm.math.exp(pm.Normal(f"sd_{name}")), shape=10) for name in "bh")
        pm.Normal("y", b[G] * FLAT["zero"] + h[K // 6], observed=Y)
    new, said = heard(CALLS["named"], model)
    assert "'sd_b' keeps its prior" in said
    assert list(new.predcp_summary.index) == ["sd_h"]


def test_a_single_number_is_no_column():
    with pm.Model() as model:
        a, b = (pm.Normal(name, 0, pm.HalfNormal(f"sd_{name}"), shape=6) for name in "ab")
        pm.Normal("y", a[G] + 2 * b[G], observed=Y)
    new, said = heard(CALLS["all"], model)
    assert not said
    assert new.predcp_summary["median"]["sd_a"] == pytest.approx(2 * new.predcp_summary["median"]["sd_b"])


@pytest.mark.slow
def test_so_does_one_whose_information_is_simulated():
    with pm.Model() as model:
        eta = pm.Normal("b") * FLAT["sine"] + pm.Normal("c") * 1e-9 * X
        pm.Cauchy("y", eta, 1, observed=Y)
    new, said = heard(predcp.auto_prior, model, ["b", "c"], reparameterize=False)
    assert list(new.predcp_summary.index) == ["c_sd"]
    assert "'b' keeps its prior" in said


def test_the_audit_suggests_no_prior_for_rounding_errors():
    result = predcp.audit(slopes(FLAT["sine"]), seed=0)
    assert list(result.summary["sd_median"].dropna().index) == ["sd_a", "sd_h", "total"]
    assert "zero in every row, to rounding" in result.summary.loc["sd_b", "note"]
    assert "sd_b" not in str(result.warnings)


@pytest.mark.parametrize(
    ("form", "call"),
    [("plain", "all"), ("vector", "replaced"), ("factor", "named"), ("centred", "all"), ("shared", "all")],
)
def test_a_slope_on_a_column_far_from_centred(form, call):
    _, said = heard(CALLS[call], slopes(YEAR, form))
    assert said.count("the column 'year', which is far from centred") == 1
    assert f"{np.sqrt(np.mean(YEAR**2) / YEAR.var()):.0f} times tighter" in said


def test_a_slope_that_varies_over_time_on_a_column_in_other_units():
    with pm.Model() as model:
        walk = (pm.HalfNormal("sd") * pm.Normal("z", shape=N)).cumsum()
        pm.Normal("y", -walk * pm.Data("year", YEAR.astype(int)) / 10, observed=Y)
    assert "the column 'year', which is far from centred" in heard(CALLS["all"], model)[1]


@pytest.mark.parametrize("call", ["all", "replaced"])
def test_a_hyperprior_that_is_left_with_nothing_to_do(call):
    def model(hyperprior):
        with pm.Model() as model:
            width = hyperprior("width")
            b, h = (pm.Normal(name, 0, pm.HalfNormal(f"sd_{name}", width), shape=10) for name in "bh")
            pm.Normal("y", b[G] + h[K // 6], observed=Y)
        return model

    assert "'width' only shaped priors that were replaced" in heard(CALLS[call], model(pm.HalfNormal))[1]
    with pytest.raises(ValueError, match=r"'width' only shapes .* improper"):
        CALLS[call](model(pm.HalfFlat))


@pytest.mark.parametrize("column", [YEAR - YEAR.mean(), YEAR - YEAR.min(), 1.0 * (K > 2), 1e-12 * X])
def test_ordinary_columns_draw_no_warning(column):
    assert not heard(CALLS["all"], slopes(column))[1]


DATA = pd.DataFrame({"y": Y, "g": G, "year": YEAR, "x": X, "f": np.where(W > 0, "u", "v"), **FLAT})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("call", [predcp.auto_prior, predcp.set_bambi_priors])
def test_bambis_slopes(call):
    old = bmb.Model("y ~ year + (1 + year + sine|g) + (0 + year:f|g) + (0 + constant|g)", DATA)
    new, said = heard(call, old)
    for part in "'year', which is far", "'year:f[v]', which is far", "'sine' is zero", "'constant' has no":
        assert said.count(part) == 1, part
    lines = [x.split()[0] for x in str(new or old).splitlines() if "Budget" in x or "PredCP" in x]
    assert set(lines) == {"1|g", "year|g", "year:f|g"}
    assert not heard(call, bmb.Model("y ~ year + (1 + center(year)|g)", DATA))[1]


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("level", "categorical")])
def test_bambis_coefficients_across_builds(response, family):
    data = DATA.assign(level=G.astype(str), partly=np.where(DATA.f == "u", X, FLAT["sine"]))
    priors = {"common": bmb.Prior("Normal", mu=0, sigma=7)}
    old = bmb.Model(f"{response} ~ sine + constant + partly:f", data, family, priors)
    new, said = heard(predcp.auto_prior, old, ["sine", "constant", "partly:f"], reparameterize=False)
    assert "'sine' keeps" in said
    assert "'constant' keeps" in said
    new.build()
    model, classes = new.backend.model, 1 if family == "gaussian" else 5
    assert len(model.coords["budget_component"]) == len(new.predcp_summary) == classes
    point = {"partly:f": np.ones((2, classes)).squeeze(), "partly:f_sd": np.full(classes, 0.5)}
    expected = classes * stats.norm.logpdf(1, 0, [0.5, 7]).sum()
    assert tools.log_densities(model, point, ["partly:f"])["partly:f"] == pytest.approx(expected)
