"""What can be set is set, and the rest keeps its prior with a true reason."""

import logging

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import predcp
from tests.budget.tools import log_densities
from tests.regression.tools import COUNTS, DOSE, LEVEL, YEAR, G, N, Y, log_prior, normal, with_all

pytestmark = pytest.mark.usefixtures("rough_table")


def line():
    return pm.Normal("a") + pm.Normal("b") * DOSE


def positive():
    return pm.HalfNormal("noise")


def softmax():
    logits = pm.Normal("a", shape=3) + pm.Normal("b", shape=3) * DOSE[:, None]
    pm.Categorical("y", logit_p=pt.concatenate([np.zeros((N, 1)), logits], axis=1), observed=LEVEL)


FAMILIES = {
    "t": lambda: pm.StudentT("y", 4, line(), sigma=positive(), observed=Y),
    "laplace": lambda: pm.Laplace("y", line(), positive(), observed=Y),
    "log-normal": lambda: pm.LogNormal("y", line(), positive(), observed=Y),
    "censored": lambda: pm.Censored(
        "y", pm.Normal.dist(line(), positive()), None, 80, observed=np.minimum(Y, 80)
    ),
    "gamma": lambda: pm.Gamma("y", a := positive(), a / pt.exp(line()), observed=Y),
    "weibull": lambda: pm.Weibull("y", positive(), pt.exp(line()), observed=Y),
    "wald": lambda: pm.Wald("y", pt.exp(line()), positive(), observed=Y),
    "beta": lambda: pm.Beta("y", mu=pt.sigmoid(line()), nu=positive(), observed=Y / 200),
    "beta-binomial": lambda: pm.BetaBinomial(
        "y", (p := pt.sigmoid(line())) * (k := positive()), (1 - p) * k, 9, observed=G
    ),
    "hurdle": lambda: pm.HurdleLogNormal("y", 0.7, line(), positive(), observed=Y * (G > 2)),
    "zero-inflated": lambda: pm.ZeroInflatedNegativeBinomial(
        "y", 0.7, pt.exp(line()), positive(), observed=COUNTS * (G > 2)
    ),
    "poisson": lambda: pm.Poisson("y", pt.exp(line()), observed=COUNTS),
    "probit": lambda: pm.Binomial("y", 9, pm.math.invprobit(line()), observed=G),
    "softmax": softmax,
    "two predictors": lambda: pm.ZeroInflatedPoisson(
        "y", pt.sigmoid(pm.Normal("c") + pm.Normal("d") * YEAR), pt.exp(line()), observed=COUNTS * (G > 2)
    ),
}


@pytest.mark.usefixtures("interpreted")
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("options", [{}, {"kappa_prior": predcp.R2(1, 4)}], ids=["default", "on kappa"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_variable_of_a_regression_is_set(name, options):
    with pm.Model() as model:
        FAMILIES[name]()
    new = predcp.auto_prior(model, "all", reparameterize=not options, **options)
    rows = {label.partition("[")[0] for label in new.predcp_summary.index}
    assert rows == {x.name for x in new.free_RVs} > {x.name for x in model.free_RVs}
    assert np.isfinite(new.predcp_summary[["median", "5%", "95%"]].to_numpy(float)).all()
    assert np.isfinite([*new.point_logps().values()]).all()
    assert all(new[x.name].type.shape == x.type.shape for x in model.free_RVs)


def shared():
    pm.Poisson("other", pt.exp(x := pm.Normal("x", 1, 2)), observed=COUNTS)
    return x * YEAR


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (lambda: pm.Uniform("x", -1, 1) * YEAR, "its prior has bounds"),
        (lambda: pm.Normal("x", 1, 2) * np.sin(2 * np.pi * np.arange(N)), "its column is zero in every row"),
        (lambda: pm.Normal("x", 1, 2) * np.full(N, 0.3), "its column has no variance"),
        (lambda: pm.MvNormal("x", np.zeros(4), np.eye(4) + 1)[LEVEL], "its prior ties its elements together"),
        (shared, "it reaches 'other' and 'y'"),
    ],
)
def test_a_term_that_keeps_its_prior_is_named(term, reason):
    with pm.Model() as model:
        normal(line() + term())
    with pytest.warns(UserWarning, match=f"'x' keeps its prior, because {reason}"):
        new = predcp.auto_prior(model, "all", reparameterize=False)
    assert {"a", "b", "sigma"} <= set(new.predcp_summary.index)
    point = {"x": np.full(model["x"].type.shape, 0.4)}
    assert log_densities(new, point, ["x"]) == log_densities(model, point, ["x"])


def test_a_flat_column_of_a_matrix_keeps_its_prior_alone():
    X = np.column_stack([DOSE, np.sin(2 * np.pi * np.arange(N))])
    with pytest.warns(UserWarning, match=r"'beta\[1\]' keeps its prior, because its column is zero"):
        new = with_all(lambda: normal(pm.Normal("a") + X @ pm.Normal("beta", 1, 2, shape=2)))
    near, far = (log_prior(new, ["beta"], beta=[0.5, x], coefficients_sd=3.0) for x in (1, 5))
    assert near - far == pytest.approx(2)


def test_what_has_no_units_is_listed(caplog):
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        with_all(lambda: pm.StudentT("y", pm.Gamma("nu", 2, 0.1), line(), sigma=positive(), observed=Y))
    assert "'nu' keeps its prior, because it is a parameter of the family" in caplog.text


def test_correlations_are_listed_apart_from_their_sds(caplog):
    def build():
        chol = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(shape=2))[0]
        own = pm.MvNormal("own", np.zeros(2), chol=chol, shape=(9, 2))
        normal(line() + own[G, 0] + own[G, 1] * (DOSE - 6))

    with caplog.at_level(logging.INFO, "pymc.predcp"):
        assert "chol_stds[1]" in with_all(build).predcp_summary.index
    assert "The correlations of 'chol' keep their prior" in caplog.text
    assert "'chol' keeps" not in caplog.text


def test_a_model_with_no_linear_part_is_refused():
    with pytest.raises(ValueError, match=r"no linear part.*predcp\.audit"):
        with_all(lambda: normal(100 / (1 + pt.exp(-pm.Normal("rate") * DOSE))))


def test_a_second_call_follows_the_present_data():
    new = with_all(lambda: normal(pm.Normal("a") + pm.HalfNormal("b") * pm.Data("x", DOSE)))
    pm.set_data({"x": 1000 * DOSE}, model=new)
    again = predcp.auto_prior(new, "all", reparameterize=False)
    assert again.named_vars.keys() == new.named_vars.keys()
    assert again.predcp_summary.loc["b", "95%"] == pytest.approx(new.predcp_summary.loc["b", "95%"] / 1000)


def test_to_keep_a_global_scale_keeps_its_local_ones():
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=2))
        normal(np.column_stack([DOSE, YEAR]) @ beta + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=9)[G])
    with pytest.warns(UserWarning, match="'local' keeps its prior, because it multiplies .* 'tau' scales"):
        new = predcp.auto_prior(model, keep="tau", reparameterize=False)
    assert list(new.predcp_summary.index) == ["sd"]
