"""Rules whose properties are known. Their distributions are far quicker to build than SciPy's."""

import logging
import os
import pickle
import random
import warnings
from dataclasses import dataclass

import numpy as np


@dataclass
class Normal:
    mean: float
    variance: float

    def logpdf(self, y):
        return -((y - self.mean) ** 2 / self.variance + np.log(2 * np.pi * self.variance)) / 2

    def rvs(self, random_state):
        return random_state.normal(self.mean, np.sqrt(self.variance))


@dataclass
class Coin:
    heads: float

    def logpmf(self, y):
        with np.errstate(divide="ignore"):
            return np.log(np.where(y == 1, self.heads, 1 - self.heads))

    def rvs(self, random_state):
        return int(random_state.random() < self.heads)


@dataclass
class Sampled:
    """Unit normals about some posterior draws."""

    means: np.ndarray

    def logpdf(self, y):
        return np.log(np.exp(Normal(self.means, 1.0).logpdf(y)).mean())

    def rvs(self, random_state):
        return random_state.normal(self.means[random_state.integers(len(self.means))])


def beta_bernoulli(X_past, y_past, X_next, seed):
    """The prior is Beta(2, 3)."""
    return Coin((2 + y_past.sum()) / (5 + len(y_past)))


def normal_mean(X_past, y_past, X_next, seed):
    """y ~ N(μ, 1) and μ ~ N(0, 1)."""
    precision = 1 + len(y_past)
    return Normal(y_past.sum() / precision, 1 + 1 / precision)


def regression(X_past, y_past, X_next, seed):
    """y ~ N(x·β, 1) and β ~ N(0, I)."""
    covariance = np.linalg.inv(np.eye(X_next.shape[1]) + X_past.T @ X_past)
    return Normal(X_next @ covariance @ X_past.T @ y_past, 1 + (X_next @ covariance * X_next).sum(axis=1))


def sampled_mean(X_past, y_past, X_next, seed, power=1.0, draws=100, prior_sd=1.0):
    """`normal_mean` by Monte Carlo, with the likelihood raised to a power."""
    precision = prior_sd**-2 + power * len(y_past)
    noise = np.random.default_rng([seed, len(y_past)]).normal(size=draws)
    return Sampled(power * y_past.sum() / precision + noise / np.sqrt(precision))


def plug_in(X_past, y_past, X_next, seed):
    return Normal(y_past.mean() if len(y_past) else 0.0, 1.0)


def recency(X_past, y_past, X_next, seed):
    weights = 0.6 ** np.arange(len(y_past))[::-1]
    return Normal(weights @ y_past / (1 + weights.sum()), 1.0)


def smoothed_coin(X_past, y_past, X_next, seed):
    """Its probability is a martingale, so it is conditionally identically distributed; but it forgets."""
    heads = 0.5
    for value in y_past:
        heads += 0.3 * (value - heads)
    return Coin(heads)


def markov_coin(X_past, y_past, X_next, seed):
    """A Markov chain in equilibrium: stationary, and no more."""
    return Coin(0.15 + 0.7 * y_past[-1] if len(y_past) else 0.5)


def jittered(rule, sd):
    def noisy(X_past, y_past, X_next, seed):
        plain = rule(X_past, y_past, X_next, seed)
        return Normal(plain.mean + np.random.default_rng([seed, len(y_past)]).normal(0, sd), plain.variance)

    return noisy


class Counted:
    """Its count is no part of what it predicts, so it names itself. With a `key`, it hides its rule too."""

    def __init__(self, rule, stop_at=None, key=None):
        self.rule, self.cache_key, self.stop_at, self.calls = rule, key or rule, stop_at, 0

    def __call__(self, *arguments):
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        self.calls += 1
        return self.rule(*arguments)


def step_scores(rule, y, X, order, seed=0):
    """Straight from the definition."""
    order, scores = list(order), []
    for step, row in enumerate(order):
        past = order[:step]
        answer = rule(None if X is None else X[past], y[past], None if X is None else X[[row]], seed)
        density = getattr(answer, "logpdf", None) or answer.logpmf
        scores.append(np.ravel(density(y[row]))[0])
    return np.array(scores)


def process_state():
    generators = pickle.dumps(np.random.get_state()), random.getstate()  # noqa: NPY002
    return generators, list(warnings.filters), dict(os.environ), logging.getLogger("cmdstanpy").disabled


def figures(result):
    """Every number in a result, for exact comparison."""
    tables = result.datasets.to_numpy().tolist(), result.steps.to_numpy().tolist()
    return *tables, result.p_value, result.order_variance_bound, result.verdict, result.diagnostics
