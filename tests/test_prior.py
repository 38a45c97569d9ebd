"""`Prior` as a SciPy-like distribution, and the priors on κ that need care."""

import pickle
import re
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import predcp
from tests import oracle
from tests.helpers import ROOT, mass, reference

UNIT = predcp.GLM.from_variance(2.0, "normal", sigma=1.0)  # κ = τ


def test_the_default_is_a_half_cauchy_on_the_signal_to_noise_ratio():
    prior = predcp.Prior(predcp.GLM.from_variance(4.0, "normal", sigma=3.0), on="sd")
    x, expected = np.logspace(-100, 100, 41), stats.halfcauchy(scale=1.5)
    np.testing.assert_allclose(prior.logpdf(x), expected.logpdf(x), rtol=1e-12)
    np.testing.assert_allclose(prior.sf(x), expected.sf(x), rtol=1e-12)
    np.testing.assert_allclose(prior.interval(0.9), expected.interval(0.9), rtol=1e-12)


def test_tail_is_the_penalised_complexity_prior():
    ref = predcp.GLM.from_variance(1.0, "normal", sigma=1.0)
    prior = predcp.Prior(ref, on="precision", kappa_prior=predcp.Tail(0.5, 0.01))
    x, rate = np.array([0.1, 1.0, 300.0]), -np.log(0.01)  # Simpson et al. (2017): P(sd > 1) = 0.01
    np.testing.assert_allclose(prior.pdf(x), rate / 2 * x**-1.5 * np.exp(-rate / np.sqrt(x)), rtol=1e-12)


def test_a_ceiling_lowers_the_tail_probability():
    prior = predcp.Prior(predcp.GLM([1], "bernoulli"), on="sd", kappa_prior=predcp.Tail(0.3, 0.1))
    removed = 0.1 ** np.sqrt(np.log(2) / 0.3)
    assert prior.sf(prior.from_kappa(0.3)) == pytest.approx((0.1 - removed) / (1 - removed))


@pytest.mark.parametrize("on", ["sd", "precision"])
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_edges_and_shapes(family, on):
    prior = predcp.Prior(reference(family), on=on)
    edges = [-1, 0, np.inf, np.nan]
    np.testing.assert_array_equal(prior.pdf(edges), [0, 0, 0, np.nan])
    np.testing.assert_array_equal(prior.cdf(edges), [0, 0, 1, np.nan])
    np.testing.assert_array_equal(prior.sf(edges), [1, 1, 0, np.nan])
    np.testing.assert_array_equal(prior.ppf([0, 1, 2]), [0, np.inf, np.nan])
    ends = [0, np.inf] if on == "sd" else [np.inf, 0]
    np.testing.assert_array_equal(prior.kappa(ends), [0, prior.kappa_max])
    np.testing.assert_array_equal(prior.from_kappa([0, prior.kappa_max]), ends)
    assert prior.logpdf(np.ones((2, 3))).shape == prior.rvs((2, 3)).shape == (2, 3)
    assert prior.rvs(0).shape == prior.cdf([]).shape == (0,)
    assert all(isinstance(x, float) for x in (prior.rvs(), prior.pdf(1), prior.median(), prior.kappa(1)))


def test_seeds_and_pickling():
    prior = predcp.Prior(reference("bernoulli"), on="sd", kappa_prior=pm.Exponential.dist(2))
    draws = prior.rvs(5, random_state=1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(prior)).rvs(5, np.random.default_rng(1)), draws)
    assert (prior.rvs(5, random_state=2) != draws).all()
    assert prior.rvs(5, random_state=np.random.RandomState(0)).shape == (5,)


def test_a_gamma_of_small_shape_is_right_where_kappa_underflows():
    prior = predcp.Prior(UNIT, on="sd", kappa_prior=pm.Gamma.dist(0.005, 1))
    log_kappa = 2 * np.log(1e-200)
    assert prior.cdf(1e-200) == pytest.approx(np.exp(0.005 * log_kappa) / special.gamma(1.005))
    assert prior.ppf(prior.cdf(1e-200)) == pytest.approx(1e-200, rel=1e-6, abs=0)
    assert prior.pdf(1e-200) * 1e-200 == pytest.approx(0.01 * prior.cdf(1e-200))
    assert (prior.rvs(5000, random_state=0) > 0).all()


