"""Carrying κ over to new data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import predcp
from tests import oracle
from tests.helpers import mass, reference, value_and_gradient

X1, X2 = oracle.X, np.random.default_rng(0).normal(size=(9, 7))


def prior(X, family, on="variance", **changes):
    return predcp.Prior(predcp.GLM(X, family, **oracle.NUISANCE[family] | changes), on=on)


@given(st.floats(-300, 300))
def test_in_a_linear_model_the_variance_scales_by_the_ratio_of_the_mean_squares(log_tau):
    ratio = (X1**2).sum(axis=1).mean() / (X2**2).sum(axis=1).mean()
    moved = predcp.transfer(np.exp(log_tau), prior(X1, "normal"), prior(X2, "normal", on="precision"))
    assert moved == pytest.approx(1 / (np.exp(log_tau) * ratio), rel=1e-10, abs=0)


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_the_new_scale_has_the_old_kappa_by_quadrature(family):
    tau = predcp.transfer(
        0.3, prior(1.0 * np.ones(1), family), predcp.Prior(reference(family), on="variance")
    )
    assert oracle.curve(family, float(tau))[0] == pytest.approx(oracle.row(family, 0.0, 0.3)[0], rel=1e-6)


def test_a_kappa_too_large_for_a_float_still_transfers():
    assert predcp.transfer(4e4, prior([1], "poisson"), prior([2], "poisson")) == pytest.approx(1e4)


@pytest.mark.parametrize("residual", [True, False])
def test_layers_transfer_one_given_another(residual):
    size = {"on": "sd", "depth": 3, "residual": residual}
    first = predcp.LayerwisePrior(X1, "bernoulli", width=50, **size)
    second = predcp.LayerwisePrior(X1 * (1 if not residual else 3), "bernoulli", width=10, **size)
    x1 = first.rvs((2, 5), random_state=0)
    x2 = predcp.transfer(x1, first, second)
    np.testing.assert_allclose(second.kappa(x2), first.kappa(x1))
    # The first κ is proportional to the width and to the mean square of [x, 1].
    squares = 1 if not residual else ((X1**2).sum(axis=1).mean() + 1) / (9 * (X1**2).sum(axis=1).mean() + 1)
    np.testing.assert_allclose(x2[..., 0] ** 2, x1[..., 0] ** 2 * 5 * squares)


def test_labels_are_kept():
    priors = prior([1], "normal", on="sd"), prior([2], "normal", on="sd")
    draws = xr.DataArray([[2, 4]], coords={"chain": [0], "draw": [5, 6]})
    xr.testing.assert_allclose(predcp.transfer(draws, *priors), draws / 2)
    series = pd.Series([2, 4], index=["b", "a"], dtype="Int64", name="sd")
    pd.testing.assert_series_equal(predcp.transfer(series, *priors), series.astype(float) / 2)


def test_what_cannot_be_transferred():
    layers = [predcp.LayerwisePrior(X1, "bernoulli", on="sd", width=3, depth=depth) for depth in (1, 2)]
    for arguments, message in [
        (([0.1, 50], prior(X1, "normal"), prior(X1, "bernoulli")), "1 of the 2 values.*ceiling is 0.693"),
        (([-1], prior(X1, "normal"), prior(X1, "normal")), "x1 must hold positive"),
        (([np.nan], prior(X1, "normal"), prior(X1, "normal")), "x1 has missing"),
        (([1], prior(X1, "normal"), layers[0]), "two predcp.Prior or two"),
        (([1], *layers), "same depth"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            predcp.transfer(*arguments)


@pytest.mark.parametrize("family", ["normal", "bernoulli"])
def test_two_updates_in_turn_agree_with_one_fit_to_all_the_data(family):
    """Each row has its own effect, so the sd is all that the batches share. Posteriors are on a grid."""
    rng, x, t = np.random.default_rng(0), np.linspace(0.5, 2, 15), np.linspace(-8, 3, 2000)
    sd = np.exp(t)
    if family == "normal":
        ref = predcp.GLM(x, family, sigma=1.0)
        y = rng.normal(0, np.hypot(1, 0.8 * x), (2, 15))
        likelihoods = stats.norm.logpdf(y[:, None], 0, np.hypot(1, sd[:, None] * x)).sum(axis=-1)
    else:
        ref, z = predcp.GLM(x, "binomial", trials=8), stats.norm.ppf((np.arange(60) + 0.5) / 60)
        y = rng.binomial(8, 1 / (1 + np.exp(-0.8 * x * rng.normal(size=(2, 15)))))
        p = 1 / (1 + np.exp(-np.clip(sd[:, None, None] * x[:, None] * z, -30, 30)))[None]
        k = y[:, None, :, None]
        likelihoods = np.log((p**k * (1 - p) ** (8 - k)).mean(axis=-1)).sum(axis=-1)

    def posterior_cdf(prior, log_likelihood):
        cdf = integrate.cumulative_trapezoid(np.exp(prior.logpdf(sd) + t + log_likelihood), t, initial=0)
        return cdf / cdf[-1]

    first = predcp.Prior(ref, on="sd")
    draws = np.interp(rng.random((4, 2000)), posterior_cdf(first, likelihoods[0]), sd)
    second = predcp.Prior(ref, on="sd", kappa_prior=predcp.FromDraws(first.kappa(draws)))
    together = posterior_cdf(first, likelihoods.sum(axis=0))
    assert abs(posterior_cdf(second, likelihoods[1]) - together).max() < 0.02
    assert abs(posterior_cdf(first, likelihoods[1]) - together).max() > 0.06  # The first batch matters.


@pytest.mark.parametrize(
    "truth", [stats.gamma(0.5), stats.lognorm(1e-3, scale=0.2), stats.beta(3, 1, scale=0.6)]
)
def test_a_prior_from_draws_is_proper_and_follows_them(truth):
    fitted = predcp.FromDraws(truth.rvs(4000, random_state=0))
    prior = predcp.Prior(
        predcp.GLM([1], "normal", sigma=0.5**0.5), on="variance", kappa_prior=fitted
    )  # κ = τ
    q = np.array([1e-12, 0.01, 0.3, 0.5, 0.9, 1 - 1e-12])
    np.testing.assert_allclose(prior.cdf(truth.ppf(q)), q, atol=0.025)
    np.testing.assert_allclose(prior.sf(prior.ppf(q)), 1 - q, rtol=1e-6)
    assert mass(prior.logpdf, *np.log(prior.ppf([1e-12, 1 - 1e-12]))) == pytest.approx(1, abs=1e-6)


def test_a_prior_from_draws_in_pymc_under_a_random_ceiling():
    fitted = predcp.FromDraws(stats.gamma(2, scale=0.5).rvs(500, random_state=0))
    with pm.Model() as model:
        ref = predcp.GLM(X1, "bernoulli", offset=pm.Normal("a"))
        sd = predcp.PredCP("sd", ref, on="sd", kappa_prior=fitted)
    value, slope, _ = value_and_gradient(model.value_vars, model.logp(sd))(0.5, 0.0)
    below, at, above = (
        predcp.Prior(predcp.GLM(X1, "bernoulli", offset=0.5 + step), on="sd", kappa_prior=fitted).logpdf(1)
        for step in (-1e-5, 0, 1e-5)
    )
    np.testing.assert_allclose([value, slope], [at, (above - below) / 2e-5], atol=1e-6)


def test_draws_that_make_no_prior():
    draws = np.random.default_rng(0).lognormal(size=(2, 200, 3))
    for bad, message in [
        (draws, "one κ"),
        (draws[0], "one κ"),
        (xr.DataArray(draws[0].T, dims=["layer", "draw"]), "one κ"),
        (draws[0, :20, 0], "at least 100"),
        (np.log(draws[..., 0]), "must be positive"),
        (np.ones(200), "vary"),
    ]:
        with pytest.raises(ValueError, match=message):
            predcp.FromDraws(bad)
    with pytest.warns(UserWarning, match="chains moved"):
        predcp.FromDraws(np.append(draws, np.ones(1000)))
