"""Draw an observed variable at a point, and measure how far the prediction at another point is from that."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pytensor.scan.op import Scan
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import substitute
from predcp._backend.ops import dist_params
from predcp._pymc.read.simulated.conditionals import Conditionals, Point, stabilised

_VALUES, _FEWEST, _MOST = 10_000, 4, 400
"""A prediction has about so many values, and between so few and so many draws of each row."""
_FOR_Y, _FOR_LINK = 20.0, 6.0
"""A prior that moves the predictor by more than this, in spreads of y or on a link's scale, is absurd."""
_MEAN_DEVIATION, _TRIES = np.sqrt(2 / np.pi), 12


@dataclass(frozen=True, eq=False)
class Outcome:
    """This is an observed variable."""

    model: Conditionals
    name: str
    is_additive: bool
    """It is true if effects are known to add to y itself."""

    @property
    def y(self) -> np.ndarray:
        return self.model.data[self.name]

    @property
    def has_probabilities(self) -> bool:
        return isinstance(
            self.model.distribution(self.name).owner.op, pm.Bernoulli | pm.Binomial | pm.Categorical
        )

    def probabilities(self, point: Point) -> np.ndarray:
        """Return them with the classes, which are two for a yes or no, along the last axis."""
        p = self._parameters(point)[-1]
        p = (
            p
            if isinstance(self.model.distribution(self.name).owner.op, pm.Categorical)
            else np.stack([1 - p, p], -1)
        )
        return np.broadcast_to(p, (*self.y.shape, p.shape[-1]))

    def is_separated(self, point: Point) -> bool:
        """Return whether every row has the class that is likeliest, so that the likelihood has no mode."""
        return self.has_probabilities and bool(
            np.all(self.probabilities(point).argmax(axis=-1) * self.trials(point) == self.y)
        )

    def trials(self, point: Point) -> np.ndarray:
        is_binomial = isinstance(self.model.distribution(self.name).owner.op, pm.Binomial)
        return self._parameters(point)[0] if is_binomial else np.ones(())

    def drawn(self, point: Point, seed: Sequence[int], count: int) -> np.ndarray:
        own = *seed, len(self.model.free) + self.model.observed.index(self.name)
        return np.asarray(
            self.model.run(("y", self.name, count), lambda: [self._repeated(count)], point, own)[0]
        )

    def logp(self, point: Point, draws: np.ndarray) -> np.ndarray:
        """Return the log density of each draw of each row."""
        symbols, key = self.model.symbols, f"{len(draws)} draws of {self.name}"
        symbols.setdefault(key, symbols[self.name].type.clone(shape=(len(draws), *self.y.shape))(name=key))

        def build() -> list[TensorVariable]:
            value = symbols[key] if len(draws) > 1 else symbols[key][0]
            return [stabilised(self.model.density(self.name, value))]

        return np.reshape(self.model.run(key, build, point | {key: draws})[0], (len(draws), -1)).astype(float)

    def _repeated(self, count: int) -> TensorVariable:
        return substitute(self.model.repeated(self.name, count), _without_waiting, stop=lambda _: False)

    def _parameters(self, point: Point) -> list[np.ndarray]:
        return self.model.run(
            ("parameters", self.name), lambda: dist_params(self.model.distribution(self.name)), point
        )


class Distance(NamedTuple):
    move: float
    """It is in the units of y, or is a change in probability. It is NaN if y cannot be drawn."""
    kappa: float
    """This is the KL divergence, for each element of y. It is NaN if y has no density."""


