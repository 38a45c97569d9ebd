"""Estimate the variance that a scale's effects add to each predictor, which the default budget is on.

Where the family was read, the predictor is a graph, and its moves are measured. Elsewhere the link is taken
from the support of y. The effects' information in a row is then w·v, where v is the variance that is wanted
and w = (dμ/dη)² / Var(y). That is exact for an exponential family.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pytensor.tensor as pt
from scipy import special

from predcp._description import Likelihood, SimulatedVariance
from predcp._description.spread import spread_in
from predcp._likelihood.links import IDENTITY, LOG, LOGIT, Link
from predcp._pymc.read.simulated.conditionals import Conditionals, Point
from predcp._pymc.read.simulated.counting import count_rows
from predcp._pymc.read.simulated.information import Experiment
from predcp._reference.spread import LIMITS, spread_of_y

type Measure = Callable[[Point, Point, int], float]
"""Given the points under effects of opposite signs, and the draw's number, it returns a squared move."""

_DRAWS, _FEWEST, _MOST_VALUES = 400, 40, 2_500_000
_NORMAL_QUARTILES = 1.349
_PRECISE = 5.0
"""No row counts for more than this many typical ones."""
_HUGE = 10**9


def variances(
    whole: Experiment, parts: list[Experiment], likelihoods: Collection[Likelihood]
) -> Iterator[SimulatedVariance]:
    """Yield one for each predictor that moves. Each of the `parts` has one element of the scale."""
    model, point = whole.scale.model, whole.point
    for name in whole.scale.observed:
        read = [(x, partial(_squared_move, model, x)) for x in likelihoods if x.name == name]
        found: list[tuple[str, Measure, float]] = [
            (x.label, measure, float(model.value(model.cut(pt.as_tensor(spread_in(x))), point)))
            for x, measure in read
            if measure(*whole.pair(0, whole.size), 0) > 0
        ]
        for label, measure, spread in found or [(name, *_without_family(whole, name))]:
            values, errors = np.transpose([x.mean_of(measure) for x in parts])
            yield SimulatedVariance(label, values, errors, spread, count_rows(model, name, point))


def _squared_move(model: Conditionals, likelihood: Likelihood, up: Point, down: Point, _: int) -> float:
    def graph() -> list[pt.TensorVariable]:
        return [model.cut(likelihood.predictor)]

    high, low = (model.run(("predictor", likelihood.label), graph, x)[0] for x in (up, down))
    half = np.broadcast_to(np.nan_to_num((high - low) / 2, posinf=0, neginf=0), likelihood.shape)
    return likelihood.trial_shares @ half.ravel() ** 2


def _without_family(whole: Experiment, name: str) -> tuple[Measure, float]:
    """Return how to measure a move of the mean of y on its link's scale, and the spread of y there."""
    model, point, data = whole.scale.model, whole.point, whole.scale.model.data[name]
    count = int(np.clip(_MOST_VALUES // data.size, _FEWEST, _DRAWS))
    draws = np.array([whole.outcomes(i)[0][name] for i in range(count)], float)
    is_whole = bool((draws == np.round(draws)).all())
    link = _link(partial(_is_possible, model, name, point), draws, is_whole)
    quartiles, mean = np.quantile(draws, [0.25, 0.75], axis=0), draws.mean(axis=0)

    def scores(up: Point, down: Point, y: np.ndarray) -> np.ndarray:
        half = (model.logp(name, up, y) - model.logp(name, down, y)) / 2
        return np.nan_to_num(half, posinf=0, neginf=0)

    if not is_whole and np.vdot(*(scores(*whole.pair(0, whole.size), y) for y in quartiles)) >= 0:
        # Low and high values gain together, so it is a spread that moves. It counts as a normal's log σ does.
        w, spread = np.full(data.shape, 2.0), LIMITS[LOG]
    elif is_whole and link is LOGIT:
        w, spread = draws.var(axis=0, ddof=1), LIMITS[LOGIT]
    else:
        w = _information(link, quartiles, mean, draws.var(axis=0, ddof=1), is_whole)
        spread = spread_of_y(link, np.ravel(data).astype(float)) or LIMITS.get(link, w.mean() ** -0.5)
    by_row = w.reshape(*model.logp(name, point, data).shape, -1).sum(axis=-1)
    weights = 1 / np.maximum(by_row, _PRECISE * np.median(by_row[by_row > 0]))

    def measure(up: Point, down: Point, i: int) -> float:
        return np.vdot(weights, scores(up, down, whole.outcomes(i)[0][name]) ** 2) / np.vdot(weights, by_row)

    return measure, spread


def _information(
    link: Link, quartiles: np.ndarray, mean: np.ndarray, variance: np.ndarray, is_whole: bool
) -> np.ndarray:
    """Return w by row. A continuous y may have no variance, so its quartiles on the link's scale serve."""
    slope = mean if link is LOG else mean * (1 - mean) if link is LOGIT else 1.0
    w = slope**2 / variance
    if not is_whole:
        low, high = {LOG: np.log, LOGIT: special.logit}.get(link, np.asarray)(quartiles)
        w = np.where(np.isfinite(high - low) & (high > low), (_NORMAL_QUARTILES / (high - low)) ** 2, w)
    return np.nan_to_num(w, posinf=0)


def _link(is_possible: Callable[[float], bool], draws: np.ndarray, is_whole: bool) -> Link:
    if draws.min() < 0 or (not is_whole and is_possible(-1.0)):
        return IDENTITY
    if is_whole:
        return LOGIT if draws.max() <= 1 or not is_possible(_HUGE) else LOG
    return LOGIT if draws.max() <= 1 and not is_possible(2.0) else LOG


def _is_possible(model: Conditionals, name: str, point: Point, value: float) -> bool:
    with suppress(IndexError, ValueError):  # A density that was written by hand may fail outside its support.
        values = np.full(model.data[name].shape, value, model.symbols[name].dtype)
        return bool(np.isfinite(model.logp(name, point, values)).any())
    return False
