import functools
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from predcp.exchangeability import check, check_cid, dutch_book
from predcp.exchangeability._fingerprint import fingerprint
from tests.exchangeability import rules
from tests.exchangeability.rules import Counted

Y = np.random.default_rng(0).normal(size=5)


@pytest.mark.parametrize("exact", [False, True])
def test_an_interrupted_run_resumes_and_repeats_few_fits(tmp_path, exact):
    run = functools.partial(check, y=Y, permutations=4, exact=exact, seed=0)
    whole, first, rest, again = (Counted(rules.sampled_mean, stop) for stop in (None, 33, None, None))
    expected = run(whole)
    with pytest.raises(KeyboardInterrupt):
        run(first, cache=tmp_path)
    assert rules.figures(run(rest, cache=tmp_path)) == rules.figures(expected)
    audited = 5  # One of the orderings that were begun.
    assert rest.calls <= whole.calls - 33 + audited
    assert exact or rest.calls == whole.calls - 33 + audited
    assert rules.figures(run(again, cache=str(tmp_path))) == rules.figures(expected)
    assert again.calls <= whole.calls / 5


def test_an_executor_keeps_the_orderings_that_finished(tmp_path):
    run = functools.partial(check, y=Y, permutations=4, seed=0)
    with ThreadPoolExecutor(1) as executor, pytest.raises(KeyboardInterrupt):
        run(Counted(rules.sampled_mean, 33), cache=tmp_path, executor=executor)
    rest = Counted(rules.sampled_mean)
    assert rules.figures(run(rest, cache=tmp_path)) == rules.figures(run(rules.sampled_mean))
    assert rest.calls == 4 * 5 * 5 - 30 + 5


@pytest.mark.parametrize(
    "run",
    [
        functools.partial(check, y=[0, 1, 1, 0], permutations=3),
        functools.partial(check_cid, y=[0, 1], paths=10, horizon=1),
        functools.partial(dutch_book, outcomes=[0, 1], n=6),
    ],
)
def test_a_run_without_a_seed_resumes_too(tmp_path, run):
    first, second = Counted(rules.markov_coin), Counted(rules.markov_coin)
    assert str(run(first, cache=tmp_path)) == str(run(second, cache=tmp_path))
    assert first.calls / 5 > second.calls


def test_more_orderings_reuse_the_earlier_ones(tmp_path):
    check(Counted(rules.sampled_mean), Y, permutations=8, cache=tmp_path, seed=0)
    more = Counted(rules.sampled_mean)
    check(more, Y, permutations=10, cache=tmp_path, seed=0)
    assert more.calls == 2 * 5 * 5 + 8 * 5 * 5 / 10


@pytest.mark.parametrize(
    "change",
    [
        {"y": Y + np.eye(5)[3] * 1e-9},
        {"X": np.arange(5) + 1},
        {"seed": 1},
        {"skip_first": True},
        {"rule": functools.partial(rules.regression)},
    ],
)
def test_a_cache_for_something_else_is_not_used(tmp_path, change):
    def rule(X_past, y_past, X_next, seed):
        return rules.Normal(X_next[:, 0] + y_past[-1:].sum() + seed % 3, 1.0)

    arguments = {"rule": rule, "y": Y, "X": np.arange(5), "permutations": 3, "seed": 0}
    before, expected = check(**arguments, cache=tmp_path), check(**arguments | change)
    assert rules.figures(check(**arguments | change, cache=tmp_path)) == rules.figures(expected)
    assert expected.log_joint_mean != before.log_joint_mean


def defined(source):
    """As if typed into a notebook, where an edit leaves the names as they were."""
    namespace = {"__name__": "__main__", "np": np, "functools": functools, "types": types}
    exec(source, namespace)
    return namespace["rule"]


@pytest.mark.parametrize(
    "source",
    [
        "def rule(): return VALUE",
        "def rule(a=VALUE): return a",
        "def rule(*, a=VALUE): return a",
        "a = VALUE\ndef rule(): return [a for _ in 'x']",
        "a = np.zeros(5000); a[2500] = VALUE\ndef rule(): return a",
        "def helper(): return VALUE\ndef rule(): return helper() + rule()",
        "def make(a): return lambda: a\nrule = make(VALUE)",
        "rule = functools.partial(max, VALUE)",
        "rule = functools.update_wrapper(functools.partial(max, VALUE), max)",
        "@functools.cache\ndef helper(): return VALUE\ndef rule(): return helper()",
        "@np.errstate(all='ignore')\ndef rule(): return VALUE",
        "class Base:\n  @property\n  def a(self): return VALUE\nclass Rule(Base): pass\nrule = Rule()",
        "class Rule:\n  def predict(self): return self.a\nr = Rule(); r.a = {VALUE}; rule = r.predict",
        "class Rule:\n  __slots__ = ('a',)\nrule = Rule(); rule.a = VALUE",
        "settings = types.ModuleType('settings'); settings.a = VALUE\ndef rule(): return settings.a",
        "from scipy import stats\nprior = stats.norm(VALUE)\ndef rule(): return prior",
        "import pandas as pd\ntable = pd.DataFrame({'a': [VALUE], 'b': ['x']})\ndef rule(): return table",
        "from sklearn.linear_model import Ridge\nrule = Ridge(VALUE).predict",
        "rule = [np.sin, np.cos, np.mean, np.median][VALUE]",
        "rule = [np.sin, np.mean, np.median][VALUE]",
    ],
)
def test_any_edit_makes_another_rule(source):
    one, same, other = (fingerprint(defined(source.replace("VALUE", value))) for value in "112")
    assert one == same != other


def test_an_edit_to_a_module_imported_inside_the_rule_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    rule, found = defined("def rule():\n  from my_settings import a\n  return a"), set()
    for value in (1, 2):
        (tmp_path / "my_settings.py").write_text(f"a = {value}")
        found.add(fingerprint(rule))
    assert len(found) == 2


def test_a_rule_that_cannot_be_read_needs_a_key(tmp_path):
    lock = threading.Lock()

    def rule(*arguments):
        with lock:
            return rules.normal_mean(*arguments)

    with pytest.raises(TypeError, match=r"Set rule\.cache_key"):
        check(rule, Y, cache=tmp_path)
    rule.cache_key = "first version"
    assert check(rule, Y, permutations=2, cache=tmp_path).verdict == "exchangeable"
