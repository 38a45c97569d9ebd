import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from predcp.exchangeability import RuleError, check, check_many
from tests.exchangeability import rules

Y = np.array([1.0, 0.0, 0.0, 1.0, 1.0])
X = np.array([[1.0, 0.0], [2.0, 1.0], [0.0, 1.0], [-1.0, 0.0], [3.0, 1.0]])
INDEX = [9, 3, 3, "a", 0]


class Panic(BaseException):
    pass


def throw(error):
    raise error


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda: throw(Panic("out of bounds")), "raised Panic: out of bounds"),
        (lambda: stats.norm(np.nan), "log density of NaN"),
        (lambda: stats.beta(0.5, 0.5), r"log density of \+inf"),
        (lambda: stats.norm(np.zeros(3)), r"shape \(3,\) for 1 row"),
        (lambda: 0.5, "float, which has no logpdf or logpmf"),
    ],
)
def test_a_failure_names_the_ordering_and_the_step(answer, message, exact):
    def rule(X_past, y_past, X_next, seed):
        return answer() if len(y_past) == 2 else stats.norm()

    with pytest.raises(RuleError, match=rf"ordering 0, step 3 .*from rows \[\d, \d\].*{message}"):
        check(rule, Y, exact=exact)


def test_a_rule_that_does_not_broadcast_is_refused():
    def column(X_past, y_past, X_next, seed):
        return stats.norm(X_next[:, :1])

    with pytest.raises(RuleError, match=r"step 2 of the orderings that begin with rows \[4\].*\(4, 4\)"):
        check(column, Y, X, exact=True)


def test_a_rule_cannot_change_the_data():
    def sorts(X_past, y_past, X_next, seed):
        y_past.sort()

    with pytest.raises(RuleError, match="read-only"):
        check(sorts, Y)
    assert Y.flags.writeable


def no_prior_for_tails(X_past, y_past, X_next, seed):
    return rules.Coin(0.5 if len(y_past) else 1.0)


@pytest.mark.parametrize("options", [{}, {"replicates": 1}, {"exact": True}])
def test_zero_probability_in_some_orderings(options):
    with pytest.warns(
        UserWarning, match=r"zero probability to an observed value: row [12] .* step 1"
    ) as caught:
        result = check(no_prior_for_tails, Y, seed=0, **options)
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.log_joint_mean, result.log_joint_variance, result.noise_floor) == (-np.inf, np.inf, 0)
    assert result.verdict == "not exchangeable"
    assert set(result.zero_probability["row"]) == {1, 2}
    assert set(result.zero_probability["step"]) == {1}
    assert "zero probability" in result.summary()
    assert not result.datasets.isna().any(axis=None)


@pytest.mark.parametrize("exact", [False, True])
def test_zero_probability_in_every_ordering_decides_nothing(exact):
    with pytest.warns(UserWarning, match="zero probability") as caught:
        result = check_many(lambda *_: rules.Coin(1.0), [[1, 1], Y], exact=exact, seed=0)
    assert len(caught) == 1
    assert (result.verdict, result.log_joint_variance) == ("inconclusive", np.inf)
    assert set(result.zero_probability["dataset"]) == {1}
    assert not result.steps.isna().any(axis=None)


@pytest.mark.parametrize(
    ("y", "features"),
    [
        (Y.tolist(), X.tolist()),
        (Y.astype(np.uint8), X.astype(np.int8)),
        (Y.astype(bool), np.asfortranarray(X)),
        (Y[:, None], sparse.csr_array(X)),
        (pd.Series(Y, INDEX), pd.DataFrame(X, INDEX[::-1])),
        (pd.Series(Y, dtype="Int64"), pd.DataFrame(X).astype({0: "Int64", 1: "boolean"})),
        (pd.Series(Y, dtype="boolean"), pd.DataFrame(X, dtype="Float32")),
        (pd.DataFrame({"y": Y}), X),
        (pd.Series(Y.astype(int), dtype="category"), X),
    ],
)
def test_data_as_people_hold_it(y, features):
    def rule(X_past, y_past, X_next, seed):
        return rules.Normal(100 * X_next[:, 0] ** 2 - (-y_past[-1:]).sum() * X_next[:, 1], 1.0)

    found, clean = check(rule, y, features, permutations=4, seed=0), check(rule, Y, X, permutations=4, seed=0)
    assert rules.figures(found) == rules.figures(clean)


@pytest.mark.parametrize("y", [[2, 0, 2], pd.Series([2, 0, 2], dtype="Int64")])
def test_integer_labels_can_be_counted(y):
    def dirichlet(X_past, y_past, X_next, seed):
        return stats.rv_discrete(
            values=(range(3), (np.bincount(y_past, minlength=3) + 1) / (len(y_past) + 3))
        )

    assert check(dirichlet, y, permutations=2).log_joint_mean == pytest.approx(np.log(1 / 3 * 1 / 4 * 2 / 5))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"rule": "normal"}, TypeError, "rule must be a function"),
        ({"y": [1.0]}, ValueError, "y has 1 value"),
        ({"y": []}, ValueError, "y has 0 value"),
        ({"y": [1.0, None]}, ValueError, "y has missing"),
        ({"y": ["a", "b"]}, TypeError, "y must hold numbers"),
        ({"y": X}, ValueError, "y must be a vector"),
        ({"X": X[:3]}, ValueError, "X has 3 rows, but y has 5"),
        ({"X": X * np.nan}, ValueError, "X has missing"),
        ({"permutations": 1}, ValueError, "permutations must be at least 2"),
        ({"replicates": 2.5}, TypeError, "replicates must be a whole number"),
        ({"level": 0.95}, ValueError, "level must lie"),
        ({"level": 1e-9}, ValueError, "level must be at least"),
        ({"tolerance": 0}, ValueError, "tolerance must lie"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"executor": 2}, TypeError, "executor must be"),
        ({"cache": True}, TypeError, "cache must be the path"),
        ({"cache": __file__}, ValueError, "cache: cannot use"),
        ({"y": np.zeros(17), "exact": True}, ValueError, "limit is 16 rows"),
        ({"y": np.zeros(10**6), "exact": True}, ValueError, "limit is 16 rows"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(arguments, error, message):
    with pytest.raises(error, match=message):
        check(**{"rule": lambda *_: 1 / 0, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ([], "datasets is empty"),
        ([Y, (X, Y)], r"datasets\[1\]: y must be a vector"),
        ({"a": Y}, "must be a list"),
    ],
)
def test_bad_data_sets_are_refused(datasets, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check_many(rules.plug_in, datasets)