class Prediction:
    """This holds draws of an outcome at one point. If there can be none, the data stand for them."""

    def __init__(self, outcome: Outcome, point: Point, seed: Sequence[int]) -> None:
        self.outcome, self.point, self._seed = outcome, point, seed
        self.draws, self.logp = outcome.y[None], np.full((1, 1), np.nan)
        self._sorted: np.ndarray | None = None
        with suppress(Exception):  # A likelihood may be any code, with or without draws or a density.
            draws = outcome.drawn(point, seed, int(np.clip(_VALUES // outcome.y.size, _FEWEST, _MOST)))
            self._sorted = _sorted(draws)
            self.draws, self.logp = draws, outcome.logp(point, draws)
        if np.isnan(self.logp).all():
            with suppress(Exception):
                self.logp = outcome.logp(point, self.draws)

    @property
    def can_be_drawn(self) -> bool:
        return self._sorted is not None

    @cached_property
    def noise(self) -> float:
        """Return the sd of a typical row's draws, from their mean deviation."""
        if self._sorted is None:
            return np.nan
        deviations = abs(self._sorted - self._sorted.mean(axis=0)).mean(axis=0) / _MEAN_DEVIATION
        return _rms(deviations) * np.sqrt(len(self._sorted) / (len(self._sorted) - 1))

    @cached_property
    def spread(self) -> float:
        """Return the spread of y, or 1 on the scale of a logit or a log link, as a multiple of the noise."""
        outcome, y = self.outcome, self.outcome.y
        if outcome.has_probabilities:
            unlike = 1 - np.sum(outcome.probabilities(self.point) ** 2, axis=-1)
            return float(np.sqrt(np.mean(outcome.trials(self.point) * unlike) / 2))
        return float(np.fmax(max(y.std(), y.mean() * self.is_on_link) / self.noise, 1))

    @property
    def limit(self) -> float:
        """Return the number of spreads beyond which a prior's median move is absurd."""
        return _FOR_LINK if self.is_on_link else _FOR_Y

    def scores(self, point: Point) -> np.ndarray:
        """Return the changes in log density at a point nearby, whose sum of squares is 2κ."""
        if np.isnan(self.logp).all():
            return np.zeros(1)
        changes = self.outcome.logp(point, self.draws) - self.logp
        return np.nan_to_num(changes, posinf=0, neginf=0).ravel() / np.sqrt(self.draws.size)

    def distance(self, point: Point) -> Distance:
        """The move is the root mean square over the rows of how far the distribution of each shifts.

        For one row that is the area between the two distribution functions. It is the change in the mean or
        in a probability if only that changes, and is 0.8 of the change in a normal's sd.
        """
        kappa = self._kappa(point)
        if self.outcome.has_probabilities:
            change = self.outcome.probabilities(point) - self.outcome.probabilities(self.point)
            return Distance(_rms(abs(change).sum(axis=-1) / 2), kappa)
        if self._sorted is None:
            return Distance(np.nan, kappa)
        # Draws would not show a small move, or one of correlations. It is given as the shift with its κ.
        by_kappa = self.noise * np.sqrt(-np.expm1(-2 * kappa))
        if 2 * kappa < 0.1:
            return Distance(by_kappa, kappa)
        by_draws = np.sqrt(np.maximum(np.square(self._area(point)) - np.square(self._area_by_chance), 0))
        return Distance(
            np.fmax(by_draws, np.fmin(by_kappa, 2 * self._area_by_chance)) if kappa >= 0 else by_draws, kappa
        )

    @property
    def is_on_link(self) -> bool:
        """Return whether effects are taken to act on a logit or a log, as they may if y is never negative."""
        return self.outcome.has_probabilities or not (self.outcome.is_additive or self.outcome.y.min() < 0)

    def _kappa(self, point: Point) -> float:
        """With r the log of the ratio of the densities, eʳ − 1 − r has the mean κ, and is never negative."""
        if not (known := np.isfinite(self.logp)).any():
            return np.nan
        try:
            r = np.nan_to_num(self.outcome.logp(point, self.draws) - self.logp, nan=-np.inf, neginf=-np.inf)[
                known
            ]
        except (ValueError, ArithmeticError):  # Such as a matrix that cannot be factorised.
            return np.inf
        is_small = (
            r.min() > -20 and r.var() < 1
        )  # Beyond that, the mean of eʳ lies in rows that are never drawn.
        return max(float(np.sum(np.expm1(r) * is_small - r if is_small else -r)) / self.draws.size, 0.0)

    def _area(self, point: Point) -> float:
        assert self._sorted is not None
        try:
            draws = self.outcome.drawn(point, (*self._seed, 1), len(self._sorted))
        except (ValueError, ArithmeticError):  # A parameter has overflowed.
            return np.inf
        return float(np.nan_to_num(_rms(abs(_sorted(draws) - self._sorted).mean(axis=0)), nan=np.inf))

    @cached_property
    def _area_by_chance(self) -> float:
        return self._area(self.point)


def _without_waiting(x: TensorVariable) -> TensorVariable | None:
    """Stand in for a truncated variable that PyMC draws by rejection, which never ends far in a tail.

    A row takes the first of a few draws that is inside the bounds, or else the bound that it is beyond.
    """
    if not isinstance(op := x.owner and x.owner.op, TruncatedRV) or x is not x.owner.default_output():
        return None
    if not any(isinstance(node.op, Scan) for node in op.fgraph.apply_nodes):
        return None
    *inputs, lower, upper = x.owner.inputs
    tries = change_dist_size(op.base_rv_op.make_node(*inputs).default_output(), _TRIES, expand=True)
    first = pt.argmax((tries >= lower) & (tries <= upper), axis=0, keepdims=True)
    return pt.clip(pt.take_along_axis(tries, first, axis=0)[0], lower, upper).astype(x.dtype)


def _sorted(draws: np.ndarray) -> np.ndarray:
    """Sort each row's draws, and bring in those far beyond its quartiles, since a Cauchy has no mean."""
    draws = np.sort(draws, axis=0).astype(float)
    low, high = draws[len(draws) // 4], draws[-1 - len(draws) // 4]
    reach = np.where((high > low) & (len(draws) >= 20), 4 * (high - low), np.inf)
    return np.clip(draws, low - reach, high + reach)


def _rms(x: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(x))))
