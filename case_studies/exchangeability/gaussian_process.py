"""A Gaussian process, exact or with fitted hyperparameters, and the prior networks that approximate it."""

import numpy as np
from scipy import linalg, optimize, special, stats

from case_studies.exchangeability.task import NOISE

CENTRES = np.linspace(-6, 6, 100)
LOG_RANGE = (np.log(1e-5), np.log(1e5))


def kernel(A, B, variance=1.0, length=1.0):
    return variance * np.exp(-((A - B.T) ** 2) / (2 * length**2))


def basis(X):
    """Features φ with φ(x)·φ(x′) = kernel(x, x′), for weights of unit variance.

    With spacing Δ, Σ_β c²·exp(−(x − β)² − (x′ − β)²) tends to (c²/Δ)·√(π/2)·exp(−(x − x′)²/2). So
    c² = Δ·√(2/π) and c = 0.311, where the paper has 4.47.
    """
    spacing = CENTRES[1] - CENTRES[0]
    return np.sqrt(spacing * np.sqrt(2 / np.pi)) * np.exp(-((X - CENTRES) ** 2))


def exact(X_past, y_past, X_next, seed, variance=1.0, length=1.0):
    cross = kernel(X_past, X_next, variance, length)
    weights = np.linalg.solve(
        kernel(X_past, X_past, variance, length) + NOISE**2 * np.eye(len(y_past)), cross
    )
    return stats.norm(y_past @ weights, np.sqrt(variance + NOISE**2 - (cross * weights).sum(axis=0)))


def fitted(X_past, y_past, X_next, seed):
    """The variance and the length scale maximise the marginal likelihood of the past."""
    identity, distances = np.eye(len(y_past)), (X_past - X_past.T) ** 2

    def loss(logs):
        variance, length = np.exp(logs)
        signal = kernel(X_past, X_past, variance, length)
        factor = linalg.cho_factor(signal + NOISE**2 * identity)
        inverse = linalg.cho_solve(factor, identity)
        alpha = inverse @ y_past
        slope = (inverse - np.outer(alpha, alpha)) * signal / 2
        value = y_past @ alpha / 2 + np.log(np.diag(factor[0])).sum()
        return value, np.array([slope.sum(), (slope * distances).sum() / length**2])

    logs = np.zeros(2)
    if len(y_past):
        logs = optimize.minimize(loss, logs, jac=True, method="L-BFGS-B", bounds=[LOG_RANGE] * 2).x
    return exact(X_past, y_past, X_next, seed, *np.exp(logs))


def prior_networks(members, X_past, y_past, X_next, seed):
    """Each member fits noisy targets, shrunk towards a draw from the prior, and so is a posterior draw.

    The loss is quadratic, so we solve for the point to which gradient descent would converge.
    """
    rng = np.random.default_rng(seed)
    anchors = rng.normal(size=(len(CENTRES), members))
    targets = y_past[:, None] + NOISE * rng.normal(size=(len(y_past), members))
    past, future = basis(X_past), basis(X_next)
    gain = np.linalg.solve(past @ past.T + NOISE**2 * np.eye(len(y_past)), past @ future.T).T
    return NormalMixture((future - gain @ past) @ anchors + gain @ targets)


class NormalMixture:
    def __init__(self, means):
        self.means = means

    def logpdf(self, y):
        return special.logsumexp(
            stats.norm.logpdf(y[:, None], self.means, NOISE), axis=1, b=1 / self.means.shape[1]
        )
