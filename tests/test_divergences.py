"""What the evidence and joint divergences add to the checks of test_harness.py."""

import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from predcp import GLM, PredCP, Prior, Tail
from predcp._backend.row_mask import row_mask
from tests import oracle
from tests.helpers import INTERPRETED, function, reference, value_and_gradient
from tests.test_curves import kappa_and_slope

RNG = np.random.default_rng(0)
# Sparse enough that the Gram matrix is built from pairs of entries. A row and a column are empty.
TALL = np.array([[1, 0, 0], [0, -2, 0], [0.5, 0, 0], [0, 0, 0], [1.5, 0.7, 0], [0, 0.2, 0], [-1, 0, 0]])
DESIGNS = {"tall": TALL, "wide": TALL.T}


def joint(X, family="normal", **arguments):
    return Prior(GLM(X, family, **oracle.NUISANCE[family] | arguments), on="variance", divergence="joint")


@pytest.mark.parametrize("X", [oracle.X, oracle.X.T, np.ones((5, 2))], ids=["tall", "wide", "rank one"])
def test_normal_curves_are_the_kl_between_multivariate_normals(X):
    sigma, scales = np.linspace(0.5, 2, len(X)), np.linspace(0.3, 1, X.shape[1])
    ref, covariance = GLM(X, "normal", sigma=sigma, scales=scales), (X * scales**2) @ X.T
    for divergence, added in [("joint", covariance), ("evidence", np.diag(np.diag(covariance)))]:
        for tau in [1e-30, 1e-9, 1e-3, 0.01, 0.1, 3.0, 1e9]:
            expected = oracle.normal_kl(added, sigma**2, tau) / len(X)
            np.testing.assert_allclose(kappa_and_slope(ref, tau, divergence), expected, rtol=1e-11)


def test_the_joint_curve_is_what_simulating_the_responses_gives():
    covariance = 2.0 * (oracle.X * oracle.SCALES**2) @ oracle.X.T + 0.7**2 * np.eye(4)
    theta = RNG.normal(size=(200_000, 3)) * oracle.SCALES * np.sqrt(2.0)
    y = RNG.normal(theta @ oracle.X.T, 0.7)
    log_ratio = (
        stats.multivariate_normal(cov=covariance).logpdf(y) - stats.norm(0, 0.7).logpdf(y).sum(1)
    ) / 4
    found = joint(oracle.X, scales=oracle.SCALES).kappa(2.0)
    assert found == pytest.approx(log_ratio.mean(), abs=4 * stats.sem(log_ratio))


@pytest.mark.parametrize("offset", [1e-6, 0.3, -2.0, 9.0, -21.0])
def test_the_evidence_of_one_bernoulli_row(offset):
    """At small s this is the square of the probit mixture's second derivative, which is good to 4e-6."""
    ref = GLM.from_variance(1.0, "bernoulli", offset=offset)
    for s in [1e-8, 0.02, 0.3, 25.0, 1e8]:
        expected = oracle.bernoulli_evidence(offset, s)
        np.testing.assert_allclose(kappa_and_slope(ref, s, "evidence"), expected, rtol=1e-5)
    ceiling = np.log1p(2 * np.sinh(offset / 4) ** 2)  # log cosh(offset / 2)
    assert Prior(ref, on="sd", divergence="evidence").kappa_max == pytest.approx(ceiling, rel=1e-6, abs=0)


def test_rows_with_offset_zero_or_no_variance_count_as_zero_evidence():
    alone, among = (
        Prior(GLM.from_variance(v, "bernoulli", offset=offset), on="sd", divergence="evidence")
        for v, offset in [(1.0, 2.0), ([1.0, 5.0, 0.0], [2.0, 0.0, 1.0])]
    )
    np.testing.assert_allclose(among.kappa([0.01, 3, np.inf]) * 3, alone.kappa([0.01, 3, np.inf]), rtol=1e-12)


@pytest.mark.parametrize(
    ("family", "centre", "spread"),
    [("normal", 0, 0), ("bernoulli", 0, 0.7), ("bernoulli", -12, 0.7), ("bernoulli", -29, 0)],
)
def test_many_fixed_rows_of_evidence_match_the_sum_over_rows(family, centre, spread):
    rng = np.random.default_rng(1)
    v = np.append(rng.choice(rng.uniform(0.5, 3, 300), 1000), [0.0, 1e-9])
    offset, weights = rng.normal(centre, spread, len(v)), rng.exponential(size=len(v))
    offset[0] = 0
    arguments = {"offset": offset, "weights": weights} | oracle.NUISANCE[family]
    options = {"on": "variance", "divergence": "evidence"}
    fixed = Prior(GLM.from_variance(v, family, **arguments), **options)
    free_v, tau = pt.dvector(), pt.dvector()
    summed = PredCP.dist(GLM.from_variance(free_v, family, **arguments), **options)
    taus = np.r_[np.logspace(-60, 60, 5), np.logspace(-4, 4, 13)]
    expected = function([free_v, tau], pm.logp(summed, tau))(v, taus)
    np.testing.assert_allclose(fixed.logpdf(taus), expected, rtol=0, atol=1e-7)


