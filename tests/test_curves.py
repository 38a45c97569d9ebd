"""κ(τ) against its definition."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph.traversal import ancestors
from scipy import sparse, stats

import predcp
from tests import oracle
from tests.helpers import function, reference


def kappa_and_slope(ref, tau, divergence="kl"):
    """The slope is read off the density, under a prior on κ whose density SciPy gives."""
    prior = predcp.Prior(ref, on="variance", kappa_prior=predcp.LogCauchy(0, 1), divergence=divergence)
    kappa = prior.kappa(tau)
    kept = stats.cauchy.cdf(np.log(prior.kappa_max))
    return kappa, prior.pdf(tau) * kept * kappa / stats.cauchy.pdf(np.log(kappa))


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_the_oracle_kl_is_the_kl_of_the_likelihood(family):
    p, q = oracle.likelihood(family, 0.9), oracle.likelihood(family, -0.4)
    log_p, log_q = (p.logpdf, q.logpdf) if hasattr(p, "logpdf") else (p.logpmf, q.logpmf)
    assert float(oracle.kl(family, 0.9, -0.4)) == pytest.approx(p.expect(lambda y: log_p(y) - log_q(y)), 1e-7)


@pytest.mark.parametrize("offset", [0.0, 1.5, -4.0, -12.0, 21.0, -21.0])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_one_row(family, offset):
    ref = predcp.GLM.from_variance(1.0, family, offset=offset, **oracle.NUISANCE[family])
    large = [1e4, 1e8] if family in ("bernoulli", "binomial") else [90.0]
    for s in [1e-8, 0.99e-3, 1.01e-3, 1.0, 25.0, *large]:
        np.testing.assert_allclose(kappa_and_slope(ref, s), oracle.row(family, offset, s), rtol=1e-6)


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_a_design_and_its_ceiling(family):
    for tau in (1e-4, 0.3, 8.0):
        np.testing.assert_allclose(
            kappa_and_slope(reference(family), tau), oracle.curve(family, tau), rtol=1e-6
        )
    prior = predcp.Prior(reference(family), on="sd")
    assert (prior.kappa_min, prior.kappa_max) == (0, pytest.approx(oracle.ceiling(family), rel=1e-8))


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_fisher_is_the_tangent_at_zero(family):
    slope = oracle.curve(family, 1e-9)[1]
    np.testing.assert_allclose(kappa_and_slope(reference(family), 50.0, "fisher"), [50 * slope, slope], 1e-7)


def test_kappa_is_what_simulating_the_coefficients_gives():
    theta = np.random.default_rng(0).normal(size=(400_000, 3)) * oracle.SCALES * 1.5
    p, q = (oracle.likelihood("bernoulli", oracle.OFFSET + shift) for shift in (theta @ oracle.X.T, 0))
    kl = sum(p.pmf(y) * (p.logpmf(y) - q.logpmf(y)) for y in (0, 1)).mean(axis=1)
    assert predcp.Prior(reference("bernoulli"), on="sd").kappa(1.5) == pytest.approx(
        kl.mean(), abs=4 * stats.sem(kl)
    )


def test_an_all_zero_row_counts_as_zero():
    prior = predcp.Prior(predcp.GLM([[1.0], [0.0]], "bernoulli"), on="sd")
    assert prior.kappa_max == pytest.approx(np.log(2) / 2)
    assert prior.kappa(2.0) == pytest.approx(oracle.row("bernoulli", 0.0, 4.0)[0] / 2)


def test_a_negative_binomial_of_huge_shape_is_a_poisson():
    ref = predcp.GLM.from_variance(1.0, "negative_binomial", offset=0.5, alpha=1e20)
    np.testing.assert_allclose(kappa_and_slope(ref, 2.0), oracle.row("poisson", 0.5, 2.0), rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "name"),
    [("normal", "sigma"), ("binomial", "trials"), ("gamma", "alpha"), ("negative_binomial", "alpha")],
)
def test_nuisance_and_weights_by_row(family, name):
    def kappa(v, **arguments):
        return predcp.Prior(predcp.GLM.from_variance(v, family, **arguments), on="sd").kappa(0.8)

    expected = 0.25 * kappa(1.0, **{name: 2}) + 0.75 * kappa(3.0, **{name: 7})
    assert kappa([1.0, 3.0, 5.0], weights=[1, 3, 0], **{name: [2, 7, 4]}) == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("spread", [0.0, 0.7])
@pytest.mark.parametrize("centre", [0.5, -12.0, 50.0])
@pytest.mark.parametrize("family", oracle.FAMILIES[1:])
def test_many_fixed_rows_match_the_sum_over_rows(family, centre, spread):
    rng = np.random.default_rng(1)
    v = np.append(rng.choice(rng.uniform(0.5, 3, 300), 3000), [0.0, 1e-9])
    offset, weights = rng.normal(centre, spread, len(v)), rng.exponential(size=len(v))
    arguments = {"offset": offset, "weights": weights} | oracle.NUISANCE[family]
    fixed = predcp.Prior(predcp.GLM.from_variance(v, family, **arguments), on="variance")
    free_v, tau = pt.dvector(), pt.dvector()
    summed = predcp.PredCP.dist(predcp.GLM.from_variance(free_v, family, **arguments), on="variance")
    taus = np.r_[np.logspace(-60, 60, 13), np.logspace(-4, 4, 25)]
    expected = function([free_v, tau], pm.logp(summed, tau))(v, taus)
    np.testing.assert_allclose(fixed.logpdf(taus), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("family", ["bernoulli", "negative_binomial"])
def test_a_table_of_widely_spread_rows_matches_the_mean_of_their_own_curves(family):
    """No row is dropped or condensed on the second route, where each has a reference of its own."""
    rng, parameters = np.random.default_rng(2), oracle.NUISANCE[family]
    x, offset, sd = rng.normal(size=300), rng.normal(0, 3, 300), np.geomspace(1e-3, 8, 30)
    each = [
        predcp.Prior(predcp.GLM([a], family, offset=b, **parameters), on="sd") for a, b in np.c_[x, offset]
    ]
    expected = np.mean([prior.kappa(sd) for prior in each], axis=0)
    np.testing.assert_allclose(prior_of(family, x, offset).kappa(sd), expected, rtol=1e-7)


@pytest.mark.parametrize("offset", [-700.0, -40.0, 700.0])
@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negative_binomial"])
def test_a_table_at_extreme_offsets(family, offset):
    few, many = (prior_of(family, np.tile(oracle.X, (times, 1)), offset) for times in (1, 10))
    q = np.array([0.01, 0.3, 0.6, 0.99])
    np.testing.assert_allclose(many.ppf(q), few.ppf(q), rtol=1e-7)
    np.testing.assert_allclose(many.logpdf(few.ppf(q)), few.logpdf(few.ppf(q)), rtol=0, atol=1e-6)


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, columns = draw(st.integers(1, 12)), draw(st.integers(1, 4))
    X = rng.normal(size=(rows, columns)) * 10.0 ** rng.uniform(-2, 2, columns)
    offset = rng.normal(draw(st.floats(-9, 9)), draw(st.sampled_from([0, 0.5])), rows)
    return draw(st.sampled_from(oracle.FAMILIES)), X, offset


def prior_of(family, X, offset):
    return predcp.Prior(predcp.GLM(X, family, offset=offset, **oracle.NUISANCE[family]), on="sd")


@given(problems(), st.floats(-8, 8))
def test_rescaling_x_rescales_the_sd(problem, log10_c):
    family, X, offset = problem
    c, q = 10**log10_c, [0.01, 0.5, 0.95]
    np.testing.assert_allclose(prior_of(family, c * X, offset).ppf(q) * c, prior_of(*problem).ppf(q), 1e-8)


@given(problems(), st.integers(2, 8))
def test_repeating_rows_changes_nothing(problem, times):
    family, X, offset = problem
    once, repeated = prior_of(*problem), prior_of(family, np.tile(X, (times, 1)), np.tile(offset, times))
    x = once.ppf([1e-6, 0.1, 0.5, 0.9, 0.999])
    np.testing.assert_allclose(repeated.logpdf(x), once.logpdf(x), rtol=0, atol=1e-6)


@given(problems())
def test_kappa_increases_and_inverts(problem):
    prior = prior_of(*problem)
    x = prior.ppf(np.linspace(0.001, 0.999, 40))
    assert (np.diff(prior.kappa(x)) > 0).all()
    np.testing.assert_allclose(prior.from_kappa(prior.kappa(x)), x, rtol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "bernoulli_cloglog"])
def test_an_exposure_beside_an_intercept_gives_the_fisher_limit_of_the_whole_offset(family, form):
    """Where it can, the first route visits no row. The second is told nothing of how the offset is made."""
    rng, rows = np.random.default_rng(3), 300
    X, exposure = rng.normal(size=(rows, 3)) * (rng.random((rows, 3)) < 0.7), rng.normal(0, 2, rows)
    inputs = intercept, scales, whole = pt.dscalar(), pt.dvector(shape=(3,)), pt.dvector(shape=(rows,))
    own = {"binomial": {"trials": rng.integers(0, 9, rows)}, "negative_binomial": {"alpha": scales[0]}}
    arguments = {"scales": scales, "weights": rng.exponential(size=rows), **own.get(family, {})}
    references = [predcp.GLM(form(X), family, offset=x, **arguments) for x in (exposure + intercept, whole)]
    logps = [pm.logp(predcp.PredCP.dist(x, on="sd", divergence="fisher"), 0.7) for x in references]
    by_row = [x for x in ancestors(logps[:1]) if x.owner and x.type.shape == (rows,)]
    assert not by_row or family == "bernoulli_cloglog"
    means = [x._reference.mean_information() for x in references]
    both = function(list(inputs), [*logps, *means])
    for at in (-30.0, -1.0, 2.0, 30.0):
        found, expected, mean, true_mean = both(at, np.array([1.5, 0.2, 3.0]), exposure + at)
        assert found == pytest.approx(expected, abs=1e-10)
        assert mean == pytest.approx(true_mean, rel=1e-6)
