"""Test whether a rule is conditionally identically distributed (c.i.d.).

If it is, its predictive density at any point is a martingale when it is fed its own draws. So the ratio r of
the later density to the present one is non-negative with mean 1, and the product over paths of 1 + λ(r − 1)
has mean 1 for any stake λ in [0, 1]. So has an average of such products, and by Markov's inequality its
reciprocal is a p-value, however skewed r is. Betting on a rise is enough: densities that differ must cross.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from predcp._backend import inputs
from predcp.exchangeability import _arguments
from predcp.exchangeability._arguments import Data, Folder, Seed
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._property import PropertyResult
from predcp.exchangeability._runner import Runner
from predcp.exchangeability._simulate import Features, Path, XSampler, simulate

PATHS, HORIZON = 200, 8
PILOTS, TRIALS, POSTERIOR = range(3)
"""These number separate random streams."""
_PROBES = 12
_STAKES = np.array([0.05, 0.15, 0.3, 0.6, 0.95])
_SEED_MARGIN = 3.0
"""A present density that varies with the seed is put this many standard errors above its mean."""


def check_cid(
    rule: Rule,
    y: Any,
    X: Any = None,
    *,
    paths: int = PATHS,
    horizon: int = HORIZON,
    level: float = 0.05,
    skip_first: bool = False,
    x_sampler: XSampler | None = None,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> PropertyResult:
    """Test whether the rule, given the past, expects the same of every later observation as of the next one.

    Every Bayesian rule does, and so do some others. The test starts from the first 0, 1, 4, 16, … rows and
    from all of them, and makes about paths × (horizon + 3) fits from each.

    The rule's distribution needs `rvs`. The other arguments are those of `check`.

    Parameters
    ----------
    paths, horizon : int
        How many continuations to simulate from each start, and how long they are.
    skip_first : bool
        Do not start from no data.
    x_sampler : callable
        `x_sampler(rng, size)` returns that many independent rows of X. By default they are resampled from X.

    Examples
    --------
    >>> from scipy import stats
    >>> def contrarian(X_past, y_past, X_next, seed):
    ...     return stats.bernoulli(0.8 - 0.6 * y_past[-1:].sum())
    >>> check_cid(contrarian, [1], paths=30, horizon=1, seed=0).rejected
    True
    """
    data, level = _arguments.data(y, X, least=1), _arguments.level(level)
    paths, horizon = inputs.count(paths, "paths", 10), inputs.count(horizon, "horizon")
    features = Features.following(data, x_sampler)
    runner, lengths = Runner(rule, cache, seed, executor), starts(len(data), int(bool(skip_first)))
    runner.abilities.admit(data.cycled(len(data) + horizon + 1), draws=True)
    bet_from = partial(bet, runner, features, paths=paths, horizon=horizon)
    wealth = runner.complete(lambda: {length: bet_from(data[:length]) for length in lengths}, data)
    return judge(wealth, level, runner.diagnostics, runner.outside_mass)


def starts(n: int, least: int) -> list[int]:
    powers = (4**power for power in range(n.bit_length()))
    return sorted({length for length in (0, *powers) if least <= length < n} | {n})


def bet(runner: Runner, features: Features, past: Data, paths: int, horizon: int) -> float:
    """Return the log of the average wealth from betting that the density rises at some points."""
    pilots = simulate(
        runner, features, partial(_pilot, past, horizon), _PROBES, horizon + 1, (PILOTS, len(past))
    )
    y, X = zip(*pilots, strict=True)
    probes = Data(np.array(y), None if past.X is None else np.array(X))
    walk = partial(_densities, past, probes, horizon)
    logs = np.array(simulate(runner, features, walk, paths, horizon + 3, (TRIALS, len(past))))

    top = logs.max(axis=(0, 1))
    densities = np.exp(logs - np.where(np.isfinite(top), top, 0))
    now, later = densities[:, 0], densities[:, 1:]
    present = now.mean(axis=0) + _SEED_MARGIN * now.std(axis=0, ddof=1) / np.sqrt(paths)
    # A point that has no density now and none later is no evidence either way.
    tiny = 1e-300
    ratios = np.maximum(later, tiny) / np.maximum(present, tiny)
    wealth = np.log1p(_STAKES * (ratios[..., None] - 1)).sum(axis=0)
    return float(logsumexp(wealth) - np.log(wealth.size))


def judge(
    wealth: Mapping[int, float], level: float, diagnostics: Mapping[str, int], outside: float | None
) -> PropertyResult:
    log_mean = logsumexp(list(wealth.values())) - np.log(len(wealth))
    worst = max(wealth, key=wealth.__getitem__)
    evidence = f"after {worst} row(s), its predictions drift when it is fed its own draws"
    p_value = float(np.exp(-max(log_mean, 0.0)))
    return PropertyResult(
        "conditionally identically distributed", p_value, level, evidence, diagnostics, outside
    )


def _pilot(past: Data, horizon: int, path: Path) -> tuple[float, list[float] | None]:
    """Return a point at which to compare densities. A later prediction draws it, so tends to favour it."""
    rows = path.extend(past, 1 + int(path.rng.choice([1, horizon])))
    return rows.y[-1].item(), None if rows.X is None else rows.X[-1].tolist()


def _densities(past: Data, probes: Data, horizon: int, path: Path) -> list[list[float]]:
    rows = path.extend(past, horizon)
    return [path.score(rows[: len(past) + lag], probes) for lag in sorted({0, 1, horizon})]
