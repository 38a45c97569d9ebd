"""Sample the martingale posterior (Fong, Holmes and Walker 2021)."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from predcp._backend import inputs
from predcp.exchangeability import _arguments, _cid
from predcp.exchangeability._arguments import Data, Folder, Seed
from predcp.exchangeability._caller import Rule, RuleError
from predcp.exchangeability._runner import Runner
from predcp.exchangeability._simulate import Features, Path, XSampler, simulate

_LEVEL = 0.05
_SHORTEST_START = 2
"""Many rules begin with an arbitrary guess, which has no bearing on what follows the data."""


def martingale_posterior(
    rule: Rule,
    y: Any,
    X: Any = None,
    *,
    statistic: Callable[..., Any],
    draws: int = 200,
    horizon: int = 500,
    x_sampler: XSampler | None = None,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> np.ndarray:
    """Draw from the posterior of a statistic: let the rule continue the data, and compute it on the whole.

    For a Bayesian rule this tends to its posterior as `horizon` grows; the variance falls short by a share of
    about n / (n + horizon). It is a coherent posterior only if the rule is conditionally identically
    distributed, so that is tested too, and a rule that fails gets a warning.

    The rule's distribution needs `rvs`. The other arguments are those of `check`.

    Parameters
    ----------
    statistic : callable
        `statistic(y)`, or with features `statistic(y, X)`, returns a number or an array.
    draws, horizon : int
        How many continuations, and how many rows each adds. That makes draws × horizon fits.
    x_sampler : callable
        `x_sampler(rng, size)` returns that many independent rows of X. By default they are resampled from X.
        Either way the law of X counts as known.

    Returns
    -------
    array
        The draws, along the first axis.
    """
    data = _arguments.data(y, X, least=1)
    draws, horizon = inputs.count(draws, "draws"), inputs.count(horizon, "horizon")
    signature = "y" if X is None else "y, X"
    _arguments.function(statistic, "statistic", signature)
    try:
        _evaluate(statistic, data.cycled(len(data) + horizon))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"statistic({signature}) must return a number or an array, but failed on these data: {error}"
        ) from error
    features = Features.following(data, x_sampler)
    runner = Runner(rule, cache, seed, executor)
    runner.abilities.admit(data.cycled(len(data) + max(horizon, _cid.HORIZON + 1)), draws=True)

    def work() -> list[Any]:
        # The whole data come first, so that a rule that cannot run fails at once. Drift is easier to see
        # after fewer rows, but here a rule need not be able to predict from so few.
        bet = partial(_cid.bet, runner, features, paths=_cid.PATHS, horizon=_cid.HORIZON)
        wealth = {len(data): bet(data)}
        for length in _cid.starts(len(data), _SHORTEST_START)[:-1]:
            with suppress(RuleError):
                wealth[length] = bet(data[:length])
        if (test := _cid.judge(wealth, _LEVEL, {}, None)).rejected:
            inputs.warn(
                f"{test} So these draws are not a coherent posterior, and may change with the horizon. "
                "Use a rule that passes check_cid."
            )
        walk = partial(_continue, data, horizon, statistic)
        return simulate(runner, features, walk, draws, horizon, (_cid.POSTERIOR,))

    values = runner.complete(work, data)
    if len(shapes := {np.shape(value) for value in values}) > 1:
        raise ValueError(
            f"statistic returned the shapes {sorted(shapes)}. It must always return the same shape."
        )
    return np.array(values)


def _continue(data: Data, horizon: int, statistic: Callable[..., Any], path: Path) -> Any:
    return _evaluate(statistic, path.extend(data, horizon))


def _evaluate(statistic: Callable[..., Any], rows: Data) -> Any:
    arguments = [values.copy() for values in (rows.y, rows.X) if values is not None]
    return np.asarray(statistic(*arguments)).astype(float, casting="same_kind").tolist()
