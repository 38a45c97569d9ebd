"""The network inside a PyMC model."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import sparse, stats

import predcp
from predcp._backend.row_mask import row_mask
from tests.helpers import value_and_gradient

X = np.random.default_rng(0).normal(size=(12, 2))
SIZE = {"width": 4, "depth": 2}

# The examples in the manual, which test_manual.py runs, are compiled and fitted.
pytestmark = pytest.mark.usefixtures("interpreted")


def forward(X, draw, residual):
    h = np.c_[X, np.ones(len(X))] @ draw["net_z_in"] / np.sqrt(X.shape[1] + 1)
    for sd, z in zip(draw["net_sd"], draw["net_z"], strict=True):
        h = residual * h + np.maximum(h @ (sd * z), 0)
    return h @ draw["net_z_out"] / np.sqrt(h.shape[1])


@pytest.mark.parametrize(("residual", "depth"), [(True, 2), (False, 2), (True, 50)])
def test_the_model_has_the_layerwise_prior_given_sigma_and_keeps_it_under_new_rows(residual, depth):
    size = {"residual": residual, "width": 4, "depth": depth}
    with pm.Model() as model:
        predcp.resnet("net", X, "normal", sigma=pm.HalfNormal("sigma"), **size)
    logp = value_and_gradient(model.value_vars[:2], model.logp(model["net_sd"], jacobian=False))

    def expected(sigma, x):
        return predcp.LayerwisePrior(X, "normal", sigma=sigma, on="sd", **size).logpdf(x)

    x = np.linspace(0.1, 2, depth)
    pm.set_data({"net_X": 9 * X[:3]}, model=model)
    value, _, slopes = logp(np.log(0.4), np.log(x))
    steps = np.exp(1e-5 * np.eye(depth))
    assert value == pytest.approx(expected(0.4, x))
    np.testing.assert_allclose(
        slopes, (expected(0.4, x * steps) - expected(0.4, x / steps)) / 2e-5, atol=1e-5
    )
    start = np.exp(model.initial_point()["net_sd_log__"])
    if residual:  # Each κ starts at its prior median.
        prior = predcp.LayerwisePrior(X, "normal", sigma=1, on="sd", **size)
        np.testing.assert_allclose(prior.kappa(start), 0.5)


@pytest.mark.parametrize(
    ("held", "family", "residual"),
    [
        (np.asarray, {"family": "categorical", "classes": 3}, True),
        (pd.DataFrame, {"family": "bernoulli", "depth": 5}, False),
        (sparse.csr_matrix, {"family": "poisson"}, True),
    ],
)
def test_new_rows_go_through_the_fitted_weights(held, family, residual):
    def build(X):
        with pm.Model() as model:
            eta = predcp.resnet("net", held(X), residual=residual, **SIZE | family)
            pm.Normal("y", eta, 1e-9, observed=np.zeros((len(X), *eta.type.shape[1:])), shape=eta.shape)
        return model

    fitted = pm.sample_prior_predictive(3, model=(model := build(X)), random_seed=0)
    fitted["posterior"] = fitted["prior"]
    if held is sparse.csr_matrix:
        model = build(2 * X[:5])
    else:
        pm.set_data({"net_X": held(2 * X[:5])}, model=model)
    new = pm.sample_posterior_predictive(fitted, model, predictions=True, progressbar=False, random_seed=0)
    draw = {name: values.to_numpy()[0, 1] for name, values in fitted.prior.data_vars.items()}
    np.testing.assert_allclose(fitted.prior_predictive["y"][0, 1], forward(X, draw, residual), atol=1e-6)
    np.testing.assert_allclose(new.predictions["y"][0, 1], forward(2 * X[:5], draw, residual), atol=1e-6)
    prior = predcp.LayerwisePrior(X, on="sd", residual=residual, **SIZE | family)
    np.testing.assert_allclose(draw["net_kappa"], prior.kappa(draw["net_sd"]))


def test_prior_draws_of_kappa_have_their_prior_whatever_sigma_is():
    with pm.Model() as model:
        predcp.resnet(
            "net", X[:, 0], "normal", sigma=pm.LogNormal("sigma"), kappa_prior=predcp.R2(2, 3), **SIZE
        )
    kappa = pm.draw(model["net_kappa"], 200, random_seed=0)
    assert stats.kstest(kappa, stats.betaprime(2, 3, scale=0.5).cdf).pvalue.min() > 0.001


def test_a_prediction_rule_can_mask_the_rows_that_the_prior_reads():
    with pm.Model() as model, row_mask(pt.constant(np.arange(12) < 5)):
        predcp.resnet("net", X, "bernoulli", **SIZE)
    expected = predcp.LayerwisePrior(X[:5], "bernoulli", on="sd", **SIZE).logpdf([0.3, 2])
    assert pm.logp(model["net_sd"], np.array([0.3, 2])).sum().eval() == pytest.approx(expected)


def test_a_minibatch_stands_for_all_its_rows():
    with pm.Model() as model:
        eta = predcp.resnet("net", pm.Minibatch(pm.Data("X", X), batch_size=5), "bernoulli", **SIZE)
    values, sds, kappa = pm.draw([eta, model["net_sd"], model["net_kappa"]], random_seed=0)
    assert values.shape == (5,)
    np.testing.assert_allclose(kappa, predcp.LayerwisePrior(X, "bernoulli", on="sd", **SIZE).kappa(sds))


def test_a_refused_call_leaves_the_model_as_it_was():
    with pm.Model() as model:
        pm.Normal("net_z_out")
        for name, family, message in [
            ("net", "bernoulli", "already has"),
            ("other", "normal", "needs sigma"),
        ]:
            with pytest.raises(ValueError, match=message):
                predcp.resnet(name, X, family, **SIZE)
    assert list(model.named_vars) == ["net_z_out"]


def test_the_depth_report_follows_a_random_parameter_of_the_prior():
    with pm.Model() as model:
        priors = [predcp.R2(), pm.Exponential.dist(pm.HalfNormal("rate"))]
        predcp.resnet("net", X, "bernoulli", kappa_prior=priors, **SIZE)
    fitted = pm.sample_prior_predictive(30, model=model, random_seed=0)
    fitted["posterior"] = draws = fitted["prior"]
    cdf = -np.expm1(-draws["rate"] * draws["net_kappa"].sel(net_layer=2))
    assert predcp.report(fitted, model, seed=0).summary.prior_below["net_sd[1]"] == pytest.approx(cdf.mean())


@pytest.mark.parametrize("residual", [True, False])
def test_the_depth_report(residual, tmp_path):
    """The posterior is made by hand: each layer's κ is at a chosen quantile of its conditional prior."""
    rng, pi, name = np.random.default_rng(0), stats.betaprime(0.5, 0.5, scale=0.5), "<b>net"
    with pm.Model() as model:
        predcp.resnet(name, X, "normal", sigma=pm.HalfNormal("sigma"), width=4, depth=3, residual=residual)
    sigma, quantiles = rng.uniform(0.5, 1, 60), rng.uniform([0.6, 0, 0], [0.9, 0.1, 1], (60, 3))
    sds, kappas = np.zeros((60, 3)), np.zeros((60, 3))
    for i in range(60):
        prior = predcp.LayerwisePrior(
            X, "normal", sigma=sigma[i], on="sd", width=4, depth=3, residual=residual
        )
        for layer, quantile in enumerate(quantiles[i]):
            floor, at_one = (prior.kappa(sds[i] + x * (np.arange(3) == layer))[layer] for x in (0, 1))
            kappas[i, layer] = pi.isf(pi.sf(floor) * (1 - quantile))
            sds[i, layer] = np.sqrt((kappas[i, layer] - floor) / (at_one - floor))
    posterior = {x.name: np.zeros((1, 60, *x.type.shape)) for x in model.free_RVs} | {"sigma": sigma[None]}
    posterior[f"{name}_sd"] = sds[None]

    report = predcp.report(az.from_dict({"posterior": posterior}), model, seed=0)
    table = report.layers.loc[name]
    assert list(table.verdict) == (["used", "off", "undecided"] if residual else ["used"] * 3)
    np.testing.assert_allclose(table.above_prior_median, (quantiles > 0.5).mean(axis=0))
    np.testing.assert_allclose(report.kappa[f"{name}_sd[2]"][0], kappas[:, 2], rtol=1e-6)
    assert not [text for text in report.warnings if "simulated" in text or "assumes" in text]
    report.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<h2>Layers</h2>" in page
    assert name not in page


@pytest.mark.parametrize(
    ("held", "named"),
    [
        (lambda X: pd.DataFrame(X + np.array([0, 2010]), columns=["dose", "year"]), "'year'"),
        (lambda X: X * [1e-4, 1], "'0'"),
        (lambda X: sparse.csr_matrix(1000 * X), "'0', '1'"),
        (lambda X: pm.Data("x", 1000 * X[:, 0]), "'0'"),
    ],
)
def test_columns_far_from_standard_are_named(held, named):
    with pm.Model(), pytest.warns(UserWarning, match=f"such as {named}, and"):
        predcp.resnet("net", held(X), "bernoulli", **SIZE)


@pytest.mark.filterwarnings("error")
def test_standard_columns_rare_dummies_and_empty_ones_are_not_named():
    with pm.Model() as model:
        predcp.resnet("net", np.c_[stats.zscore(X), np.eye(12)[0], np.zeros(12)], "bernoulli", **SIZE)
    assert model["net_z_in"].type.shape == (5, 4)