def test_many_fixed_eigenvalues_match_the_determinant():
    X = np.random.default_rng(2).normal(size=(300, 40)) * np.geomspace(1e-3, 10, 40)
    for tau in (1e-3, 1.0, 1e6, 1e40):
        gram = tau * X.T @ X / 0.7**2
        expected = (np.trace(gram) - np.linalg.slogdet(np.eye(40) + gram)[1]) / (2 * 300)
        assert joint(X).kappa(tau) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("random", ["", "scales", "scale", "offset", "weights", "X scales offset weights"])
@pytest.mark.parametrize("name", DESIGNS)
def test_every_route_to_the_spectrum(name, random):
    X = DESIGNS[name]
    rows, columns = X.shape
    values = {
        "X": X,
        "scales": np.array(1.7) if random == "scale" else np.linspace(0.4, 2, columns),
        "offset": np.linspace(-1, 1, rows),
        "weights": np.arange(rows, 0.0, -1) % 3,
    }
    keep = np.repeat(np.arange(rows), values["weights"].astype(int))
    added = (X[keep] * values["scales"] ** 2) @ X[keep].T
    kappa, slope = oracle.normal_kl(added, np.exp(-values["offset"][keep]), 0.6) / len(keep)
    expected = stats.betaprime(0.5, 0.5, scale=0.5).logpdf(kappa) + np.log(slope)

    keys = ["scales"] if random == "scale" else random.split()
    inputs = {key: pt.tensor(shape=(None,) * values[key].ndim) for key in keys}
    for design in [inputs["X"]] if "X" in inputs else [X, sparse.csr_array(X)]:
        ref = GLM(family="poisson", **values | inputs | {"X": design})
        logp = pm.logp(PredCP.dist(ref, on="variance", divergence="joint"), 0.6)
        assert function(list(inputs.values()), logp)(*map(values.get, keys)) == pytest.approx(expected, 1e-10)


@pytest.mark.parametrize(
    "X",
    [np.diag([1.0, 1, 0, 0]), sparse.csr_array(np.eye(3, 4))],
    ids=["dense", "sparse"],
)
def test_gradients_at_repeated_and_zero_eigenvalues(X):
    scales = pt.dvector(shape=(4,))
    dist = PredCP.dist(GLM(X, "poisson", scales=scales), on="variance", divergence="joint")
    logp = value_and_gradient([scales], pm.logp(dist, 0.6))
    expected = [
        (joint(X, "poisson", scales=1 + h).logpdf(0.6) - joint(X, "poisson", scales=1 - h).logpdf(0.6)) / 2e-5
        for h in 1e-5 * np.eye(4)
    ]
    np.testing.assert_allclose(logp(np.ones(4))[1], expected, rtol=1e-7, atol=1e-9)
    for invalid in ([1, -1, 1, 1], [1e200, 1, 1, 1], [0, 0, 0, 0]):
        assert logp(np.array(invalid, dtype=float))[0] == -np.inf


@pytest.mark.parametrize("divergence", ["evidence", "joint"])
def test_draws_are_conditional_on_sigma(divergence):
    with pm.Model():
        sigma = 1.0 + 9 * pm.Bernoulli("high", 0.5)
        sd = PredCP("sd", reference("normal", sigma=sigma), on="sd", divergence=divergence, shape=50)
    sigmas, draws = pm.draw([sigma, sd], 20, random_seed=0, mode=INTERPRETED)
    prior = Prior(reference("normal", sigma=1), on="sd", divergence=divergence)
    assert set(sigmas) == {1, 10}
    assert stats.kstest((draws / sigmas[:, None]).ravel(), prior.cdf).pvalue > 0.01


def test_a_row_mask_drops_rows_from_the_joint_divergence():
    mask = pt.dvector(shape=(4,))
    with row_mask(mask):
        dist = PredCP.dist(GLM(oracle.X, "poisson"), on="variance", divergence="joint")
    expected = joint(oracle.X[[0, 2]], "poisson").logpdf(0.6)
    assert function([mask], pm.logp(dist, 0.6))([1, 0, 1, 0]) == pytest.approx(expected)