@pytest.mark.parametrize(
    ("dist", "expected"),
    [
        (pm.HalfNormal.dist(0.4), stats.halfnorm(scale=0.4)),
        (pm.LogNormal.dist(-1, 2), stats.lognorm(2, scale=np.exp(-1))),
        (pm.InverseGamma.dist(2, 1), stats.invgamma(2)),
        (pm.Wald.dist(mu=0.5, lam=1), stats.invgauss(0.5)),  # PyMC has no quantile function for it
        (pm.Uniform.dist(0.1, 0.3), stats.uniform(0.1, 0.2)),
        (pm.Beta.dist(2, 3), stats.beta(2, 3)),
        (pm.Truncated.dist(pm.Cauchy.dist(0, 1), lower=0), stats.halfcauchy()),
    ],
    ids=lambda x: getattr(getattr(x, "dist", None), "name", ""),
)
def test_other_pymc_priors_are_truncated(dist, expected):
    prior = predcp.Prior(predcp.GLM([1], "bernoulli"), on="sd", kappa_prior=dist)
    q = np.array([1e-7, 0.2, 0.9])
    np.testing.assert_allclose(
        prior.kappa(prior.ppf(q)), expected.ppf(q * expected.cdf(np.log(2))), rtol=1e-6
    )
    assert mass(prior.logpdf, *np.log(prior.ppf(q[1:]))) == pytest.approx(0.7)


def test_a_prior_without_a_cdf_works_until_one_is_needed():
    prior = predcp.Prior(UNIT, on="variance", kappa_prior=pm.Rice.dist(nu=1, sigma=1))
    assert prior.pdf(0.7) == pytest.approx(stats.rice(1).pdf(0.7))
    assert stats.kstest(prior.rvs(2000, random_state=0), stats.rice(1).cdf).pvalue > 0.01
    np.testing.assert_array_equal(prior.rvs(3, random_state=0), prior.rvs(3, random_state=0))
    with pytest.raises(ValueError, match="no logcdf"):
        prior.cdf(0.7)


@pytest.mark.parametrize("on", ["sd", "precision"])
def test_the_plot_shows_two_densities_and_the_curve(on):
    prior = predcp.Prior(reference("bernoulli"), on=on)
    left, centre, right = prior.plot().axes
    x, kappa = centre.lines[0].get_data()
    np.testing.assert_allclose(kappa, prior.kappa(x))
    for axes in (left, right):
        x, height = axes.collections[0].get_paths()[0].vertices.T
        assert abs(integrate.trapezoid(height, np.log10(x))) == pytest.approx(1, abs=0.01)
    plt.close()


def test_the_sds_in_the_manual_and_in_the_repr_are_those_of_the_definition():
    """Quadrature gives κ at each printed sd, and SciPy the share of the prior below that κ."""
    page = (ROOT / "docs/choosing-a-prior.md").read_text(encoding="utf-8")
    table = re.findall(r"^\| (?:one trial|15 trials|a count).*?\|(.*)\|$", page, re.M)
    rows = [
        ("bernoulli", 1, 0),
        ("bernoulli", 15, 0),
        ("bernoulli", 15, -2),
        ("poisson", 1, 0),
        ("poisson", 100, 0),
    ]
    priors = [stats.weibull_min(0.5, scale=0.25 / np.log(0.05) ** 2), stats.betaprime(0.5, 0.5, scale=0.5)]
    for (family, size, offset), cells in zip(rows, table, strict=True):
        ceiling = size * np.log(2 * np.cosh(offset / 2)) if family == "bernoulli" else np.inf
        for sd, (pi, share) in zip(map(float, cells.split("|")), product(priors, [0.5, 0.95]), strict=True):
            low, high = (size * oracle.row(family, offset, (sd * k) ** 2)[0] for k in (0.96, 1.04))
            assert pi.cdf(low) < share * pi.cdf(ceiling) < pi.cdf(high)
    prior = predcp.Prior(predcp.GLM([2], "normal", sigma=1), on="precision")
    low, high = stats.halfcauchy(scale=0.5).interval(0.9)
    assert f"the sd has median 0.5, 90% from {low:.3g} to {high:.3g}>" in repr(prior)
