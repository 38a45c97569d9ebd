"""Find values of the variables that suit the data, whatever their priors say.

It is the mode under priors that are widened: to be z of a prior's sds from its median costs only
log(1 + (z/3)²)/2. A joint mode would shrink a hierarchical sd to zero, so each effect is a pair of values
m ± s instead, with the entropy log s. That is variational inference with one antithetic draw.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import stats

from predcp._audit.simulation.variables import Variable
from predcp._backend.graphs import substitute_all
from predcp._backend.interpreter import Program
from predcp._backend.ops import Refusal
from predcp._pymc.covariances import is_correlation
from predcp._pymc.read.simulated.conditionals import Point, stabilised
from predcp._pymc.read.simulated.optimise import Mode, mode

_TAIL = 0.0025
"""A prior's range leaves out this much at each end."""
_FALSE_ALARM = 0.002
"""If the truth were at the edge of that range, the data would conflict with it this often."""
_BIAS = 0.1
"""The fit may overrate a scale or a shape by this many nats for each effect, since it is approximate."""
_MOST_LOG = 20.0
"""A positive variable stays within this log factor of its prior. Beyond it, densities lose their digits."""
_LOG_LIMIT, _WALL, _SLACK = 700.0, 0.2, 3.0
_MOST_COUNTS = 40
_DECADES = np.log(10) * np.array([-3, -2, -1, 1, 2, 3])


