import io
from functools import partial
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from predcp._backend import progress
from predcp.exchangeability import check, check_many, from_sequence, plot
from tests.exchangeability import rules

RNG = np.random.default_rng(0)
Y = RNG.normal(1.0, 1.0, 12)
X = RNG.normal(size=(12, 2))


def brute_force(rule, y, X=None, seed=0):
    orders = np.array(list(permutations(range(len(y)))))
    return orders, np.array([rules.step_scores(rule, y, X, order, seed) for order in orders])


def assert_bayesian(result, evidence):
    assert result.log_joint_variance < 1e-18
    assert result.fixed_seed_variance < 1e-18
    assert result.log_joint_mean == pytest.approx(evidence, abs=1e-10)
    assert (result.verdict, result.p_value, result.noise_floor) == ("exchangeable", 1.0, 0.0)


@given(st.lists(st.booleans(), min_size=2, max_size=7), st.booleans())
def test_beta_bernoulli_scores_its_marginal_likelihood(y, exact):
    evidence = special.betaln(2 + sum(y), 3 + len(y) - sum(y)) - special.betaln(2, 3)
    assert_bayesian(check(rules.beta_bernoulli, y, permutations=5, exact=exact, seed=0), evidence)


@given(st.lists(st.floats(-10, 10), min_size=2, max_size=7), st.booleans())
def test_normal_rule_scores_its_marginal_likelihood(y, exact):
    evidence = stats.multivariate_normal(cov=np.eye(len(y)) + 1).logpdf(y)
    assert_bayesian(check(rules.normal_mean, y, permutations=5, exact=exact, seed=0), evidence)


@pytest.mark.parametrize("exact", [False, True])
def test_regression_scores_its_marginal_likelihood(exact):
    evidence = stats.multivariate_normal(cov=np.eye(8) + X[:8] @ X[:8].T).logpdf(Y[:8])
    assert_bayesian(check(rules.regression, Y[:8], X[:8], permutations=9, exact=exact, seed=0), evidence)


@pytest.mark.parametrize("rule", [rules.plug_in, rules.recency])
@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_non_bayesian_rules_are_caught(rule, noise):
    result = check(rules.jittered(rule, noise) if noise else rule, Y, seed=1)
    assert result.verdict == "not exchangeable"
    assert (result.noise_floor > 0) == (noise > 0)
    assert result.log_joint_variance == pytest.approx(result.order_variance + result.noise_floor)


def plug_in_regression(X_past, y_past, X_next, seed):
    return rules.Normal(rules.regression(X_past, y_past, X_next, seed).mean, 1.0)


@pytest.mark.parametrize("skip_first", [False, True])
@pytest.mark.parametrize(("rule", "X"), [(rules.plug_in, None), (plug_in_regression, X[:6])])
def test_exact_route_equals_brute_force(rule, X, skip_first):
    orders, scores = brute_force(rule, Y[:6], X)
    scores[:, 0] *= not skip_first
    joints = scores.sum(axis=1)
    row_means = np.array([scores[orders == row].mean() for row in range(6)])
    shares = [np.cov(excess, joints, ddof=0)[0, 1] for excess in (scores - row_means[orders]).T]

    result = check(rule, Y[:6], X, exact=True, skip_first=skip_first)
    assert result.log_joint_mean == pytest.approx(joints.mean(), rel=1e-12)
    assert result.log_joint_variance == pytest.approx(joints.var(), rel=1e-12)
    np.testing.assert_allclose(result.steps["contribution"], shares, atol=1e-12)
    assert (result.log_joint_variance_se, result.p_value) == (0, 0)


def test_exact_route_refuses_a_rule_that_reads_the_order():
    with pytest.raises(ValueError, match="ignores the order of its past"):
        check(rules.recency, Y[:6], exact=True)


def test_exact_route_with_a_seeded_rule_averages_exact_answers():
    seeds = []

    def rule(X_past, y_past, X_next, seed):
        seeds.append(seed)
        return rules.jittered(rules.plug_in, 0.05)(X_past, y_past, X_next, seed)

    result = check(rule, Y[:5], exact=True, replicates=3, seed=0)
    last_three = list(dict.fromkeys(reversed(seeds)))[:3]
    joints = np.array([brute_force(rule, Y[:5], seed=seed)[1].sum(axis=1) for seed in last_three])
    assert result.fixed_seed_variance == pytest.approx(joints.var(axis=1).mean(), rel=1e-10)
    assert result.log_joint_mean == pytest.approx(joints.mean(), rel=1e-10)
    assert result.verdict == "not exchangeable"


def test_skipping_the_first_prediction_gives_bayes_a_variance():
    def needs_data(X_past, y_past, X_next, seed):
        assert len(y_past)
        return rules.normal_mean(X_past, y_past, X_next, seed)

    result = check(needs_data, Y[:6], exact=True, skip_first=True)
    assert result.log_joint_variance == pytest.approx(stats.norm(0, np.sqrt(2)).logpdf(Y[:6]).var())


class Score:
    def __init__(self, value):
        self.logpdf = lambda y: value


