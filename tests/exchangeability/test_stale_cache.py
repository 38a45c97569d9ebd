"""A cache gives what a run without one would, after the rule has changed or the file has been damaged."""

import functools
import importlib
import json
import sqlite3
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from predcp import exchangeability as ex
from predcp.exchangeability import _cache, _cid
from tests.exchangeability import rules
from tests.exchangeability.rules import Counted, figures

pytestmark = pytest.mark.filterwarnings("error:cache")

Y = np.random.default_rng(0).normal(size=8)
check = partial(ex.check, y=Y, permutations=4, replicates=2, seed=0)
noticed = partial(pytest.warns, UserWarning, match="no longer gives the fits")
hidden = partial(Counted, key="the same key")


def shifted(when, by=0.5):
    def rule(X_past, y_past, X_next, seed):
        plain = rules.normal_mean(X_past, y_past, X_next, seed)
        return rules.Normal(plain.mean + by * when(y_past, X_next), plain.variance)

    return rule


def execute(folder, statement, *values):
    with closing(sqlite3.connect(folder / "fits-v1.sqlite")) as database, database:
        return database.execute(statement, values).fetchall()


def as_released(folder):
    execute(folder, "DELETE FROM entries WHERE key LIKE 'seal%'")


RULE = """
from scipy import stats
def rule(X_past, y_past, X_next, seed):
    from .helpers import centre
    return stats.norm(centre(y_past))
"""


@pytest.mark.parametrize("place", ["project", "site-packages"])
def test_an_edit_behind_a_relative_import_or_in_a_package_with_no_version(tmp_path, monkeypatch, place):
    (package := tmp_path / place / "my_rules").mkdir(parents=True)
    (package / "__init__.py").write_text(RULE)
    monkeypatch.syspath_prepend(package.parent)

    def verdict(centre):
        (package / "helpers.py").write_text(f"def centre(y): return {centre}")
        try:
            return check(importlib.import_module("my_rules").rule, y=Y[:4], cache=tmp_path).verdict
        finally:
            del sys.modules["my_rules"], sys.modules["my_rules.helpers"]

    assert verdict("0") == "exchangeable"
    with noticed():
        assert verdict("y[-1:].sum()") == "not exchangeable"


def test_a_key_that_was_copied_to_a_wrapper(tmp_path):
    inner = shifted(lambda *_: 0)
    inner.cache_key = "first version"
    wrapper = functools.wraps(inner)(lambda X, y, *rest: inner(X, y[-1:], *rest))
    assert check(inner, cache=tmp_path).verdict == "exchangeable"
    with noticed():
        assert check(wrapper, cache=tmp_path).verdict == "not exchangeable"


EDITS = {f"{n} rows": lambda y, X, n=n: len(y) == n for n in range(len(Y))}
EDITS |= {f"row {row}": lambda y, X, row=row: X[0, 0] == row for row in range(len(Y))}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_one_length_of_past_or_to_one_row(tmp_path, edit):
    run, rule = partial(check, X=np.arange(len(Y))), shifted(EDITS[edit])
    run(hidden(rules.normal_mean), cache=tmp_path)
    with noticed():
        assert figures(run(hidden(rule), cache=tmp_path)) == figures(run(rule))
    assert figures(run(again := hidden(rule), cache=tmp_path)) == figures(run(rule))
    assert again.calls == 2 * len(Y)


COINS = [0, 1, 1, 0, 1, 1, 1]
CHECKS = {
    "exact": lambda *rule, **options: figures(ex.check(*rule, COINS, exact=True, **options)),
    "many": lambda *rule, **options: figures(
        ex.check_many(*rule, [[0, 1], COINS, [1, 0]], permutations=4, **options)
    ),
    "cid": partial(ex.check_cid, y=COINS, paths=40, horizon=1),
    "stationary": partial(ex.check_stationary, paths=40),
    "spreadable": partial(ex.check_spreadable, paths=40),
    "book": lambda *rule, **options: ex.dutch_book(*rule, [0, 1], 6, **options).table["bet"].tolist(),
    "posterior": lambda *rule, **options: ex.martingale_posterior(
        *rule, [1, 0], statistic=np.mean, draws=30, horizon=10, **options
    ).tolist(),
}


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.filterwarnings("ignore:The rule is not conditionally")
def test_every_check_repeats_few_fits_yet_notices_an_edit_to_long_pasts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(_cid, "PATHS", 20)
    run = partial(CHECKS[name], seed=0)
    first, again = hidden(rules.beta_bernoulli), hidden(rules.beta_bernoulli)
    before = run(first, cache=tmp_path)
    assert run(again, cache=tmp_path) == before
    assert again.calls < first.calls / 5

    def edited(X_past, y_past, X_next, seed):
        return rules.Coin(0.1) if len(y_past) >= 5 else rules.beta_bernoulli(X_past, y_past, X_next, seed)

    with noticed():
        assert run(hidden(edited), cache=tmp_path) == run(edited) != before


def test_an_edit_that_does_not_show_on_a_constant_past(tmp_path):
    def edited(X_past, y_past, X_next, seed):
        return rules.Coin(0.5 if len(set(y_past)) < 2 else 0.2 + 0.6 * y_past[-1])

    run = partial(ex.dutch_book, outcomes=[0, 1], n=3, cache=tmp_path)
    assert run(hidden(lambda *_: rules.Coin(0.5))).expected_loss == 0
    with noticed():
        assert run(hidden(edited)).expected_loss > 0