@st.composite
def designs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, columns = draw(st.integers(1, 8)), draw(st.integers(1, 8))
    return rng.normal(size=(rows, columns)) * 10.0 ** rng.uniform(-2, 2, columns)


@given(designs(), st.integers(2, 5), st.floats(-6, 6))
def test_repeating_rows_is_more_data_for_the_joint_divergence(X, times, log10_tau):
    tau, repeated = 10**log10_tau, joint(np.tile(X, (times, 1)))
    assert repeated.kappa(tau) == pytest.approx(joint(X).kappa(times * tau) / times, rel=1e-9, abs=0)
    assert repeated.kappa(tau) == pytest.approx(joint(X, weights=times).kappa(tau), rel=1e-9, abs=0)
    assert repeated.kappa(tau) > joint(X).kappa(tau)


@given(designs(), st.floats(-6, 6))
def test_evidence_is_below_joint_which_is_below_kl(X, log10_tau):
    ref = GLM(X, "normal", sigma=0.7)
    kappas = [
        Prior(ref, on="variance", divergence=d).kappa(10**log10_tau) for d in ("evidence", "joint", "kl")
    ]
    assert (np.diff(np.log(kappas)) > -1e-12).all()


@given(designs(), st.floats(-25, 25), st.sampled_from(["evidence", "joint"]))
def test_kappa_increases_and_inverts(X, centre, divergence):
    ref = GLM(X, "bernoulli", offset=centre + np.linspace(1e-3, 2, len(X)))
    prior = Prior(ref, on="sd", divergence=divergence)
    x = prior.ppf(np.r_[1e-40, np.linspace(0.001, 0.999, 20)])
    assert (np.diff(prior.kappa(x)) > 0).all()
    np.testing.assert_allclose(prior.from_kappa(prior.kappa(x)), x, rtol=1e-8)


def test_changing_a_small_x_leaves_the_reference_alone():
    X = oracle.X.copy()
    ref = GLM(X, "normal", sigma=0.7)
    X *= 2
    assert Prior(ref, on="variance", divergence="joint").median() == joint(oracle.X).median()


@pytest.mark.parametrize("kind", [np.array, np.float32, pd.DataFrame, sparse.csr_array])
def test_a_later_change_to_a_large_x_does_not_reach_the_reference(kind):
    values = np.float64(np.random.default_rng(0).normal(size=(22_000, 50)).astype("float32"))
    X = kind(values.copy())
    tracemalloc.start()
    ref = GLM(X, "normal", sigma=0.7)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.7 * values.nbytes  # One copy, with its indices if it is sparse.

    getattr(X, "iloc", X)[5, 7] = 1000.0
    assert Prior(ref, on="variance", divergence="joint").median() == pytest.approx(joint(values).median())
    assert Prior(ref, on="sd").median() == pytest.approx(0.7 / np.sqrt((values**2).sum(axis=1).mean()))


@pytest.mark.parametrize(
    ("ref", "arguments", "message"),
    [
        *(
            (reference(family), {}, f"not the {family}. Use divergence='joint', or")
            for family in ("binomial", "poisson", "gamma", "negative_binomial")
        ),
        (GLM.from_variance(1, "poisson"), {}, r"Use divergence='joint' with predcp.GLM\(X"),
        (GLM([1, 2], "bernoulli"), {}, "zero at every scale"),
        (GLM([1, 0], "bernoulli", offset=[0, 1]), {}, "zero at every scale"),
        (GLM([1, 1], "bernoulli", offset=[0, 1], weights=[1, 0]), {}, "zero at every scale"),
        (GLM([1], "bernoulli", offset=pt.dscalar()), {}, "needs a fixed offset"),
        (GLM([1], "bernoulli", offset=31), {}, "between −30 and 30"),
        (GLM([1], "bernoulli", offset=1, scales=pt.dscalar()), {"kappa_prior": Tail(0.2, 0.1)}, "of 0.12"),
        (GLM.from_variance(1, "poisson"), {"divergence": "joint"}, r"needs X.*with predcp.GLM\(X"),
        (GLM(sparse.eye(10_001), "poisson"), {"divergence": "joint"}, "the limit is 10,000. Use"),
    ],
)
def test_refusals(ref, arguments, message):
    with pytest.raises(ValueError, match=message):
        PredCP.dist(ref, on="sd", **{"divergence": "evidence"} | arguments)