def two_parts(X_past, y_past, X_next, seed):
    """The log joint is the first y, plus noise of variance 1/4 that depends on the seed alone."""
    return Score(y_past[0] + np.random.default_rng(seed).normal(0, 0.5) if len(y_past) == 1 else 0.0)


def test_estimates_are_unbiased_and_their_errors_are_right():
    y = Y[:4]
    truth = {
        "log_joint_mean": y.mean(),
        "log_joint_variance": y.var() + 0.25,
        "noise_floor": 0.25,
        "fixed_seed_variance": y.var(),
    }
    results = [check(two_parts, y, permutations=20, replicates=3, seed=seed) for seed in range(120)]
    for name, expected in truth.items():
        values, errors = np.array([(getattr(one, name), getattr(one, f"{name}_se")) for one in results]).T
        assert abs(values.mean() - expected) < 3.5 * stats.sem(values), name
        # The error is never put below that of normal data, so these light tails make it cautious.
        assert 0.8 < errors.mean() / values.std() < 2, name
    assert np.mean([one.order_variance_bound >= y.var() for one in results]) >= 0.95


def test_level_holds_under_monte_carlo_noise():
    results = [check(rules.sampled_mean, Y[:5], permutations=10, seed=seed) for seed in range(100)]
    alarms = sum(result.p_value < 0.05 for result in results)
    assert alarms <= stats.binom(100, 0.05).ppf(0.995)
    assert 0.4 < np.mean([result.p_value for result in results]) < 0.6


def test_verdicts_follow_the_bound_and_then_the_test():
    assert check(partial(rules.sampled_mean, draws=2000), Y[:5], seed=0).verdict == "exchangeable"
    assert check(rules.jittered(rules.normal_mean, 1e-9), Y, seed=0).verdict == "exchangeable"
    assert check(rules.plug_in, Y, tolerance=100, seed=0).verdict == "exchangeable"
    noisy = check(two_parts, np.zeros(3), permutations=10, seed=0)
    assert noisy.verdict == "inconclusive"
    assert "more permutations" in noisy.summary()


def test_the_summary_says_whether_order_matters_and_how_much():
    tempered = check(partial(rules.sampled_mean, power=0.7, draws=1000), Y, tolerance=1, seed=0)
    assert (tempered.verdict, tempered.p_value < 0.05) == ("exchangeable", True)
    assert "Order does have an effect, but its variance is below the tolerance of 1." in repr(tempered)
    assert "lower tolerance" in repr(tempered)
    assert check(rules.plug_in, Y, seed=0, tolerance=1e-4).verdict == "not exchangeable"
    variance = check(rules.plug_in, Y, seed=0).order_variance
    for rule, y, options, expected in [
        (rules.plug_in, Y, {}, "Order has an effect, and its variance is above"),
        (rules.plug_in, Y, {"tolerance": variance}, "though its variance may be below"),
        (rules.normal_mean, Y, {}, "No effect of order was found, and any that there is lies below"),
        (two_parts, np.zeros(3), {}, "No effect of order was found, but there may be one above"),
        (two_parts, Y, {"replicates": 1}, "was not tested"),
    ]:
        assert expected in repr(check(rule, y, seed=0, **options))


def test_the_effect_per_row_divides_each_data_set_by_its_own_length():
    datasets = [Y[:3], Y[:5]]
    variances = [
        np.var([rules.step_scores(rules.plug_in, y, None, o)[1:].sum() for o in permutations(range(len(y)))])
        for y in datasets
    ]
    both = check_many(rules.plug_in, datasets, exact=True, skip_first=True)
    assert both.order_variance_per_row == pytest.approx(np.mean(np.divide(variances, [2, 4])))
    one = check(rules.plug_in, Y[:5], seed=0)
    assert (one.order_variance_per_row, one.order_variance_per_row_se) == (
        one.order_variance / 5,
        one.order_variance_se / 5,
    )
    assert f"{one.order_variance / 5:.5g}" in repr(one)


def test_a_noisy_estimate_of_an_exchangeable_joint_is_not_taken_for_an_effect_of_order():
    """The joint is 1 on average in every ordering, but far noisier in those that begin with one row."""

    def scores(X, y, seed):
        sd = 0.8 if y[0] == 0 else 0.15
        return np.random.default_rng(seed).normal(-(sd**2) / 2 / len(y), sd / len(y) ** 0.5, len(y))

    results = [check(from_sequence(scores), np.arange(8), permutations=30, seed=seed) for seed in range(150)]
    assert sum(result.p_value < 0.05 for result in results) <= stats.binom(150, 0.05).ppf(0.995)


def test_a_plain_effect_is_found_in_a_few_orderings_and_in_a_rare_one():
    few = check(rules.jittered(rules.recency, 0.01), Y, permutations=4, replicates=2, seed=0)
    assert few.verdict == "not exchangeable"

    def rare(X, y, seed):
        return np.random.default_rng(seed).normal(0, 0.05, len(y)) - 0.1 * (y[0] == 0)

    results = [check(from_sequence(rare), np.arange(30), seed=seed) for seed in range(8)]
    # One ordering in 50 that begins with the row gives a variance of 3² / 50.
    assert {result.verdict for result in results if result.order_variance > 0.1} == {"not exchangeable"}


