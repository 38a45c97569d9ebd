"""What the observed y says about its units, and values of the model's variables that agree with it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import optimize, stats

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import Refusal, at_centre
from predcp._families import Family
from predcp._families.censored import Censored
from predcp._families.class_pairs import ClassPairs
from predcp._families.truncated import Truncated
from predcp._likelihood.links import CLOGLOG, IDENTITY, PROBIT
from predcp._likelihood.wrapper import Wrapper
from predcp._likelihood.zeros import WithZeros
from predcp._pymc.reader.survey import is_positive
from predcp._reference.component import Component

_MOST_ELEMENTS, _MOST_ROWS = 100, 20_000
LOGISTIC_SD = np.pi / 3**0.5
"""It stands for the noise under a logit or a log link."""


@dataclass(frozen=True)
class Observed:
    """An observed variable, as one linear predictor sees it."""

    name: str
    y: np.ndarray
    """In logs, for a log-normal."""
    rows: Component
    """The family and the predictor without the components, row by row."""
    typical: Component
    sizes: dict[str, TensorVariable]
    """The mean of v, for each scale that reaches it."""

    @property
    def has_units(self) -> bool:
        return self.rows.family.link is IDENTITY

    @property
    def can_be_matched(self) -> bool:
        """Whether the mean and the spread of y are enough to place the predictor and the noise."""
        family = self.rows.family
        shares_some = len(family._symbols()) > sum(map(xp.is_symbolic, family.parameters.values()))
        return not (shares_some or family.predicts or isinstance(family, Wrapper | ClassPairs))

    @cached_property
    def residual(self) -> str | None:
        """The name of the parameter that is in the units of y, such as σ."""
        if not self.has_units:
            return None
        base = self._layers[-1].mapped(lambda _: np.float64(1))
        doubled = {x: base.with_parameters({x: np.float64(2)}).log_information(0.0) for x in base.parameters}
        return next(
            x for x, after in doubled.items() if np.isclose(base.log_information(0.0) - after, np.log(4))
        )

    @cached_property
    def spread(self) -> float:
        """The most that there is to explain, on the scale of the predictor. NaN if y does not vary."""
        if self.residual is None:
            return 1.0
        offset, sigma = self.rows.offset, self._layers[-1].parameters[self.residual]
        if not len(y := self.y[self._exact]):
            return np.nan
        around = np.mean(y) if xp.is_symbolic(offset) else np.broadcast_to(offset, self.y.shape)[self._exact]
        known = 0.0 if xp.is_symbolic(sigma) else np.mean(np.square(sigma))
        return float(np.sqrt(max(np.mean((y - around) ** 2), known))) or np.nan

    @cached_property
    def unit(self) -> float:
        """What an effect is judged in: the spread of y, or the sd of the link's noise over the logistic's."""
        if self.has_units:
            return self.spread
        if self.rows.family.link is PROBIT:
            sigma = self._layers[-1].parameters.get("sigma", 1.0)
            return np.nan if xp.is_symbolic(sigma) else float(np.mean(sigma)) / LOGISTIC_SD
        return 0.5**0.5 if self.rows.family.link is CLOGLOG else 1.0

    def why_no_verdict(self) -> str:
        if self.has_units and self._is_mostly_cut():
            return f"most of the distribution of {self.name!r} is cut off, so its spread is not known"
        if np.isnan(self.unit):
            return f"{self.name!r} " + (
                "does not vary" if self.has_units else "has a latent sd that is not fixed"
            )
        return ""

    def dwarfs(self, sd: np.ndarray) -> np.ndarray:
        """Whether there is more than this to explain, by the most cautious measure."""
        below = sd < self.unit
        return below & (sd < (self._unexplained if self.has_units else self._noise)) if below.any() else below

    def gap_to_mean(self) -> float:
        """What must be added to the predictor, with its variables at their start, to match the mean of y."""
        offset = np.broadcast_to(_at_start(self.rows.offset), self.y.shape)
        return float(np.nanmean(self.rows.family.matching_offset(self.y, offset) - offset))

    @cached_property
    def _layers(self) -> list[Family]:
        """The family, its base, and so on."""
        layers = [self.rows.family]
        while isinstance(last := layers[-1], Wrapper):
            layers.append(last.base)
        return layers

    @cached_property
    def _exact(self) -> np.ndarray:
        """The rows that are neither censored nor a zero that was added."""
        exact = np.ones(len(self.y), bool)
        for family in self._layers:
            if isinstance(family, WithZeros):
                exact &= self.y != 0
            elif isinstance(family, Censored):
                exact &= (self.y > _at_start(family.lower)) & (self.y < _at_start(family.upper))
        return exact

    def _is_mostly_cut(self) -> bool:
        """Half a normal has its mean 1.32 of its sds from the cut, and a far tail has it 1 sd away."""
        for family in self._layers:
            if isinstance(family, Censored | Truncated):
                gaps = self.y - _at_start(family.lower), _at_start(family.upper) - self.y
                if isinstance(family, Censored) and np.mean(np.minimum(*gaps) <= 0) > 0.6:
                    return True
                if isinstance(family, Truncated) and min(map(np.mean, gaps)) < 1.25 * np.std(self.y):
                    return True
        return False

    @cached_property
    def _noise(self) -> float:
        """The spread of y on the link's scale, to first order. Large counts show even a small effect."""
        family = self.rows.family._bind(map(_at_start, self.rows.family._symbols()))
        with suppress(NotImplementedError, Refusal):
            eta = family.matching_offset(self.y, np.broadcast_to(_at_start(self.rows.offset), self.y.shape))
            return float(np.fmin(np.std(family.residual(self.y, eta)[np.isfinite(eta)]), np.inf))
        return np.inf

    @cached_property
    def _unexplained(self) -> float:
        """The spread of y about its regression on the other terms, which outliers do not inflate."""
        offset = pt.broadcast_to(self.rows.offset, self.y.shape)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self._exact))[:_MOST_ROWS]
        start = starting_values(offset)
        function = interpreted(list(start), [offset[rows]])
        residuals = self.y[rows] - (base := function(*start.values())[0])
        if 0 < sum(map(np.size, start.values())) <= min(_MOST_ELEMENTS, len(rows) / 2):
            X = np.transpose([function(*move(1.0).values())[0] - base for move in _moves(start)])
            residuals = residuals - X @ np.linalg.lstsq(X, residuals)[0]
        return float(stats.median_abs_deviation(residuals, scale="normal") or np.std(residuals))


def _at_start(x: Array) -> np.ndarray:
    return evaluate(at_centre(pt.as_tensor(x)))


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
