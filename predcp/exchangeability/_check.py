"""Measure how much the joint probability that a rule gives to the data depends on their order."""

from collections.abc import Iterable
from typing import Any

from predcp._backend import inputs
from predcp.exchangeability import _anova, _arguments, _exact, _orderings
from predcp.exchangeability._arguments import Data, Folder, Seed
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._estimate import Analysis
from predcp.exchangeability._result import Result, conclude, zero_message
from predcp.exchangeability._runner import Runner


def check(
    rule: Rule,
    y: Any,
    X: Any = None,
    *,
    permutations: int = 50,
    replicates: int = 4,
    level: float = 0.05,
    tolerance: float = 0.01,
    exact: bool = False,
    skip_first: bool = False,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> Result:
    """Estimate the variance over orderings of Σ log s(y_i | earlier rows). It is zero for a Bayesian rule.

    Parameters
    ----------
    rule : callable
        `rule(X_past, y_past, X_next, seed)` returns anything with `logpdf` or `logpmf`, such as a frozen
        SciPy distribution, that broadcasts over the rows of `X_next`. It gets read-only NumPy arrays; without
        features, both X are None. Any randomness must come from `seed`, which is fixed along an ordering.
    y, X : vector, and rows by columns
    permutations, replicates : int
        How many orderings, and how many seeds for each. That makes permutations × (replicates + 1) × n fits.
        One replicate makes (permutations + 1) × n, and is enough for a rule that ignores its seed; for any
        other it gives the fixed-seed variance, but no noise floor and no test. A rule from
        `from_sequence`, `from_online` or `from_transformers` takes one pass in place of each n fits.
    level : float
        The error rate of the test, and of the upper confidence bound.
    tolerance : float
        A variance due to order that is surely below this, in nats², counts as exchangeable.
    exact : bool
        Cover all n! orderings with 2ⁿ fits, for n ≤ 16 and a rule that ignores the order of its past. If the
        rule uses its seed, only the mean and the fixed-seed variance are exact, for each of a few seeds.
    skip_first : bool
        Leave out the prediction from no data. This gives even exact Bayes a variance.
    cache : path of a folder
        Keeps the fits, so that a run resumes. A rerun repeats a few, and drops them if the rule has changed.
    seed : int or Generator
    executor : `concurrent.futures` executor or Dask client
        Runs orderings in parallel. The result is the same.

    Examples
    --------
    >>> from scipy import stats
    >>> def laplace(X_past, y_past, X_next, seed):
    ...     return stats.bernoulli((y_past.sum() + 1) / (len(y_past) + 2))
    >>> check(laplace, [1, 0, 0, 1, 1], exact=True).verdict
    'exchangeable'
    """
    runner, datasets = Runner(rule, cache, seed, executor), [_arguments.data(y, X, least=2)]
    return _run(runner, datasets, permutations, replicates, level, tolerance, exact, int(bool(skip_first)))


def check_many(
    rule: Rule,
    datasets: Iterable[Any],
    *,
    permutations: int = 50,
    replicates: int = 4,
    level: float = 0.05,
    tolerance: float = 0.01,
    exact: bool = False,
    skip_first: bool = False,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> Result:
    """Average `check` over data sets, with one test for them all. Each is a y, or a tuple (y, X)."""
    if not isinstance(datasets, Iterable) or hasattr(datasets, "keys"):
        raise TypeError("datasets must be a list, each item of which is a y or a tuple (y, X).")
    checked = []
    for d, item in enumerate(datasets):
        paired = isinstance(item, tuple) and len(item) == 2 and hasattr(item[0], "__len__")
        y, X = item if paired else (item, None)
        checked.append(_arguments.data(y, X, least=2, prefix=f"datasets[{d}]: "))
    if not checked:
        raise ValueError("datasets is empty. Pass at least one y, or one tuple (y, X).")
    runner = Runner(rule, cache, seed, executor)
    return _run(runner, checked, permutations, replicates, level, tolerance, exact, int(bool(skip_first)))


def _run(
    runner: Runner,
    datasets: list[Data],
    permutations: int,
    replicates: int,
    level: float,
    tolerance: float,
    exact: bool,
    first: int,
) -> Result:
    permutations = inputs.count(permutations, "permutations", 2)
    replicates = inputs.count(replicates, "replicates")
    level, tolerance = _arguments.level(level), inputs.number(tolerance, "tolerance", above=0)
    if exact and (n := max(map(len, datasets))) > _exact.MOST_ROWS:
        raise ValueError(
            f"exact=True would need 2^{n} fits for {n} rows, and the limit is {_exact.MOST_ROWS} rows. "
            "Use exact=False, or fewer rows."
        )
    for data in datasets:
        runner.abilities.admit(data, draws=False)
    replicates = replicates if runner.abilities.uses_seed else 1

    def work() -> Analysis:
        if exact and not _exact.probe(runner, datasets, first):
            return _exact.deterministic(runner, datasets, first)
        scores = _orderings.sample(runner, datasets, permutations, replicates, first)
        analysis = _anova.analyse(scores, level, runner.rng(0, _orderings.SHUFFLES))
        return _exact.refine(runner, datasets, analysis, max(replicates, 2), first) if exact else analysis

    analysis = runner.complete(work, datasets)
    result = conclude(analysis, level, tolerance, runner, [len(data) - first for data in datasets])
    if len(result.zero_probability):
        inputs.warn(zero_message(result))
    return result
