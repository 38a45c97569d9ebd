"""The checks that simulate, and the martingale posterior."""

import warnings
from functools import partial

import numpy as np
import pytest
from scipy import stats

from predcp.exchangeability import (
    RuleError,
    check,
    check_cid,
    check_spreadable,
    check_stationary,
    martingale_posterior,
)
from tests.exchangeability import rules

COINS = np.array([1, 0, 1, 1, 0, 1, 1, 1])
RNG = np.random.default_rng(0)
Y, X = RNG.normal(1.0, 1.0, 8), RNG.normal(size=(8, 1))


@pytest.mark.parametrize(
    ("rule", "y", "cid", "stationary"),
    [
        (rules.beta_bernoulli, COINS, True, True),
        (rules.normal_mean, Y, True, True),
        (rules.smoothed_coin, COINS, True, False),
        (rules.markov_coin, COINS, False, True),
        (rules.plug_in, Y, False, False),
    ],
)
def test_exchangeable_is_spreadable_is_stationary_and_cid(rule, y, cid, stationary):
    options = {"level": 0.01, "seed": 0}
    assert check_cid(rule, y, paths=100, **options).rejected != cid
    assert check_stationary(rule, paths=300, **options).rejected != stationary
    assert check_spreadable(rule, paths=300, **options).rejected != (cid and stationary)
    assert (check(rule, y, **options).verdict == "exchangeable") == (cid and stationary)


def vague(X_past, y_past, X_next, seed):
    """Bayesian, but its first update moves the density at a given point only once in a hundred paths."""
    precision = 1e-4 + len(y_past)
    return rules.Normal(y_past.sum() / precision, 1 + 1 / precision)


@pytest.mark.parametrize(
    "test",
    [
        partial(check_cid, vague, Y[:1], paths=20, horizon=1),
        partial(
            check_cid, partial(rules.sampled_mean, draws=30), Y[:1], paths=20, horizon=1, skip_first=True
        ),
        partial(check_stationary, rules.beta_bernoulli, paths=15, length=2, gap=2),
        partial(check_spreadable, rules.normal_mean, paths=10, length=2, gap=2),
    ],
)
def test_error_rates(test):
    alarms = sum(test(level=0.1, seed=seed).rejected for seed in range(60))
    assert alarms <= stats.binom(60, 0.1).ppf(0.995)


def fading(X_past, y_past, X_next, seed):
    """With symmetric x, y alone is the same at every step. Only its link to x changes."""
    slope = 0.95 ** (len(y_past) + 1) * (-1) ** len(y_past)
    return rules.Normal(slope * X_next[:, 0], 1 - slope**2)


def test_rules_with_features():
    def normal_rows(rng, size):
        return rng.normal(size=size)

    assert not check_cid(rules.regression, Y[:2], X[:2], paths=50, horizon=2, seed=0).rejected
    assert not check_stationary(rules.regression, X=X, paths=60, gap=2, seed=0).rejected
    assert check_cid(fading, Y[:2], X[:2], paths=50, horizon=2, x_sampler=normal_rows, seed=0).rejected
    result = check_stationary(fading, paths=60, gap=2, x_sampler=normal_rows, seed=0)
    assert result.rejected
    assert "is not stationary" in str(result)
    assert "score" in result.evidence


def test_a_later_draw_that_is_now_impossible_is_evidence():
    def clock(X_past, y_past, X_next, seed):
        return rules.Coin(float(len(y_past) > 1))

    assert check_cid(clock, [0], paths=10, horizon=2, seed=0).p_value < 1e-10


def test_martingale_posterior_of_a_polya_urn():
    with warnings.catch_warnings(action="error"):
        heads = martingale_posterior(
            rules.beta_bernoulli, COINS, statistic=np.sum, draws=600, horizon=30, seed=0
        )
    law = stats.betabinom(30, 2 + 6, 3 + 2)
    uniform = law.cdf(heads - 6) - np.random.default_rng(0).random(600) * law.pmf(heads - 6)
    assert stats.kstest(uniform, "uniform").pvalue > 0.01


def test_martingale_posterior_of_a_slope():
    def statistic(y, X):
        return [X[:, 0] @ y / (1 + X[:, 0] @ X[:, 0]), len(y), X[-1, 0]]

    draws = martingale_posterior(
        rules.regression,
        Y[:2],
        X[:2],
        statistic=statistic,
        draws=300,
        horizon=10,
        seed=0,
        x_sampler=lambda rng, size: np.full(size, 2.0),
    )
    # The posterior mean is a martingale, whose variance is the posterior variance that has been used up.
    precision = 1 + X[:2, 0] @ X[:2, 0]
    law = stats.norm(X[:2, 0] @ Y[:2] / precision, np.sqrt(1 / precision - 1 / (precision + 40)))
    assert stats.kstest(draws[:, 0], law.cdf).pvalue > 0.01
    assert (draws[:, 1:] == [12, 2]).all()


def test_martingale_posterior_warns_of_a_rule_that_drifts():
    with pytest.warns(UserWarning, match="not conditionally identically distributed"):
        martingale_posterior(rules.recency, Y + 2, statistic=np.mean, draws=2, horizon=2, seed=0)


def test_martingale_posterior_of_a_rule_that_needs_all_the_data():
    def needs_eight(X_past, y_past, X_next, seed):
        return rules.Normal(y_past[7], 1.0)

    draws = martingale_posterior(needs_eight, COINS, statistic=lambda y: y[-1], horizon=1, seed=0)
    assert stats.kstest(draws, stats.norm(1).cdf).pvalue > 0.01


class NoDraws:
    logpdf = staticmethod(stats.norm.logpdf)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: check_cid(lambda *_: NoDraws(), Y), RuleError, "path 0, step 1.*no rvs"),
        (lambda: check_stationary(lambda *_: rules.Normal(np.nan, 1)), RuleError, "step 1.*drew nan"),
        (lambda: check_cid(rules.plug_in, Y, x_sampler=lambda *_: X), ValueError, "y has no features"),
        (lambda: check_cid(rules.plug_in, Y, X, x_sampler=lambda *_: X), ValueError, r"must give \(3, 1\)"),
        (lambda: check_spreadable(rules.plug_in, x_sampler=X), TypeError, "x_sampler must be a function"),
        (lambda: martingale_posterior(rules.plug_in, Y, X, statistic=len), ValueError, r"statistic\(y, X\)"),
        (lambda: martingale_posterior(rules.plug_in, Y, statistic=lambda y: None), ValueError, "a number"),
        (lambda: check_spreadable(rules.plug_in, length=1), ValueError, "length must be at least 2"),
        (lambda: martingale_posterior(rules.plug_in, Y, statistic="mean"), TypeError, r"statistic\(y\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
