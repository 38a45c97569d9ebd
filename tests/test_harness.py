"""Every family × divergence × prior on κ goes through the same checks. A new one joins by adding a row."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import predcp
from tests import oracle
from tests.helpers import AS_BUILT, EXTREME_REFERENCES, REWRITTEN, mass, reference, value_and_gradient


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
SCALES = ["sd", "variance", "precision"]

CASES = [(*covered, name) for covered in oracle.COVERED for name in KAPPA_PRIORS]
CASES.remove(("bernoulli", "evidence", "tail"))  # Refused, because its κ is above that curve's ceiling.
# A family enters the joint curve only as it enters the Fisher limit.
GRADIENT_CASES = [
    case
    for case in CASES
    if case[1] in ("kl", "fisher")
    or case[1:] == ("evidence", "default")
    or case in [("normal", "joint", "default"), ("negative_binomial", "joint", "half_cauchy")]
]


def covering(cases, taken):
    """A few more cases, so that with those taken they hold every family, divergence and prior on κ."""

    def new_parts(case):
        return sum(all(other[i] != part for other in taken) for i, part in enumerate(case))

    best = max(cases, key=new_parts)
    return [best, *covering(cases, [*taken, best])] if new_parts(best) else []


# Rewriting a gradient takes seconds, and compiling it several more. CI takes a sample of each.
COMPILED = [(family, "kl", "log_cauchy") for family in ("poisson", "bernoulli")]
NEGATIVE_BINOMIAL = ("negative_binomial", "kl", "log_cauchy")  # The largest graph.
COVERING = [NEGATIVE_BINOMIAL, *covering(GRADIENT_CASES, [NEGATIVE_BINOMIAL, *COMPILED])]


@pytest.fixture(params=CASES, ids="-".join, scope="module")
def case(request):
    return described(*request.param)


def described(family, divergence, name):
    return family, {"divergence": divergence, "kappa_prior": KAPPA_PRIORS[name][0]}, name


@pytest.fixture(scope="module")
def prior(case):
    # The three scales take turns, so that each meets every family, divergence and prior on κ.
    turn = oracle.FAMILIES.index(case[0]) + list(KAPPA_PRIORS).index(case[2])
    return predcp.Prior(reference(case[0]), on=SCALES[turn % 3], **case[1])


def test_density_and_cdf_match_the_definition(case):
    family, arguments, name = case
    pi, divergence = KAPPA_PRIORS[name][1], arguments["divergence"]
    kept = pi.cdf(oracle.ceiling(family, divergence))
    priors = {on: predcp.Prior(reference(family), on=on, **arguments) for on in SCALES}
    for tau in (1e-4, 0.3, 2.0):
        kappa, slope = oracle.curve(family, tau, divergence)
        logpdf, cdf = pi.logpdf(kappa) + np.log(slope / kept), pi.cdf(kappa) / kept
        for on, x, jacobian, below in [
            ("variance", tau, 1, cdf),
            ("sd", tau**0.5, 2 * tau**0.5, cdf),
            ("precision", 1 / tau, tau**2, 1 - cdf),
        ]:
            prior = priors[on]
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


def log_density(row, mode):
    """The PyMC log density and its gradient, at [log sd, offsets, scales, nuisance parameter]."""
    family, arguments, _ = described(*row)
    inputs = log_sd, offset, scales, nuisance = pt.dscalar(), pt.dvector(), pt.dvector(), pt.dscalar()
    X = np.vstack([oracle.X, np.zeros(3)])
    random = {name: nuisance for name in oracle.NUISANCE[family] if name != "trials"}
    if (family, arguments["divergence"]) == ("bernoulli", "evidence"):  # It takes only fixed offsets.
        X, offset = np.vstack([X, X[:2]]), np.append(oracle.OFFSET, [0.3, -30, 1e-200])
    dist = predcp.PredCP.dist(
        reference(family, X=X, offset=offset, scales=scales, **random), on="sd", **arguments
    )
    compiled = value_and_gradient(list(inputs), pm.logp(dist, pt.exp(log_sd)), mode)
    return lambda x: np.hstack(compiled(x[0], x[1:6], x[6:9], x[9]))


ORDINARY = [np.hstack([log_sd, oracle.OFFSET, 0.3, oracle.SCALES, 1.0]) for log_sd in (-6.0, 0.0)]
EXTREME = [
    np.hstack([np.log(tau) / 2, offset, scales, 1.3])
    for tau in [1e-30, 1e-8, 30, 1500, 1e9, 1e30]
    for offset in [np.full(5, np.log(0.02 / 0.98)), [-500, 300, 0, 40, -40]]
    for scales in [[1e-8, 1e-8, 1e-8], [1e-8, 1, 1e8]]
]


def check_gradients(logp, row):
    """They match finite differences, and at the extremes nothing is NaN."""
    for x in ORDINARY:
        differences = [(logp(x + step)[0] - logp(x - step)[0]) / 2e-4 for step in 1e-4 * np.eye(len(x))]
        np.testing.assert_allclose(logp(x)[1:], differences, rtol=1e-5, atol=1e-6)
    for x in EXTREME:
        values = logp(x)
        assert not np.isnan(values).any(), x
        assert np.isfinite(values).all() or row[2] not in ("default", "r2", "log_cauchy"), x


@pytest.mark.parametrize("row", GRADIENT_CASES, ids="-".join)
def test_gradients_as_built(row):
    check_gradients(log_density(row, AS_BUILT), row)


@pytest.mark.parametrize(
    "row",
    [pytest.param(row, marks=() if row in COVERING else pytest.mark.slow) for row in GRADIENT_CASES],
    ids="-".join,
)
def test_gradients_after_the_default_rewrites(row):
    logp, built = log_density(row, REWRITTEN), log_density(row, AS_BUILT)
    check_gradients(logp, row)
    np.testing.assert_allclose([logp(x) for x in ORDINARY], [built(x) for x in ORDINARY], 1e-7, 1e-9)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    "row", [*COMPILED, pytest.param(NEGATIVE_BINOMIAL, marks=pytest.mark.slow)], ids="-".join
)
@pytest.mark.slow
def test_gradients_in_the_default_mode(row):
    logp, built = log_density(row, None), log_density(row, AS_BUILT)
    check_gradients(logp, row)
    for tau, (offset, scales) in itertools.product(np.logspace(-30, 30, 13), EXTREME_REFERENCES):
        x = np.hstack([np.log(tau) / 2, np.full(5, offset), scales, 2.5])
        assert np.isfinite(logp(x)).all()
        np.testing.assert_allclose(logp(x)[:2], built(x)[:2], rtol=1e-7, atol=1e-7)
