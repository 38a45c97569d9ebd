from functools import partial

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import predcp
from case_studies.exchangeability import gaussian_process, linear_model, networks, task
from predcp.exchangeability import check
from tests.exchangeability.rules import step_scores

Y, X = task.simulate(np.random.default_rng(0))


def test_the_basis_reproduces_the_kernel():
    x = np.linspace(-3, 3, 25)[:, None]
    np.testing.assert_allclose(gaussian_process.basis(x) @ gaussian_process.basis(x).T, RBF()(x), atol=1e-8)


def test_the_exact_process_is_bayesian_at_full_size():
    result = check(gaussian_process.exact, Y, X, permutations=3, replicates=1, seed=0)
    evidence = stats.multivariate_normal(cov=RBF()(X) + task.NOISE**2 * np.eye(100)).logpdf(Y)
    assert result.log_joint_variance < 1e-18
    assert result.log_joint_mean == pytest.approx(evidence, abs=1e-9)


def test_fitted_hyperparameters_agree_with_scikit_learn():
    peer = GaussianProcessRegressor(ConstantKernel() * RBF() + WhiteKernel(task.NOISE**2, "fixed"))
    expected = peer.fit(X[:40], Y[:40]).predict(X[40:45], return_std=True)
    found = gaussian_process.fitted(X[:40], Y[:40], X[40:45], 0)
    np.testing.assert_allclose([found.mean(), found.std()], expected, atol=1e-4)


def test_many_prior_networks_are_the_process():
    past = X[:5], Y[:5], X[5:8], 0
    found = gaussian_process.prior_networks(50_000, *past).logpdf(Y[5:8])
    np.testing.assert_allclose(found, gaussian_process.exact(*past).logpdf(Y[5:8]), atol=0.04)


def test_a_network_learns_and_every_schedule_ends_alike():
    y_new, X_new = task.simulate(np.random.default_rng(1), 500)
    flat, falling = (networks.Network(32, 400, 0.1, 0.01, alpha)(X, Y, X_new, 0).mean() for alpha in (0, 2))
    np.testing.assert_array_equal(flat, falling)
    assert np.std(y_new - flat) < 1.3 * task.NOISE


def test_predcp_is_exchangeable_only_when_built_once():
    y, X = linear_model.simulate(np.random.default_rng(0), 5)
    once, rebuilt = (check(partial(linear_model.by_quadrature, read), y, X, exact=True) for read in (X, None))
    prior = predcp.Prior(predcp.GLM(X, "normal", sigma=1.0), on="variance")

    def likelihood(quantile):
        return stats.multivariate_normal(cov=np.eye(5) + prior.ppf(quantile) * X @ X.T).pdf(y)

    evidence = integrate.quad(likelihood, 0, 1, epsabs=0, epsrel=1e-7)[0]
    assert once.log_joint_mean == pytest.approx(np.log(evidence), abs=1e-5)
    assert once.log_joint_variance < 1e-18
    assert rebuilt.verdict == "not exchangeable"


def test_independent_draws_approach_the_quadrature():
    y, X = linear_model.simulate(np.random.default_rng(0), 6)
    expected = step_scores(partial(linear_model.by_quadrature, X), y, X, range(6))
    np.testing.assert_allclose(linear_model.by_draws(X, 200_000, X, y, 0), expected, atol=0.02)
