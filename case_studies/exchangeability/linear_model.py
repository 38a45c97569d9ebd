"""A linear model with a PredCP prior, in PyMC and by quadrature. Its rows differ widely in size."""

import numpy as np
import pymc as pm
from scipy import special, stats

import predcp

COLUMNS = 5
LOG_TAU = np.linspace(-40, 40, 481)


def simulate(rng, rows):
    """Correlated multivariate t features, and noise of sd 1."""
    X = (rng.normal(size=(rows, COLUMNS)) + rng.normal(size=(rows, 1))) / np.sqrt(rng.chisquare(3, (rows, 1)))
    return X @ rng.normal(0, 0.5, COLUMNS) + rng.normal(size=rows), X


def model(y, X):
    with pm.Model() as built:
        sd = predcp.PredCP("sd", predcp.GLM(X, "normal", sigma=1.0), on="sd")
        pm.Normal("y", X @ (sd * pm.Normal("z", shape=X.shape[1])), 1.0, observed=y)
    return built


def by_quadrature(X_prior, X_past, y_past, X_next, seed):
    """The same posterior predictive with no sampling. The prior reads `X_prior`, or if that is None the past.

    The default prior is a half-Cauchy on √(2κ) = √(τ·mean v), and given τ the model is conjugate.
    """
    read = X_prior if X_prior is not None else X_past if len(X_past) else X_next
    tau = np.exp(LOG_TAU)[:, None]
    root = np.sqrt(tau[:, 0] * (read**2).sum(axis=1).mean())
    _, singular, axes = np.linalg.svd(
        np.vstack([X_past, np.zeros((X_past.shape[1],) * 2)]), full_matrices=False
    )
    variances, moments = 1 / (1 / tau + singular**2), axes @ (X_past.T @ y_past)
    log_weights = (
        np.log(root / (1 + root**2)) + (np.log(variances / tau) + variances * moments**2).sum(axis=1) / 2
    )
    rotated = axes @ X_next.T
    given_tau = stats.norm((variances * moments) @ rotated, np.sqrt(1 + variances @ rotated**2))
    return OverTau(special.log_softmax(log_weights), given_tau)


class OverTau:
    def __init__(self, log_weights, given_tau):
        self.log_weights, self.given_tau = log_weights, given_tau

    def logpdf(self, y):
        return special.logsumexp(self.log_weights[:, None] + self.given_tau.logpdf(y), axis=0)


def by_draws(X_prior, draws, X, y, seed):
    """For `from_sequence`: the same predictions from independent draws, as from a perfect chain."""
    rng, tau = np.random.default_rng(seed), np.exp(LOG_TAU[140:340:2])[:, None, None]
    root = np.sqrt(tau[..., 0] * (X_prior**2).sum(axis=1).mean())
    products, sums = X[:, :, None] * X[:, None], X * y[:, None]
    squares, axes = np.linalg.eigh(products.cumsum(axis=0) - products)
    moments, rotated = np.einsum("nij,kni->knj", axes, [sums.cumsum(axis=0) - sums, X])
    variances = 1 / (1 / tau + squares.clip(0))
    evidence = (np.log(variances / tau) + variances * moments**2).sum(axis=-1) / 2
    counts = rng.multinomial(draws, special.softmax(np.log(root / (1 + root**2)) + evidence, axis=0).T)
    given_tau = (variances * moments * rotated).sum(axis=-1), np.sqrt((variances * rotated**2).sum(axis=-1))
    mean, sd = (part.T.repeat(counts.ravel()).reshape(len(y), draws) for part in given_tau)
    scores = -((y[:, None] - mean - sd * rng.standard_normal(sd.shape)) ** 2 + np.log(2 * np.pi)) / 2
    top = scores.max(axis=1)
    return top + np.log(np.exp(scores - top[:, None]).mean(axis=1))