@pytest.mark.parametrize("stop_at", [3, 7, 20])
def test_an_edit_after_an_interruption(tmp_path, stop_at):
    with pytest.raises(KeyboardInterrupt):
        check(hidden(rules.normal_mean, stop_at), cache=tmp_path)
    with noticed(), pytest.raises(KeyboardInterrupt):
        check(hidden(rules.recency, 2 * len(Y)), cache=tmp_path)
    assert figures(check(hidden(rules.recency), cache=tmp_path)) == figures(check(rules.recency))


def test_stale_fits_go_even_if_the_run_that_noticed_did_not_need_them_and_sound_ones_stay(tmp_path):
    run = partial(check, cache=tmp_path)
    run(hidden(rules.normal_mean), replicates=4)
    run(hidden(rules.recency), y=-Y)
    with noticed():
        run(hidden(rules.recency), permutations=10)
    options = {"permutations": 10, "replicates": 4}
    assert figures(run(hidden(rules.recency), **options)) == figures(check(rules.recency, **options))
    run(kept := hidden(rules.recency), y=-Y)
    assert kept.calls == 2 * len(Y)


@pytest.mark.parametrize("stale", range(12))
def test_one_stale_entry_among_those_of_the_release(tmp_path, stale):
    for folder, rule in [("old", rules.normal_mean), ("new", rules.recency)]:
        check(hidden(rule), cache=tmp_path / folder)
        as_released(tmp_path / folder)
    row = execute(tmp_path / "old", "SELECT * FROM entries")[stale]
    execute(tmp_path / "new", "REPLACE INTO entries VALUES (?, ?)", *row)
    with noticed():
        assert figures(check(hidden(rules.recency), cache=tmp_path / "new")) == figures(check(rules.recency))


def test_rounding_is_no_edit_but_a_tiny_statistic_can_have_one(tmp_path):
    check(hidden(rules.normal_mean), cache=tmp_path)
    check(rounded := hidden(shifted(lambda *_: 1, by=1e-8)), cache=tmp_path)
    assert rounded.calls == 2 * len(Y)

    def draws(statistic):
        statistic.cache_key = "the same key"
        options = {"statistic": statistic, "draws": 3, "horizon": 2, "cache": tmp_path, "seed": 0}
        return ex.martingale_posterior(rules.normal_mean, [0.0], **options)

    draws(lambda y: 1e-9)
    with noticed():
        assert draws(lambda y: 2e-9).tolist() == [2e-9] * 3


def test_a_rule_with_randomness_of_its_own_is_told_to_use_its_seed(tmp_path):
    rng = np.random.default_rng(0)
    rule = hidden(lambda *_: rules.Normal(rng.normal(), 1.0))
    check(rule, cache=tmp_path)
    with pytest.warns(UserWarning, match="randomness from its seed"):
        check(rule, cache=tmp_path)


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize(
    "value",
    [
        None,
        b"\xff\xfe",
        '{"items": [-1.0',
        "[]",
        '{"items": [-1.0]}',
        '{"items": ["a"], "diagnostics": {}}',
        '{"items": [-1.0, null], "diagnostics": {}}',
        '{"items": [-1.0], "diagnostics": {"a": "b"}}',
        json.dumps({"items": [-1.0] * 9, "diagnostics": {}}),
    ],
)
def test_a_damaged_entry_alone_is_made_again(tmp_path, value, sealed):
    expected = figures(check(hidden(rules.recency), cache=tmp_path))
    if not sealed:
        as_released(tmp_path)
    execute(tmp_path, "UPDATE entries SET value = CAST(? AS TEXT) WHERE rowid = 5", value)
    assert figures(check(again := hidden(rules.recency), cache=tmp_path)) == expected
    assert again.calls == 3 * len(Y) + (0 if sealed else 9)


def test_a_changed_digit_is_found_and_a_damaged_seal_or_seed_does_no_harm(tmp_path):
    expected = figures(check(hidden(rules.recency), cache=tmp_path))
    execute(tmp_path, "UPDATE entries SET value = replace(value, '[-', '[-1') WHERE rowid = 5")
    execute(tmp_path, "UPDATE entries SET value = '[' WHERE rowid = 8")
    assert figures(check(hidden(rules.recency), cache=tmp_path)) == expected
    check(rules.normal_mean, cache=tmp_path, seed=None)
    execute(tmp_path, "UPDATE entries SET value = '-1.5'")
    assert check(rules.normal_mean, cache=tmp_path, seed=None).verdict == "exchangeable"


def test_a_damaged_file_gives_the_right_result_or_advice_that_works(tmp_path):
    expected, path = figures(check(hidden(rules.recency), cache=tmp_path)), tmp_path / "fits-v1.sqlite"
    sound, rng, refusals = path.read_bytes(), np.random.default_rng(0), []
    for start in [*range(0, len(sound), 1024), 4000]:
        path.write_bytes(sound[:start] + rng.bytes(40) + sound[start + 40 :])
        try:
            found = check(hidden(rules.recency), cache=tmp_path)
        except ValueError as error:
            refusals.append(str(error))
            path.unlink()
            found = check(hidden(rules.recency), cache=tmp_path)
        assert figures(found) == expected
    assert refusals
    assert all(str(path) in message and "delete it" in message for message in refusals)


def test_damage_during_a_run_is_named(tmp_path, monkeypatch):
    def rule(*arguments):
        if len(arguments[1]) == 3:
            (tmp_path / "fits-v1.sqlite").write_bytes(b"damage" * 4000)
        return rules.normal_mean(*arguments)

    monkeypatch.setattr(_cache, "_SAVE_SECONDS", 0)
    with pytest.raises(ValueError, match=r"cache: cannot use .* delete it"):
        check(hidden(rule), cache=tmp_path)
