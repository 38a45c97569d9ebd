"""The table that `auto_prior` shows gives the marginal prior of each scale."""

import logging
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import predcp
from predcp._pymc import budget_table
from tests.budget import tools

pytestmark = pytest.mark.usefixtures("interpreted")

RNG = np.random.default_rng(0)
G, x, EXPOSURE = np.arange(60) % 4, RNG.normal(0, 3, 60), RNG.lognormal(0, 2, 60)
LEVELS = {"5%": 0.05, "median": 0.5, "95%": 0.95}


def model_of(observe, factor=lambda: 1, name="s"):
    with pm.Model() as model:
        u = pm.Normal("u", 0, factor() * pm.Exponential(name, 2), shape=4)
        w = pm.Normal("w", 0, tau=pm.Gamma("t", 2, 3), shape=4)
        observe(u[G] + w[G] * x)
    return model


def normal(eta):
    sigma = pm.modelcontext(None).named_vars.get("sigma", 1.0)
    pm.Normal("y", eta, sigma, observed=x)


def counts(intercept):
    return lambda eta: pm.Poisson("y", EXPOSURE * pm.math.exp(intercept() + eta), observed=G)


@pytest.mark.parametrize(
    "factor", [lambda: 1, lambda: pm.LogNormal("sigma", 0, 3)], ids=["fixed", "conjugate"]
)
def test_the_figures_against_an_integral(factor):
    table = tools.with_budget(model_of(normal, factor), shares={"t": 3}).predcp_summary
    assert table[["on", "old_prior"]].T.to_dict("list") == {
        "s": ["sd", "Exponential(2)"],
        "t": ["precision", "Gamma(2, 3)"],
    }
    share = stats.beta(tools.USUAL_SHARE, 3)
    for column, level in LEVELS.items():
        variance = table.loc["s", column] ** 2
        below = integrate.quad(lambda q, v=variance: tools.KAPPA.cdf(v / share.ppf(q) / 2), 0, 1)[0]
        assert below == pytest.approx(level, abs=0.002)


@pytest.mark.parametrize("intercept", [lambda: pm.Normal("a", 0, 3), lambda: 0], ids=["random", "fixed"])
def test_the_figures_against_draws(intercept):
    model = tools.with_budget(model_of(counts(intercept)))
    draws = dict(zip("st", pm.draw([model["s"], model["t"]], 600, random_seed=1), strict=True))
    for name, values in draws.items():
        for column, level in LEVELS.items():
            below = int((values < model.predcp_summary.loc[name, column]).sum())
            assert stats.binomtest(below, 600, level).pvalue > 1e-3


@pytest.mark.parametrize(
    "intercept",
    [lambda: pm.Flat("a"), lambda: pm.CustomDist("a", logp=lambda value: -(value**2))],
    ids=["improper", "no draws"],
)
def test_what_has_no_draws_is_held_and_named(intercept, caplog):
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        table = tools.with_budget(model_of(counts(intercept))).predcp_summary
    assert "with a held at the start" in caplog.text
    fixed = tools.with_budget(model_of(counts(lambda: 0))).predcp_summary
    np.testing.assert_allclose(table[list(LEVELS)], fixed[list(LEVELS)], rtol=1e-5)


def test_a_sample_of_rows_stands_for_many():
    def observe(eta, copies):
        alpha = pm.Gamma("alpha", 1e4, 1e4) * np.tile(EXPOSURE, copies)
        pm.NegativeBinomial("y", pm.math.exp(pt.tile(eta, copies)), alpha, observed=np.tile(G, copies))

    few, many = (tools.with_budget(model_of(partial(observe, copies=n))).predcp_summary for n in (1, 20))
    np.testing.assert_allclose(many[list(LEVELS)], few[list(LEVELS)], rtol=0.05)


def test_a_notebook_gets_html_in_which_names_stay_text(monkeypatch, caplog):
    shown = []
    monkeypatch.setattr(budget_table, "get_console", lambda: SimpleNamespace(is_jupyter=True))
    display = SimpleNamespace(display_html=lambda html, raw: shown.append(html))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    with caplog.at_level(logging.WARNING, "pymc.predcp"):
        predcp.auto_prior(model_of(normal))
    assert not shown
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        predcp.auto_prior(model_of(normal, name="<b>"))
    assert "<th>&lt;b&gt;</th>" in shown[0]