class RoughFit:
    """`point` has a value for each variable. The `latent` ones keep their priors, and are a draw about m."""

    def __init__(
        self,
        variables: Mapping[str, Variable],
        latent: Collection[str],
        start: Point,
        rng: np.random.Generator,
    ) -> None:
        self._model = next(iter(variables.values())).model
        # One draw of noise can lie along a line, which would drive a correlation to 1. So those are held.
        moving = (x for x in variables.values() if x.support != "discrete" and not is_correlation(x.graph))
        self._variables = {x.name: x for x in moving}
        self._held = {name: x for name, x in start.items() if name not in self._variables}
        self._latent = [name for name in self._variables if name in latent]
        first = {name: _finite(x.free(start[name][None], start)[0]) for name, x in self._variables.items()}
        self._shapes = {name: x.shape for name, x in first.items()}
        ends = np.cumsum([0, *(x.size for x in first.values())])
        self._where = {name: np.arange(a, b) for name, a, b in zip(first, ends, ends[1:], strict=False)}
        self._noisy = np.concatenate([np.arange(0), *(self._where[x] for x in self._latent)])
        self._signs = rng.choice([-1.0, 1.0], len(self._noisy))
        self._sizes = [first[name].size for name in (*first, *self._latent)]
        self._build()

        at = np.concatenate(
            [*(x.ravel() for x in first.values()), *map(self._first_log_sds(start), self._latent)]
        )
        self._low, self._median, self._high, self._width = self._prior_ranges(at, start)
        self._is_log = np.zeros(len(at), bool)
        for name, x in self._variables.items():
            self._is_log[self._where[name]] = x.support == "positive"
        # Components of a mixture that start alike would stay so.
        at[: ends[-1]] += np.minimum(self._width[: ends[-1]], 0.1) * rng.normal(0, 0.01, ends[-1])
        self._found = self._search(at, [x for x in variables.values() if x.support == "discrete"])
        if not np.isfinite(self._found.loss):
            raise Refusal("the model has no finite density at its start (give its variables an initval)")
        values = self._values(self._given(self._pair(self._found.at)[0]))
        self.point: Point = self._held | dict(zip(self._variables, map(np.asarray, values), strict=True))

    def conflicts(self, name: str) -> np.ndarray:
        """Return, by coordinate, whether the data reject all the values that a variable's prior allows.

        Those that are outside the prior's range are brought inside, and the others fitted again, as far as
        their own priors allow. It is a conflict if that costs more than chance explains.
        """
        at, own = self._found.at, self._where.get(name, np.arange(0))
        outside = (at[own] < self._low[own]) | (at[own] > self._high[own])
        low, high = np.minimum(self._low, at), np.maximum(self._high, at)
        low[own], high[own] = self._low[own], self._high[own]
        if not outside.any():
            return np.zeros(1, bool)
        most = self._misfit(at)[0] + stats.chi2.isf(_FALSE_ALARM, outside.sum()) / 2
        most += _BIAS * len(self._noisy) * (self._variables[name].support != "real")

        def confined(x: np.ndarray) -> tuple[float, np.ndarray]:
            (value, gradient), beyond = self._misfit(x), (x - np.clip(x, low, high)) / (_WALL * self._width)
            return value + beyond @ beyond / 2, gradient + beyond / (_WALL * self._width)

        inside = np.clip(at, low, high)
        fits = (
            confined(inside)[0] < most or mode(confined, inside, self._sizes, _SLACK, enough=most).loss < most
        )
        return outside & (not fits)

    def _build(self) -> None:
        """Prepare the log density of the data and of the latent variables, in the coordinates of the fit."""
        model, definitions, terms = self._model, dict[Any, TensorVariable](), list[TensorVariable]()
        self._inputs = {name: pt.tensor(dtype="float64", shape=shape) for name, shape in self._shapes.items()}

        def in_inputs(graphs: Sequence[TensorVariable]) -> list[TensorVariable]:
            return substitute_all(graphs, definitions.get, stop=lambda _: False)

        for name, x in self._variables.items():
            symbol, free, given = (
                model.symbols[name],
                self._inputs[name],
                model.distribution(name).owner.inputs,
            )
            value = free if x.transform is None else x.transform.backward(free, *given)
            definitions[symbol] = in_inputs([value])[0].astype(symbol.dtype)
            if name in self._latent:
                terms += [model.density(name, symbol)]
                terms += [] if x.transform is None else [x.transform.log_jac_det(free, *given)]
        terms += [
            model.density(x, model.symbols[x]) for x in model.free if x in self._held and model.parents[x]
        ]
        terms += [model.density(y, model.symbols[y]) * model.model.weights.get(y, 1) for y in model.observed]
        total = stabilised(in_inputs([sum(x.sum() for x in (*terms, *model.potentials.values()))])[0])
        slopes = pytensor.grad(total, [*self._inputs.values()], disconnected_inputs="ignore")
        self._density, self._with_slopes = Program([total]), Program([total], slopes)
        self._values = Program([*definitions.values()])

    def _given(self, free: np.ndarray) -> dict[Any, np.ndarray]:
        held = {self._model.symbols[name]: x for name, x in self._held.items()}
        return held | {x: free[self._where[k]].reshape(self._shapes[k]) for k, x in self._inputs.items()}

    def _pair(self, at: np.ndarray) -> list[np.ndarray]:
        """Return m + s and m − s. The vector holds every variable's m, and then the latent ones' log s."""
        count = len(at) - len(self._noisy)
        (noise := np.zeros(count))[self._noisy] = self._signs * np.exp(at[count:])
        return [at[:count] + sign * noise for sign in ([1, -1] if self._latent else [1])]

    def _misfit(self, at: np.ndarray, with_slopes: bool = True) -> tuple[float, np.ndarray]:
        """Return minus the log density without the widened priors, and its gradient."""
        log_sds = at[len(at) - len(self._noisy) :]
        try:
            found = [
                (self._with_slopes if with_slopes else self._density)(self._given(x)) for x in self._pair(at)
            ]
        except (ValueError, ArithmeticError):  # Such as a matrix that cannot be factorised.
            return np.inf, at
        value = -sum(float(x[0]) for x in found) / len(found) - log_sds.sum()
        if not with_slopes or not np.isfinite(value):
            return value if np.isfinite(value) else np.inf, at
        up, down = (np.concatenate([np.ravel(x) for x in found[i][1:]]) for i in (0, -1))
        by_sd = (up - down)[self._noisy] / 2 * self._signs * np.exp(log_sds) + 1
        return value, -np.concatenate([(up + down) / 2, by_sd])

    def _loss(
        self, at: np.ndarray, widening: Any = 3.0, with_slopes: bool = True
    ) -> tuple[float, np.ndarray]:
        (value, gradient), width = self._misfit(at, with_slopes), widening * self._width
        z = (at - self._median) / width
        beyond = (at - np.clip(at, self._low - _MOST_LOG, self._high + _MOST_LOG)) * self._is_log
        return value + (np.log1p(z**2).sum() + beyond @ beyond) / 2, gradient + z / (
            1 + z**2
        ) / width + beyond

    def _search(self, at: np.ndarray, discrete: list[Variable]) -> Mode:
        """Fit with nearly flat priors first, or a narrow one would hold its variable where it starts."""
        widening = np.where(self._is_log & (self._width > 0.1), 3.0, 3e3)
        at = self._by_leaps(at, discrete) if not np.isfinite(self._loss(at)[0]) else at
        at = mode(lambda x: self._loss(x, widening), at, self._sizes, _SLACK**2).at
        if (other := self._by_leaps(at, discrete)) is not at:
            at = mode(lambda x: self._loss(x, widening), other, self._sizes, _SLACK**2).at
        return mode(self._loss, at, self._sizes, _SLACK)

    def _by_leaps(self, at: np.ndarray, discrete: list[Variable]) -> np.ndarray:
        """Leave a plateau: try each variable at zero, at powers of 10 times its value, or at other counts."""
        least = self._loss(at, with_slopes=False)[0]
        for x in discrete:
            draws = np.sort(x.draws, axis=0) if x.draws is not None and x.size == 1 else np.zeros(0)
            for value in np.unique(draws[:: len(draws) // _MOST_COUNTS + 1], axis=0):
                before, self._held[x.name] = self._held[x.name], np.asarray(value)
                if (loss := self._loss(at, with_slopes=False)[0]) < least - 1:
                    least, at = loss, at.copy()
                else:
                    self._held[x.name] = before
        for name, x in self._variables.items():
            here = at[own := self._where[name]]
            for leap in [] if name in self._latent else _DECADES if x.support == "positive" else [-here]:
                (other := at.copy())[own] = here + leap
                if (loss := self._loss(other, with_slopes=False)[0]) < least - 1:
                    least, at = loss, other
        return at

    def _first_log_sds(self, start: Point) -> Any:
        def of(name: str) -> np.ndarray:
            x, sd = self._variables[name], 1.0
            with suppress(Exception):  # It may have no draws.
                sd = (
                    np.std(np.subtract(*x.free(np.array([x.drawn(start, [i]) for i in range(2)]), start)))
                    or 1.0
                )
            return np.full(len(self._where[name]), np.log(np.nan_to_num(sd, nan=1.0) / 5))

        return of

    def _prior_ranges(self, at: np.ndarray, start: Point) -> np.ndarray:
        """Return the ends, the median and the sd of each coordinate's prior. With no draws it has no ends."""
        ranges = np.array([at - np.inf, at, at + np.inf, at + np.inf])
        for name, x in self._variables.items():
            if x.draws is not None and name not in self._latent:
                free = _finite(x.free(x.draws, start), np.nan).reshape(len(x.draws), -1)
                low, a, median, b, high = np.nanquantile(free, [_TAIL, 0.16, 0.5, 0.84, 1 - _TAIL], axis=0)
                found, own = np.array([low, median, high, (b - a) / 2]), self._where[name]
                ranges[:, own] = np.where(found[-1] > 0, found, ranges[:, own])
        return ranges


def _finite(free: np.ndarray, undefined: float = 0.0) -> np.ndarray:
    return np.nan_to_num(free, nan=undefined, posinf=_LOG_LIMIT, neginf=-_LOG_LIMIT)
