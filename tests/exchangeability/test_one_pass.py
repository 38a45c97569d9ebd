"""`from_sequence`, `from_online` and `order_averaged`."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import forest, linear_model, naive_bayes, optim, preprocessing, tree
from scipy import special, stats
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier

from predcp import exchangeability as ex
from tests.exchangeability import rules

RNG = np.random.default_rng(0)
X, REAL = RNG.normal(size=(9, 2)), RNG.normal(size=9)
COIN, THREE = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0]), np.arange(9) % 3
check = partial(ex.check, permutations=4, replicates=2, seed=0)


def urn_scores(X, y, seed):
    """Three colours, and one ball of each to begin with."""
    drawn = np.eye(3)[y].cumsum(axis=0)
    return np.log(drawn[np.arange(len(y)), y] / (3 + np.arange(len(y))))


class Urn:
    updates = 0

    def __init__(self):
        self.balls = np.ones(3)

    def add(self, colour):
        Urn.updates += 1
        self.balls[colour] += 1


class RiverUrn(Urn):
    def learn_one(self, x, y):
        self.add(y)

    def predict_proba_one(self, x):
        return dict(enumerate(self.balls / self.balls.sum()))


class SklearnUrn(Urn):
    def partial_fit(self, X, y, classes):
        self.add(y)

    def predict_proba(self, X):
        return np.tile(self.balls / self.balls.sum(), (len(X), 1))


URNS = [ex.from_sequence(urn_scores), *(ex.from_online(x, classes=range(3)) for x in (RiverUrn, SklearnUrn))]


def in_one_call(rule):
    return ex.from_sequence(lambda X, y, seed: rules.step_scores(rule, y, X, range(len(y)), seed))


def scores(rule, y, X=X, seed=1):
    return rules.step_scores(rule, y, X, range(len(y)), seed)


@pytest.mark.parametrize("rule", URNS)
@given(y=st.lists(st.integers(0, 2), min_size=2, max_size=12))
def test_an_urn_has_no_variance_and_its_own_evidence(rule, y):
    result = check(rule, y, replicates=1)
    evidence = special.gammaln(1 + np.bincount(y)).sum() + special.gammaln(3) - special.gammaln(3 + len(y))
    assert result.log_joint_mean == pytest.approx(evidence, abs=1e-12)
    assert result.log_joint_variance < 1e-24
    assert (result.verdict, result.p_value, result.outside_mass) == ("exchangeable", 1, None)


@pytest.mark.parametrize("rule", URNS)
def test_single_predictions_serve_the_other_checks(rule):
    assert ex.dutch_book(rule, range(3), 3).expected_loss == 0
    assert check(rule, THREE[:4], exact=True).log_joint_variance < 1e-24
    assert check(ex.ensemble([rule] * 2), THREE).verdict == "exchangeable"


@pytest.mark.parametrize("skip_first", [False, True])
@pytest.mark.parametrize(
    ("rule", "features"), [(rules.jittered(rules.recency, 0.1), None), (rules.regression, X)]
)
def test_a_sequence_gives_the_figures_of_its_steps(rule, features, skip_first):
    found, expected = (check(x, REAL, features, skip_first=skip_first) for x in (in_one_call(rule), rule))
    assert rules.figures(found) == rules.figures(expected)
    np.testing.assert_array_equal(scores(in_one_call(rule), REAL, features), scores(rule, REAL, features))


def test_a_sequence_is_called_once_for_each_run_and_resumes(tmp_path):
    counted = rules.Counted(urn_scores, stop_at=11)
    with pytest.raises(KeyboardInterrupt):
        check(ex.from_sequence(counted), THREE, cache=tmp_path)
    counted.stop_at = None
    found = check(ex.from_sequence(counted), THREE, cache=tmp_path)
    # One is made again, to check the cache, and each check first makes four to test for looking ahead.
    assert counted.calls == 4 * 3 + 1 + 2 * 4
    with ThreadPoolExecutor(2) as executor:
        assert rules.figures(found) == rules.figures(check(URNS[0], THREE, executor=executor))


@pytest.mark.parametrize("wrap", [lambda x: x, ex.order_averaged, lambda x: ex.ensemble([x])])
@pytest.mark.parametrize(
    "run",
    [
        partial(ex.check_cid, y=THREE),
        partial(ex.martingale_posterior, y=THREE, statistic=np.mean),
        ex.check_stationary,
        ex.check_spreadable,
    ],
)
def test_the_checks_that_simulate_refuse_a_sequence_at_once(run, wrap):
    counted = rules.Counted(urn_scores)
    with pytest.raises(TypeError, match=r"from_sequence.*cannot draw.*Use check or dutch_book"):
        run(wrap(ex.from_sequence(counted)))
    assert counted.calls == 0


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda X, y, seed: np.zeros(len(y) - 1), r"ordering 0 of data set 0.*shape \(8,\) for 9 row"),
        (lambda X, y, seed: 0.0, "one log density for each row"),
        (lambda X, y, seed: np.where(np.arange(9) == 4, np.nan, 0), "ordering 0, step 5 .* NaN"),
        (lambda X, y, seed: y.sort(), "read-only"),
    ],
)
def test_a_bad_sequence_is_named_with_its_place(f, message):
    with pytest.raises(ex.RuleError, match=message):
        check(ex.from_sequence(f), THREE)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    "mean",
    [
        lambda X, y: y.mean(),
        lambda X, y: np.append(y[1:], 0),
        lambda X, y: y.cumsum() / y.std() / 9,
        lambda X, y: X[::-1, 0],
    ],
)
@pytest.mark.parametrize("y", [REAL, np.array([1, 0, 0, 1, 1, 1, 1, 1, 0])])
def test_a_sequence_that_reads_later_rows_is_refused(y, mean, noise):
    def f(X, y, seed):
        return stats.norm.logpdf(y, mean(X, y)) + np.random.default_rng(seed).normal(0, noise, len(y))

    with pytest.raises(ValueError, match=r"score of row \d changed when only later rows did"):
        check(ex.from_sequence(f), y, X)


@given(st.lists(st.integers(0, 1), min_size=2, max_size=12), st.integers(1, 30))
def test_a_sequence_is_not_refused_for_its_noise_or_for_scaling_all_of_x(y, draws):
    def f(X, y, seed):  # How many random numbers a draw takes depends on the counts.
        heads, past = y.cumsum() - y, np.arange(len(y))
        p = np.random.default_rng(seed).beta(1 + heads, 1 + past - heads, (draws, len(y))).mean(axis=0)
        p = special.expit(special.logit(p) + X[:, 0] / X.std())
        return np.log(np.where(y, p, 1 - p))

    assert np.isfinite(check(ex.from_sequence(f), y, np.arange(len(y))).log_joint_mean)


def test_a_sequence_may_give_zero_probability_and_skip_a_first_score():
    with pytest.warns(UserWarning, match="zero probability.*row 2"):
        check(ex.from_sequence(lambda X, y, seed: np.where(y == 2, -np.inf, 0)), THREE[:3])
    assert (
        check(ex.from_sequence(lambda X, y, seed: [np.nan, -1]), [0, 1], skip_first=True).log_joint_mean == -1
    )


@pytest.mark.parametrize("rule", URNS[1:])
def test_an_online_learner_has_one_update_a_step(rule, monkeypatch):
    Urn.updates = 0
    check(rule, np.arange(40) % 3)
    assert Urn.updates == 4 * 3 * 39
    Urn.updates = 0
    check(ex.ensemble([rule] * 2), np.arange(40) % 3)
    assert Urn.updates == 2 * 4 * 3 * 39
    Urn.updates = 0
    monkeypatch.setattr(ex._cid, "PATHS", 10)
    draws = ex.martingale_posterior(rule, [0], statistic=np.mean, draws=60, horizon=40, seed=0)
    assert 60 * 40 <= Urn.updates < 60 * 40 + 400  # The rest test the rule.
    assert abs(draws.mean() - 0.75 * 40 / 41) < 3.5 * stats.sem(draws)


def test_scikit_learn_is_taught_as_its_user_would():
    make = partial(SGDClassifier, "log_loss", alpha=0.5, shuffle=False)
    model, expected = make(), [np.log(1 / 3)]
    for i in range(1, 9):
        model.partial_fit(X[[i - 1]], THREE[[i - 1]], classes=[0, 1, 2])
        expected.append(np.log(model.predict_proba(X[[i]])[0, THREE[i]]))
    np.testing.assert_allclose(scores(ex.from_online(make, classes=[2, 0, 1]), THREE), expected)

    model, expected = SGDRegressor(), [stats.norm(0, 3).logpdf(REAL[0])]
    for i in range(1, 9):
        mean = model.partial_fit(X[[i - 1]], REAL[[i - 1]]).predict(X[[i]])[0]
        expected.append(stats.norm(mean, 0.5).logpdf(REAL[i]))
    rule = ex.from_online(SGDRegressor, sd=0.5, fallback=stats.norm(0, 3))
    np.testing.assert_allclose(scores(rule, REAL), expected)


def test_river_is_taught_as_its_user_would():
    def make():
        return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(0.5))

    model, expected = make(), []
    for (a, b), label in zip(X, COIN.astype(bool), strict=True):
        expected.append(np.log(model.predict_proba_one({"a": a, "b": b})[label]))
        model.learn_one({"a": a, "b": b}, label)
    np.testing.assert_allclose(
        scores(ex.from_online(make, classes=[0, 1], columns=["a", "b"]), COIN), expected
    )


@pytest.mark.parametrize("piped", [False, True])
def test_rivers_bayesian_regression_is_exchangeable(piped):
    model = linear_model.BayesianLinearRegression(alpha=2, beta=4)
    rule = ex.from_online((lambda x: {"b": x["x1"]}) | model if piped else model)
    result, used = check(rule, REAL, pd.DataFrame(X)), X[:, 1:] if piped else X
    evidence = stats.multivariate_normal(cov=used @ used.T / 2 + np.eye(9) / 4).logpdf(REAL)
    assert result.log_joint_mean == pytest.approx(evidence, abs=1e-9)
    assert result.verdict == "exchangeable"


def test_a_class_that_river_has_not_seen_gets_some_probability():
    rule = ex.from_online(tree.HoeffdingTreeClassifier, classes=range(3))
    for past, expected in [([], [1 / 3] * 3), ([2, 2], [0.2, 0.2, 0.6])]:
        answer = rule(X[: len(past)], np.array(past, int), X[:3], 0)
        np.testing.assert_allclose(np.exp(answer.logpmf(np.arange(3))), expected)


@pytest.mark.filterwarnings("ignore:.*zero probability")
@pytest.mark.parametrize(
    "factory",
    [
        lambda: MLPClassifier(3),
        lambda seed: MLPClassifier(3, random_state=seed),
        lambda: (
            preprocessing.StandardScaler()
            | linear_model.LogisticRegression(initializer=optim.initializers.Normal())
        ),
        partial(forest.ARFClassifier, 2),
        forest.ARFClassifier(2),
    ],
)
def test_the_seed_reaches_a_learner_and_nothing_else(factory):
    rule, state = ex.from_online(factory, classes=[0, 1]), rules.process_state()
    found = [scores(rule, COIN, seed=seed) for seed in (1, 1, 2)]
    np.testing.assert_array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])
    assert rules.process_state() == state
    stepwise = check(lambda *arguments: rule(*arguments), COIN[:5], X[:5], permutations=2)
    np.testing.assert_equal(
        rules.figures(check(rule, COIN[:5], X[:5], permutations=2)), rules.figures(stepwise)
    )


def test_what_a_factory_shares_is_never_taught(tmp_path):
    optimiser = optim.Adam(0.5)
    shared, apart = (
        check(ex.from_online(make, classes=[0, 1]), COIN, X, cache=tmp_path)
        for make in (
            lambda: linear_model.LogisticRegression(optimiser),
            lambda: linear_model.LogisticRegression(optim.Adam(0.5)),
        )
    )
    assert rules.figures(shared) == rules.figures(apart)
    assert optimiser.n_iterations == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:.*zero probability")
def test_a_learner_that_needs_some_rows_first():
    y = np.arange(30) % 2
    rows = np.random.default_rng(0).normal(size=(30, 1))
    with pytest.raises(ex.RuleError, match=r"step 2 .* a larger min_rows"):
        check(ex.from_online(GaussianNB, classes=[0, 1]), y, rows)
    assert np.isfinite(check(ex.from_online(GaussianNB, classes=[0, 1], min_rows=12), y, rows).log_joint_mean)


@pytest.mark.parametrize(
    ("factory", "options", "y", "message"),
    [
        (3, {}, COIN, "factory must be"),
        (LogisticRegression, {"classes": [0, 1]}, COIN, "use from_sklearn"),
        (naive_bayes.GaussianNB, {}, COIN, "classes is needed"),
        (SGDClassifier, {"classes": [0, 1]}, COIN, 'loss="log_loss"'),
        (SGDRegressor, {}, REAL, "sd is needed"),
        (SGDRegressor, {"sd": 1}, REAL, "Give from_online a fallback"),
        (SGDRegressor, {"sd": 1, "fallback": 0.5}, REAL, "fallback must be"),
        (lambda: preprocessing.StandardScaler() | linear_model.LinearRegression(), {}, REAL, "sd is needed"),
        (RiverUrn, {"classes": range(3), "sd": 1}, THREE, "is a classifier"),
        (RiverUrn, {"classes": range(3)}, THREE + 1, "met y = 3"),
        (RiverUrn, {"classes": range(3), "columns": ["a"]}, THREE, "1 names in columns"),
        (linear_model.LogisticRegression, {"classes": [1, 2]}, COIN + 1, "code y as 0 and 1"),
    ],
)
def test_bad_input_to_an_online_rule(factory, options, y, message):
    with pytest.raises((TypeError, ValueError, ex.RuleError), match=message):
        check(ex.from_online(factory, **options), y, X)


def test_the_average_over_every_ordering_of_a_short_past():
    orders = map(list, itertools.permutations(range(4)))
    expected = np.mean([np.exp(rules.recency(None, REAL[order], None, 0).logpdf(0.3)) for order in orders])
    assert np.exp(ex.order_averaged(rules.recency, 24)(None, REAL[:4], None, 0).logpdf(0.3)) == pytest.approx(
        expected
    )


def test_sampled_orderings_are_uniform():
    rule, past = ex.order_averaged(rules.markov_coin, 5), np.array([0, 0, 0, 1, 1, 1, 1, 1])
    heads = np.exp([rule(None, past, None, seed).logpdf(1) for seed in range(400)])
    assert abs(heads.mean() - (0.15 + 0.7 * 5 / 8)) < 3.5 * stats.sem(heads)
    assert heads.var() == pytest.approx(0.7**2 * 15 / 64 / 5, rel=0.25)


@given(st.permutations(range(8)))
def test_the_average_ignores_the_order_of_its_past(order):
    def last_row(X_past, y_past, X_next, seed):
        return rules.Normal(X_next @ X_past[-1] * y_past[-1], 1.0)

    rule, rows = ex.order_averaged(last_row, 3), X.round()
    found, expected = (rule(rows[o], COIN[o], X[7:], 5).logpdf(REAL[7:]) for o in (order, range(8)))
    np.testing.assert_array_equal(found, expected)


def test_averaging_leaves_bayes_alone_and_need_not_make_a_rule_bayesian():
    found, expected = (check(x, REAL, X) for x in (ex.order_averaged(rules.regression, 3), rules.regression))
    assert found.log_joint_mean == pytest.approx(expected.log_joint_mean)
    # The Markov chain becomes 0.15 + 0.7 × the share of heads, under which HHT and HTH differ.
    book = ex.dutch_book(ex.order_averaged(rules.markov_coin), [0, 1], 3)
    assert book.table.q[1, 1, 0] == pytest.approx(0.5 * 0.85 * 0.15)
    assert book.table.q[1, 0, 1] == pytest.approx(0.5 * 0.15 * 0.5)
    assert check(ex.order_averaged(rules.markov_coin), COIN[:4], exact=True).fixed_seed_variance > 0.01