def test_a_rule_that_is_bayesian_for_each_seed_has_no_fixed_seed_variance():
    def random_prior(X_past, y_past, X_next, seed):
        centre = np.random.default_rng(seed).normal()
        plain = rules.normal_mean(X_past, y_past - centre, X_next, seed)
        return rules.Normal(plain.mean + centre, plain.variance)

    result = check(random_prior, Y, permutations=12, seed=0)
    assert result.fixed_seed_variance < 1e-18
    assert result.noise_floor > 0.1


def test_one_replicate_tests_only_a_rule_that_ignores_its_seed():
    plain = check(rules.recency, Y, replicates=1, seed=0)
    assert (plain.verdict, plain.noise_floor) == ("not exchangeable", 0)
    assert plain.log_joint_variance == pytest.approx(check(rules.recency, Y, seed=0).log_joint_variance)
    seeded = check(rules.jittered(rules.recency, 0.1), Y, replicates=1, seed=0)
    assert np.isnan([seeded.noise_floor, seeded.p_value]).all()
    assert seeded.verdict == "inconclusive"
    assert "replicates=2" in seeded.summary()


def test_the_faulty_step_is_blamed():
    def faulty(X_past, y_past, X_next, seed):
        return rules.Normal(0.0, 1e6 if len(y_past) == 3 else 1.0)

    result = check(rules.jittered(faulty, 0.02), Y, permutations=100, seed=0)
    shares = result.steps["contribution"]
    assert shares.sum() == pytest.approx(result.order_variance)
    assert shares[4] > 0.8 * shares.sum()
    assert "contribute most: 4 (" in str(result)


def test_several_data_sets_are_averaged():
    datasets = [(Y[:4], X[:4]), (Y[4:9], X[4:9]), (Y[7:], X[7:])]
    variances = [brute_force(plug_in_regression, *dataset)[1].sum(axis=1).var() for dataset in datasets]
    exact = check_many(plug_in_regression, datasets, exact=True)
    np.testing.assert_allclose(exact.datasets["log_joint_variance"], variances)
    assert exact.log_joint_variance == pytest.approx(np.mean(variances))
    assert exact.log_joint_variance_se == pytest.approx(stats.sem(variances))
    assert exact.steps["contribution"].sum() == pytest.approx(np.mean(variances))

    sampled = check_many(plug_in_regression, iter(datasets), permutations=100, replicates=2, seed=0)
    each = sampled.datasets
    assert (abs(each["log_joint_variance"] - variances) < 3 * each["log_joint_variance_se"]).all()
    assert sampled.p_value < 0.001


def test_one_data_set_is_the_same_either_way():
    options = {"permutations": 5, "seed": 3}
    single, many = check(rules.sampled_mean, Y, **options), check_many(rules.sampled_mean, [Y], **options)
    assert rules.figures(single) == rules.figures(many)
    assert single.log_joint_mean != check(rules.sampled_mean, Y, permutations=5, seed=4).log_joint_mean


def test_scipy_distributions_of_either_kind_serve():
    y = [1, 0, 1]
    expected = np.log(0.3 * 0.7 * 0.3)
    for answer in (stats.bernoulli(0.3), stats.Binomial(n=1, p=0.3)):
        assert check(lambda *_, a=answer: a, y, permutations=2).log_joint_mean == pytest.approx(expected)
    result = check(lambda *_: stats.Normal(), y, permutations=2)
    assert result.log_joint_mean == pytest.approx(stats.norm.logpdf(y).sum())


def test_plot_puts_each_rule_at_its_figures():
    run = partial(check_many, datasets=[Y[:6], Y[6:]], permutations=8, seed=0)
    results = {"Bayes": run(rules.normal_mean), "recency": run(rules.recency)}
    ax = plot(results, baseline=-5.0)
    for result, marks in zip(results.values(), ax.containers, strict=True):
        expected = [[-5 - result.log_joint_mean, result.fixed_seed_variance]]
        np.testing.assert_allclose(marks.lines[0].get_xydata(), expected)
        assert ax.get_ylim()[0] < result.fixed_seed_variance < ax.get_ylim()[1]
    assert {"Bayes", "recency"} < {text.get_text() for text in ax.get_legend().get_texts()}
    plt.close(ax.figure)
    with pytest.raises(TypeError, match="results must be a dict"):
        plot(list(results.values()))


@pytest.mark.parametrize(("terminal", "shown"), [(True, "72/72"), (False, "Fits: 72 of 72")])
def test_only_a_long_run_shows_progress(monkeypatch, terminal, shown):
    screen = io.StringIO()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "Console", partial(progress.Console, file=screen, force_terminal=terminal))
    for seconds, expected in [(1e9, False), (0.0, True)]:
        monkeypatch.setattr(progress, "_BAR_SECONDS", seconds)
        monkeypatch.setattr(progress, "_LOG_SECONDS", seconds)
        check(rules.plug_in, Y, permutations=2, replicates=2)
        assert (shown in screen.getvalue()) == expected
