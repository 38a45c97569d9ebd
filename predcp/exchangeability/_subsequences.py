"""Test whether the start of a rule's own sequence has the same law as other subsequences of it.

Each subsequence is taken from paths of its own, so a permutation test between the two samples is exact.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from predcp._backend import inputs
from predcp.exchangeability import _arguments
from predcp.exchangeability._arguments import Folder, Seed
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._permutation import permutation_p_value
from predcp.exchangeability._property import PropertyResult
from predcp.exchangeability._runner import Runner
from predcp.exchangeability._simulate import Features, Path, XSampler, simulate

_PATHS, _SHUFFLES = range(2)


def check_stationary(
    rule: Rule,
    *,
    X: Any = None,
    paths: int = 500,
    length: int = 3,
    gap: int = 8,
    level: float = 0.05,
    x_sampler: XSampler | None = None,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> PropertyResult:
    """Test whether the sequence that the rule generates from no data has the same law when it is shifted.

    A rule is exchangeable exactly if it is stationary and conditionally identically distributed.

    The rule's distribution needs `rvs`. The other arguments are those of `check`.

    Parameters
    ----------
    X, x_sampler
        For a rule with features: rows to resample, or `x_sampler(rng, size)`, which returns independent rows.
    paths : int
        How many sequences to simulate for each position of the block.
    length, gap : int
        The first `length` observations are compared with the block one step later, and `gap` steps later.
    """
    runner = Runner(rule, cache, seed, executor)
    return _compare("stationary", runner, X, x_sampler, paths, length, gap, level)


def check_spreadable(
    rule: Rule,
    *,
    X: Any = None,
    paths: int = 500,
    length: int = 3,
    gap: int = 8,
    level: float = 0.05,
    x_sampler: XSampler | None = None,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> PropertyResult:
    """Test whether the sequence that the rule generates from no data has the same law with some left out.

    A rule is exchangeable exactly if it is spreadable. The first `length` observations are compared with the
    shifted blocks of `check_stationary`, with every other observation, and with a block whose last
    observation comes `gap` steps late. The arguments are those of `check_stationary`.
    """
    runner = Runner(rule, cache, seed, executor)
    return _compare("spreadable", runner, X, x_sampler, paths, length, gap, level)


def _compare(
    name: str, runner: Runner, X: Any, sampler: Any, paths: int, length: int, gap: int, level: float
) -> PropertyResult:
    paths, level = inputs.count(paths, "paths", 10), _arguments.level(level)
    start, gap = np.arange(inputs.count(length, "length", 2)), inputs.count(gap, "gap")
    thinned = [2 * start, start + gap * (start == start[-1])] if name == "spreadable" else []
    blocks = list(dict.fromkeys(tuple(block.tolist()) for block in (start, start + 1, start + gap, *thinned)))
    features = Features(None if X is None else _arguments.features(X, "X"), sampler)
    runner.abilities.admit(None, draws=True)

    def sample(block: tuple[int, ...]) -> list[Any]:
        return simulate(runner, features, partial(_block, block), paths, block[-1] + length, (_PATHS, *block))

    samples = runner.complete(lambda: list(map(sample, blocks)), features)
    labels, summaries = _summaries(*np.concatenate(samples).transpose(1, 0, 2))

    def differences(group: np.ndarray) -> np.ndarray:
        totals = np.stack([(group == index) @ summaries for index in range(len(blocks))], axis=1)
        return np.abs(totals[:, 1:] - totals[:, :1])

    groups = np.repeat(np.arange(len(blocks)), paths)
    rng = runner.rng(_SHUFFLES)
    p_value = permutation_p_value(groups, lambda group: differences(group).max(axis=(1, 2)), level, rng)
    worst, summary = divmod(int(differences(groups[None]).argmax()), len(labels))
    steps = [[step + 1 for step in block] for block in (blocks[0], blocks[worst + 1])]
    evidence = f"its draws at steps {steps[0]} and at steps {steps[1]} differ most in {labels[summary]}"
    return PropertyResult(name, p_value, level, evidence, runner.diagnostics, runner.outside_mass)


def _block(steps: Sequence[int], path: Path) -> list[list[float]]:
    """Return the draws at these steps, and the scores that the rule would give them if they came first."""
    rows = path.extend(None, steps[-1] + 1)[list(steps)]
    return [rows.y.tolist(), [path.score(rows[:t], rows[t : t + 1])[0] for t in range(len(rows))]]


def _summaries(y: np.ndarray, scores: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return standardised ranks of what might differ. The scores see what y cannot, such as its link to X."""
    centred = stats.rankdata(y, axis=0) - (len(y) + 1) / 2
    columns = {"their joint score": scores.sum(axis=1)}
    for i in range(y.shape[1]):
        columns[f"the location of draw {i + 1}"] = y[:, i]
        columns[f"the spread of draw {i + 1}"] = np.abs(centred[:, i])
        columns[f"the score of draw {i + 1}"] = scores[:, i]
    for i, j in combinations(range(y.shape[1]), 2):
        columns[f"the distance between draws {i + 1} and {j + 1}"] = np.abs(y[:, i] - y[:, j])
    ranks = stats.rankdata(list(columns.values()), axis=1).T
    ranks -= ranks.mean(axis=0)
    return list(columns), ranks / np.maximum(ranks.std(axis=0), np.finfo(float).tiny)
