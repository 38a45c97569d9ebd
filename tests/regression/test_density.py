"""The prior of a whole regression has the density that the manual gives, and its draws follow that."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import predcp
from predcp._backend.graphs import interpreted
from tests.budget.tools import USUAL_SHARE
from tests.regression.tools import COUNTS, DOSE, DUMMIES, LEVEL, YEAR, G, N, Y, log_prior, normal, with_all
from tests.reparameterize.test_map import assert_same_posterior, moved


def t(x, sd, mean=0.0):
    """This is a Student-t with 3 degrees of freedom, by its sd."""
    return stats.t.logpdf(x, 3, mean, sd / 3**0.5).sum()


def half_t(x, scale):
    return np.log(2) + stats.t.logpdf(x, 4, scale=scale)


def of_total(total, unit):
    """S/(S + u²) is Beta(1, 2), and this is the density of √S."""
    return stats.betaprime.logpdf(total**2, 1, 2, scale=unit**2) + np.log(2 * total)


def multilevel():
    effects = pm.Normal("u", 0, pm.HalfNormal("sd"), shape=9)
    normal(pm.Flat("a") + pm.Normal("b") * YEAR + pm.Laplace("c", 0, 1) * DOSE + effects[G])


def test_a_multilevel_regression():
    a, b, c, sd, scale, sigma = -3000.0, 1.5, 2.0, 3.0, 11.0, 5.0
    total = np.hypot(sd, scale)
    shares = stats.beta.logpdf((sd / total) ** 2, USUAL_SHARE, USUAL_SHARE) + np.log(
        2 * sd * scale / total**3
    )
    expected = half_t(sigma, Y.std()) + of_total(total, Y.std()) + shares
    expected += t(b, scale / 2**0.5 / YEAR.std()) + t(c, scale / 2**0.5 / DOSE.std())
    expected += t(a + b * YEAR.mean() + c * DOSE.mean(), 1.5 * Y.std(), Y.mean())
    new = pickle.loads(cloudpickle.dumps(with_all(multilevel)))
    point = {"a": a, "b": b, "c": c, "sd": sd, "coefficients_sd": scale, "sigma": sigma}
    assert log_prior(new, list(point), **point) == pytest.approx(expected)


def in_one_vector():
    X = np.column_stack([DOSE, DUMMIES[:, 1:], 2 * np.ones(N)])
    pm.Bernoulli("y", logit_p=X @ pm.Normal("beta", shape=5), observed=Y > 70)


def test_a_factor_and_a_constant_column_in_one_vector():
    """Four independent levels of variance τ² have a variance of 3τ²/4 about their own mean."""
    beta, scale = np.array([0.3, -1.0, 0.5, 2.0, -0.7]), 1.7
    contrasts = 4 / 3 * scale**2 / 2 * (np.eye(3) + 1)
    at_means = beta @ [DOSE.mean(), *DUMMIES.mean(axis=0)[1:], 2]
    expected = of_total(scale, 2) + t(beta[0], scale / 2**0.5 / DOSE.std())
    expected += stats.multivariate_t.logpdf(beta[1:4], shape=contrasts / 3, df=3)
    expected += t(at_means, 1.5, special.logit(np.mean(Y > 70))) + np.log(2)
    assert log_prior(with_all(in_one_vector), beta=beta, coefficients_sd=scale) == pytest.approx(expected)


def test_signs_stay_and_a_dispersion_is_an_sd_on_the_link():
    def build():
        down = pm.TruncatedNormal("down", 0, 1, upper=0)
        eta = pm.Normal("a") + pm.Exponential("up", 1) * DOSE + down * YEAR + np.log(G + 1)
        pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=pm.Exponential("alpha", 1), observed=COUNTS * (G + 1))

    point = {"a": 20.0, "up": 0.2, "down": -0.01, "coefficients_sd": 0.8, "alpha": 4.0}
    level = np.log(np.average(COUNTS, weights=G + 1))
    expected = of_total(0.8, 1) + half_t(0.5, 1) + np.log(0.5 * 4**-1.5)
    expected += stats.halfnorm.logpdf(
        [0.2, 0.01], scale=0.8 / 2**0.5 / np.array([DOSE.std(), YEAR.std()])
    ).sum()
    expected += t(20 + 0.2 * DOSE.mean() - 0.01 * YEAR.mean(), 1.5, level)
    assert COUNTS.std() > COUNTS.mean()  # So the spread is at its limit.
    assert log_prior(with_all(build), **point) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sigma", "value", "log_slope"),
    [
        (lambda: pm.Uniform("x", 0, 1), 4.0, 0.0),
        (lambda: pm.InverseGamma("x", 1, 1) ** 0.5, 16.0, -np.log(8)),
        (lambda: pm.Gamma("x", 1, 1) ** -0.5, 1 / 16, np.log(32)),
        (lambda: pt.exp(pm.Normal("x")), np.log(4), np.log(4)),
        (lambda: pm.HalfNormal("x") / np.where(np.arange(N) < 9, 1e6, 2), 8.0, -np.log(2)),
    ],
)
def test_the_noise_has_one_prior_however_it_is_written(sigma, value, log_slope):
    new = with_all(lambda: pm.Normal("y", pm.Normal("a"), sigma(), observed=Y))
    assert log_prior(new, ["x"], x=value) == pytest.approx(half_t(4, Y.std()) + log_slope)


def ordinal():
    cutpoints = pm.Normal("c", np.arange(3), transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", pm.Normal("b") * DOSE, cutpoints, observed=LEVEL, compute_p=False)


def test_the_classes_of_a_typical_row_are_a_uniform_dirichlet():
    new, cutpoints = with_all(ordinal), np.array([1.0, 2.5, 3.0])
    below = special.expit(cutpoints - 0.3 * DOSE.mean())
    expected = stats.dirichlet.logpdf(np.diff([0, *below, 1]), np.ones(4)) + np.log(below * (1 - below)).sum()
    assert log_prior(new, ["c"], c=cutpoints, b=0.3) == pytest.approx(expected)
    draw = interpreted([new["b"]], [new["c"]])
    first = [special.expit(draw(0.3)[0][0] - 0.3 * DOSE.mean()) for _ in range(300)]
    assert stats.kstest(first, stats.beta(1, 3).cdf).pvalue > 0.01


def test_draws_and_the_table_follow_the_density():
    new = with_all(in_one_vector)
    draw = interpreted([], [new["beta"], new["coefficients_sd"]])
    beta, scale = map(np.array, zip(*(draw() for _ in range(1000)), strict=True))
    contrasts = beta[:, 1:4] / scale[:, None] @ np.linalg.inv(np.linalg.cholesky(2 / 9 * (np.eye(3) + 1))).T
    at_means = beta @ [DOSE.mean(), *DUMMIES.mean(axis=0)[1:], 2] - special.logit(np.mean(Y > 70))
    for values, distribution in [
        (scale**2 / 4, stats.betaprime(1, 2)),
        (beta[:, 0] * DOSE.std() / scale * 6**0.5, stats.t(3)),
        (np.mean(contrasts**2, axis=1), stats.f(3, 3)),
        (at_means / 1.5 * 3**0.5, stats.t(3)),
    ]:
        assert stats.kstest(values, distribution.cdf).pvalue > 0.01
    table = new.predcp_summary.iloc[:5]
    assert list(table["on"]) == ["coefficient"] * 4 + ["intercept"]
    assert np.mean(beta < table["95%"].to_numpy(float), axis=0) == pytest.approx(0.95, abs=0.025)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("build", "names"), [(multilevel, {"a", "b", "c", "u"}), (in_one_vector, {"beta"}), (ordinal, {"b"})]
)
def test_new_coordinates_keep_the_posterior(build, names):
    plain, new = with_all(build), with_all(build, reparameterize=True)
    assert moved(new) == names
    assert_same_posterior(plain, new)


def test_a_prior_on_kappa_takes_the_place_of_the_default():
    new = with_all(lambda: normal(pm.Normal("a") + pm.Normal("b") * DOSE), kappa_prior=predcp.R2(3, 5))
    expected = stats.betaprime.logpdf(4, 3, 5, scale=25) + np.log(4)
    assert log_prior(new, ["coefficients_sd"], coefficients_sd=2.0, sigma=5.0) == pytest.approx(expected)


def test_an_ordinal_kappa_does_not_follow_the_origin_of_a_column():
    def build():
        cutpoints = pm.Normal("c", np.arange(3), transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic("y", pm.Normal("b") * YEAR, cutpoints, observed=LEVEL, compute_p=False)

    new = with_all(build)
    kappa = interpreted([new["c"], new["coefficients_sd"]], [new["budget_kappa"]])
    information = (1 - np.sum((np.bincount(LEVEL) / N) ** 3)) / 3
    found = kappa(0.1 * YEAR.mean() + np.arange(3.0), np.float64(0.5))[0]
    assert found == pytest.approx(information * 0.5**2 / 2, rel=0.02)  # Each class gains half a count.


@pytest.mark.parametrize("old_shape", [0.1, 5])
def test_a_weibulls_intercept_does_not_depend_on_the_old_prior_of_its_shape(old_shape):
    y = np.random.default_rng(0).uniform(1, 9, N)
    new = with_all(
        lambda: pm.Weibull("y", pm.Exponential("k", 1 / old_shape), pt.exp(pm.Normal("a")), observed=y)
    )
    spread = y.std() / y.mean()
    centre = np.log(y.mean()) - special.gammaln(1 + spread * 6**0.5 / np.pi)
    assert log_prior(new, ["a"], a=1.0) == pytest.approx(t(1.0, 1.5 * spread, centre))
