"""Every family × divergence × prior on κ goes through the same checks. A new one joins by adding a row."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import predcp
from tests import oracle
from tests.helpers import mass, reference, value_and_gradient


class LogCauchy(stats.rv_continuous):
    def _pdf(self, k):
        return stats.cauchy.pdf(np.log(k), -1, 0.7) / k

    def _cdf(self, k):
        return stats.cauchy.cdf(np.log(k), -1, 0.7)


# What predcp is given, and the same distribution of κ from SciPy.
KAPPA_PRIORS = {
    "default": (None, stats.betaprime(0.5, 0.5, scale=0.5)),
    "r2": (predcp.R2(2, 5), stats.betaprime(2, 5, scale=0.5)),
    "tail": (predcp.Tail(0.4, 0.05), stats.weibull_min(0.5, scale=0.4 / np.log(0.05) ** 2)),
    "log_cauchy": (predcp.LogCauchy(-1, 0.7), LogCauchy(a=0)),
    "exponential": (pm.Exponential.dist(2), stats.expon(scale=0.5)),
    "half_cauchy": (pm.HalfCauchy.dist(1), stats.halfcauchy()),
    "gamma": (pm.Gamma.dist(0.3, 2), stats.gamma(0.3, scale=0.5)),
}


CASES = [(*covered, name) for covered in oracle.COVERED for name in KAPPA_PRIORS]
CASES.remove(("bernoulli", "evidence", "tail"))  # Refused, because its κ is above that curve's ceiling.
# Building a gradient takes seconds. A family enters the joint curve only as it enters the Fisher limit.
GRADIENT_CASES = [
    case
    for case in CASES
    if case[1] in ("kl", "fisher")
    or case[1:] == ("evidence", "default")
    or case in [("normal", "joint", "default"), ("negative_binomial", "joint", "half_cauchy")]
]


@pytest.fixture(params=CASES, ids="-".join, scope="module")
def case(request):
    return described(*request.param)


@pytest.fixture(params=GRADIENT_CASES, ids="-".join, scope="module")
def gradient_case(request):
    return described(*request.param)


def described(family, divergence, name):
    return family, {"divergence": divergence, "kappa_prior": KAPPA_PRIORS[name][0]}, name


@pytest.fixture(scope="module")
def prior(case):
    # The three scales take turns, so that each meets every family, divergence and prior on κ.
    turn = oracle.FAMILIES.index(case[0]) + list(KAPPA_PRIORS).index(case[2])
    return predcp.Prior(reference(case[0]), on=["sd", "variance", "precision"][turn % 3], **case[1])


def test_density_and_cdf_match_the_definition(case):
    family, arguments, name = case
    pi, divergence = KAPPA_PRIORS[name][1], arguments["divergence"]
    kept = pi.cdf(oracle.ceiling(family, divergence))
    for tau in (1e-4, 0.3, 2.0):
        kappa, slope = oracle.curve(family, tau, divergence)
        logpdf, cdf = pi.logpdf(kappa) + np.log(slope / kept), pi.cdf(kappa) / kept
        for on, x, jacobian, below in [
            ("variance", tau, 1, cdf),
            ("sd", tau**0.5, 2 * tau**0.5, cdf),
            ("precision", 1 / tau, tau**2, 1 - cdf),
        ]:
            prior = predcp.Prior(reference(family), on=on, **arguments)
            assert prior.logpdf(x) == pytest.approx(logpdf + np.log(jacobian), abs=1e-5)
            assert (prior.cdf(x), prior.sf(x)) == pytest.approx((below, 1 - below), abs=1e-6)


def test_integrates_to_one(case, prior):
    # A log-Cauchy has mass beyond any range of floats; for it, the CDF accounts for the rest.
    outside = prior.cdf(np.exp(-140)) + prior.sf(np.exp(140)) if case[2] == "log_cauchy" else 0
    assert mass(prior.logpdf) + outside == pytest.approx(1, abs=1e-6)


def test_draws_match_the_cdf(prior):
    draws = prior.rvs(3000, random_state=4)
    assert (np.isfinite(draws) & (draws > 0)).all()
    assert stats.kstest(draws, prior.cdf).pvalue > 0.01


def test_ppf_inverts_cdf(prior):
    tail = np.array([1e-9, 1e-6, 1e-3, 0.1, 0.5])
    for q, probability in [(tail, prior.cdf), (1 - tail, prior.sf)]:
        x = prior.ppf(q)
        held = (x > 0) & np.isfinite(x)
        assert (probability(np.clip(x[~held], 1e-308, 1e308)) > tail[~held]).all()
        np.testing.assert_allclose(probability(x[held]), tail[held], rtol=1e-8, atol=3e-15)


@pytest.fixture(scope="module")
def logp(gradient_case):
    """The PyMC log density and its gradient in log sd, the offset, the scales and the nuisance parameter."""
    family, arguments, _ = gradient_case
    inputs = log_sd, offset, scales, nuisance = pt.dscalar(), pt.dvector(), pt.dvector(), pt.dscalar()
    X = np.vstack([oracle.X, np.zeros(3)])
    random = {name: nuisance for name in oracle.NUISANCE[family] if name != "trials"}
    if (family, arguments["divergence"]) == ("bernoulli", "evidence"):  # It takes only fixed offsets.
        X, offset = np.vstack([X, X[:2]]), np.append(oracle.OFFSET, [0.3, -30, 1e-200])
    dist = predcp.PredCP.dist(
        reference(family, X=X, offset=offset, scales=scales, **random), on="sd", **arguments
    )
    return value_and_gradient(list(inputs), pm.logp(dist, pt.exp(log_sd)))


@pytest.mark.parametrize("log_sd", [-6.0, 0.0])
def test_gradients_match_finite_differences(logp, log_sd):
    def flat(x):
        value, *gradient = logp(x[0], x[1:6], x[6:9], x[9])
        return value, np.hstack(gradient)

    x, h = np.hstack([log_sd, oracle.OFFSET, 0.3, oracle.SCALES, 1.0]), 1e-4
    differences = [(flat(x + step)[0] - flat(x - step)[0]) / (2 * h) for step in h * np.eye(len(x))]
    np.testing.assert_allclose(flat(x)[1], differences, rtol=1e-5, atol=1e-6)


def test_extremes_are_never_nan(gradient_case, logp):
    offsets = [np.full(5, np.log(0.02 / 0.98)), np.array([-500.0, 300, 0, 40, -40])]
    scales = [[1e-8, 1e-8, 1e-8], [1e-8, 1, 1e8]]
    for tau, offset, scale in itertools.product([1e-30, 1e-8, 30, 1500, 1e9, 1e30], offsets, scales):
        values = np.hstack(logp(np.log(tau) / 2, offset, scale, 1.3))
        assert not np.isnan(values).any(), (tau, offset, scale)
        assert np.isfinite(values).all() or gradient_case[2] not in ("default", "r2", "log_cauchy"), (
            tau,
            offset,
            scale,
        )
