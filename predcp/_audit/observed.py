"""What the observed y says about its units, and values of the model's variables that agree with it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import optimize, stats

from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import at_centre
from predcp._families.links import IDENTITY, LOG
from predcp._pymc.reader.survey import is_positive
from predcp._reference.component import Component

_MOST_ELEMENTS, _MOST_ROWS = 100, 20_000


@dataclass(frozen=True)
class Observed:
    name: str
    y: np.ndarray
    """In logs, for a log-normal."""
    rows: Component
    """The family and the predictor without the components, row by row."""

    @property
    def has_units(self) -> bool:
        return self.rows.family.link is IDENTITY

    @cached_property
    def spread(self) -> float:
        """The most that there is to explain, on the scale of the predictor. NaN if y does not vary."""
        if not self.has_units:
            return 1.0
        offset, sigma = self.rows.offset, self.rows.family.parameters["sigma"]
        around = np.mean(self.y) if isinstance(offset, TensorVariable) else offset
        known = 0.0 if isinstance(sigma, TensorVariable) else np.mean(np.square(sigma))
        return float(np.sqrt(max(np.mean((self.y - around) ** 2), known))) or np.nan

    def dwarfs(self, sd: np.ndarray) -> np.ndarray:
        """Whether there is more than this to explain, by the most cautious measure."""
        if not self.has_units:  # Large counts show even a small effect.
            return sd < (min(1, np.std(self.y) / np.mean(self.y)) if self.rows.family.link is LOG else 1)
        below = sd < self.spread
        return below & (sd < self._unexplained) if below.any() else below

    def gap_to_mean(self) -> float:
        """What must be added to the predictor, with its variables at their start, to match the mean of y."""
        offset = np.broadcast_to(evaluate(at_centre(pt.as_tensor(self.rows.offset))), self.y.shape)
        return float(np.nanmean(self.rows.family.matching_offset(self.y, offset) - offset))

    @cached_property
    def _unexplained(self) -> float:
        """The spread of y about its regression on the other terms, which outliers do not inflate."""
        offset = pt.broadcast_to(self.rows.offset, self.y.shape)
        rows = np.random.default_rng(0).permutation(len(self.y))[:_MOST_ROWS]
        start = starting_values(offset)
        function = interpreted(list(start), [offset[rows]])
        residuals = self.y[rows] - (base := function(*start.values())[0])
        if 0 < sum(map(np.size, start.values())) <= min(_MOST_ELEMENTS, len(rows) / 2):
            X = np.transpose([function(*move(1.0).values())[0] - base for move in _moves(start)])
            residuals = residuals - X @ np.linalg.lstsq(X, residuals)[0]
        return float(stats.median_abs_deviation(residuals, scale="normal") or np.std(residuals))


def starting_values(graph: TensorVariable) -> dict[TensorVariable, np.ndarray]:
    """Where PyMC would start each variable that the graph reads."""
    given = parents([graph])
    return dict(zip(given, interpreted([], [*map(at_centre, given)])() if given else [], strict=True))


def values_that_move(graph: TensorVariable, gap: Callable[[float], float]) -> dict | None:
    """Values of a scalar graph's variables that move it from its start by gap(start), or None.

    Only one variable moves: an intercept if there is one, or else the one that is most like it.
    """
    start = starting_values(graph)
    function = interpreted(list(start), [graph])

    def at(values: dict[TensorVariable, np.ndarray]) -> float:
        return float(function(*values.values())[0])

    with suppress(RuntimeError, ValueError):
        base = at(start)
        slopes = {move: abs(at(move(1e-3)) - base) / 1e-3 for move in _moves(start)}
        usable = [move for move, slope in slopes.items() if slope > 1e-9]
        move, target = min(usable, key=lambda x: round(abs(np.log(slopes[x])), 3)), base + gap(base)
        if np.isfinite(target):
            return move(optimize.newton(lambda step: at(move(step)) - target, 0.0, x1=0.1, tol=1e-5))
    return None


def _moves(start: dict[TensorVariable, np.ndarray]) -> Iterator[Callable[[float], dict]]:
    """Ways to move one element, or all of one variable, by a step. Positive variables stay positive."""

    def along(x: TensorVariable, direction: np.ndarray) -> Callable[[float], dict]:
        if is_positive(x):
            return lambda step: start | {x: start[x] * np.exp(step * direction)}
        return lambda step: start | {x: start[x] + step * direction}

    for x, value in start.items():
        if x.dtype.startswith("float"):
            units = np.eye(min(np.size(value), _MOST_ELEMENTS), np.size(value))
            yield from (along(x, unit.reshape(np.shape(value))) for unit in units)
            if np.size(value) > 1:
                yield along(x, np.ones(np.shape(value)))
