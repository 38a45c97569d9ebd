"""`ICAR`, `CAR` and BYM2, against the precision that PyMC's own density implies."""

import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

import predcp
from predcp._blocks.icar import Intrinsic
from predcp._blocks.precision import Factored
from tests.blocks.tools import build, conditions, lattice, precision_of, read_v
from tests.helpers import function

pytestmark = pytest.mark.usefixtures("interpreted")

W = lattice(3, 4)
ISLANDS = linalg.block_diag(lattice(2, 3), [[0]], lattice(1, 4), [[0]])
A = np.vstack([2 * np.eye(12), np.eye(12)[0] - np.eye(12)[8], np.random.default_rng(0).normal(size=12)])


def pseudo_inverse(W):
    return np.linalg.pinv(np.diag(W.sum(axis=1)) - W, hermitian=True, rtol=1e-10)


@pytest.mark.parametrize(("slack", "left_out"), [(0.001, 1e-6), (0.5, 0)])
def test_icar_has_the_variances_of_pymcs_density(slack, left_out):
    covariance = np.linalg.inv(precision_of(pm.ICAR.dist(W, 2, slack), 12))
    v = read_v(build(lambda s: A @ (s * pm.ICAR("e", W, 2, slack))))
    np.testing.assert_allclose(v + left_out * A.sum(axis=1) ** 2, np.diag(A @ covariance @ A.T), rtol=1e-8)


def test_islands_each_sum_to_zero_and_the_log_says_so(caplog):
    assert np.linalg.matrix_rank(precision_of(pm.ICAR.dist(ISLANDS), 12), tol=1e-6) == 12 - 3
    with caplog.at_level("INFO", "pymc"):
        v = read_v(build(lambda s: A @ (s * pm.ICAR("e", ISLANDS))))
    np.testing.assert_allclose(v, np.diag(A @ pseudo_inverse(ISLANDS) @ A.T), atol=1e-12)
    assert "'e' has 4 islands" in caplog.text
    assert "has v = 0 (2 here)" in caplog.text


@given(st.integers(1, 40), st.floats(0, 0.5), st.integers(0, 99))
def test_any_map(areas, density, seed):
    rng = np.random.default_rng(seed)
    W = np.tril(rng.random((areas, areas)) < density**2)
    W, A = 1 * (W | W.T), np.vstack([np.eye(areas), rng.normal(size=(2, areas))])
    v = Intrinsic((areas,), W, 0, "").variances(sparse.csr_array(A))
    np.testing.assert_allclose(v, np.diag(A @ pseudo_inverse(W) @ A.T), atol=1e-10)


def assert_variance_of(draws, v):
    """The standard error of a normal's mean square is v·√(2/n)."""
    np.testing.assert_allclose(np.mean(draws**2, axis=0), v, rtol=4 * np.sqrt(2 / len(draws)), atol=1e-12)


@pytest.mark.parametrize("W", [W, ISLANDS], ids=["connected", "islands"])
def test_icars_v_is_the_variance_of_its_draws(W):
    """PyMC cannot draw them. They are the least-squares fit to a standard normal difference on each edge."""
    first, second = np.nonzero(np.tril(W))
    differences = np.random.default_rng(0).normal(size=(len(first), 20000))
    draws = np.linalg.lstsq(np.eye(12)[first] - np.eye(12)[second], differences)[0]
    assert_variance_of((A @ draws).T, read_v(build(lambda s: A @ (s * pm.ICAR("e", W)))))


def test_cars_v_is_the_variance_of_its_draws():
    """By Gibbs sampling from its definition. PyMC 6.5's own draws have the square of the covariance."""
    rng, draws, degrees = np.random.default_rng(0), np.zeros((5000, 12)), W.sum(axis=1)
    for i in np.tile(np.arange(12), 60):
        draws[:, i] = rng.normal(0.9 * draws @ W[i] / degrees[i], degrees[i] ** -0.5)
    v = read_v(build(lambda s: A @ (s * pm.CAR("e", np.zeros(12), W, 0.9, 1))))
    assert_variance_of(draws @ A.T, v)


def test_a_large_map_is_never_dense():
    """On a ring, the pseudo-inverse has (n² − 1)/(12n) all along its diagonal."""
    n = 3000
    ring = sum(np.eye(n, k=k, dtype="int8") for k in (1, -1, n - 1, 1 - n))
    tracemalloc.start()
    v = Intrinsic((n,), ring, 0, "").variances(sparse.eye_array(n, format="csr"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(v, (n**2 - 1) / (12 * n), rtol=1e-8)
    assert peak < n**2


def test_a_factor_whose_entries_underflow():
    Q = np.eye(64) * np.arange(1, 65) + 1e-120 * lattice(8, 8)
    np.testing.assert_allclose(Factored(sparse.csr_array(Q)).inverse_diagonal(), 1 / np.arange(1, 65))


def marginal_and_scaling(W):
    """As INLA finds them: perturb the diagonal, invert, and condition on a sum of zero."""
    S = np.linalg.inv(np.diag(W.sum(axis=1) + 1e-7) - W)
    marginal = np.diag(S) - S.sum(axis=1) ** 2 / S.sum()
    return marginal, np.exp(np.log(marginal).mean())


def test_each_island_has_its_own_scaling_factor():
    v = read_v(build(lambda s: s * pm.ICAR("e", ISLANDS)))
    for at in (slice(0, 6), slice(7, 11)):
        assert np.exp(np.log(v[at]).mean()) == pytest.approx(marginal_and_scaling(ISLANDS[at, at])[1])


def test_bym2_and_rieblers_scaling_factor():
    marginal, scaling = marginal_and_scaling(W)

    def bym2(s):
        rho = pm.Beta("rho", 0.5, 0.5)
        return s * (pt.sqrt(1 - rho) * pm.Normal("z", shape=12) + pt.sqrt(rho / scaling) * pm.ICAR("e", W))

    model = build(bym2)
    assert np.log(read_v(model, rho=1.0)).mean() == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(read_v(model, rho=0.3), 0.7 + 0.3 * marginal / scaling, rtol=1e-6)
    assert conditions(predcp.replace_prior(model, "s")["s"]) == {"a", "rho"}


@pytest.mark.parametrize("rows", [12, 14])
@pytest.mark.parametrize("form", ["fixed", "random", "sparse", "batch", "non-centred"])
def test_car(form, rows):
    weights = W * np.add.outer(*[np.arange(12.0)] * 2)

    def car(s):
        alpha = -0.7 if form == "fixed" else pm.Uniform("alpha", -1, 1)
        mean = np.zeros((2, 12) if form == "batch" else 12)
        neighbours = sparse.csr_matrix(weights) if form == "sparse" else weights
        effects = pm.CAR("e", mean, neighbours, alpha, tau=1 if form == "non-centred" else s)
        return A[:rows] @ (s * effects if form == "non-centred" else effects.ravel()[-12:])

    covariance = np.linalg.inv(precision_of(pm.CAR.dist(np.zeros(12), weights, -0.7, 1), 12))
    np.testing.assert_allclose(
        read_v(build(car), alpha=-0.7), np.diag(A @ covariance @ A.T)[:rows], rtol=1e-9
    )


def test_pymcs_icar_lacks_its_constant():
    """If PyMC mends this, the constant that is put back would count twice."""
    sigma = pt.dscalar()
    at_zero = function([sigma], pm.logp(pm.ICAR.dist(W, sigma), np.zeros(12)))
    assert at_zero(1.0) == at_zero(5.0)
