"""Estimate c in κ ≈ c·sd², from draws of the effects and of y, and check that there is such a c.

With d± the change in a row's log density under effects ±ε·u, the odd part (d₊ − d₋)/2 is ε times the score.
So κ is half the mean of its square, and also minus the mean of the even part, (d₊ + d₋)/2.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from predcp._backend.ops import Refusal
from predcp._pymc.read.simulated.conditionals import Point
from predcp._pymc.read.simulated.hierarchy import Hierarchy
from predcp._pymc.read.simulated.start import is_continuous
from predcp._pymc.read.simulated.structure import quoted

_FIRST_SIZE = 1e-2
_STEP = 0.03
"""ε moves no row's log density by much more than this."""
_PILOT, _CHECKS, _FEWEST, _MOST_BLOCKS = 6, 24, 50, 3200
_MOST_DRAWS, _MOST_VALUES = 1000, 2_500_000
"""The values are those of y, over all the draws for one scale."""
_MANY_ROWS, _LEAST_EFFORT = 2500, 1 / 3
"""Effects that move more rows than this need fewer draws, down to a share of the usual numbers."""
_AIM, _WORST = 0.015, 0.25
"""These are relative standard errors."""
_HEAVY = 0.87
"""This limits Hill's estimate of the tail of the squares, which is 1 where the variance ceases to exist."""


class Changes(NamedTuple):
    """These are sums over the rows, except for the last."""

    odd_squared: float
    even_squared: float
    even: float
    moved: float
    largest: float


class Experiment:
    """Add effects with some pattern of sds to the reference model."""

    def __init__(self, scale: Hierarchy, point: Point, sds: np.ndarray, seed: Sequence[int]) -> None:
        self.scale, self.point, self.sds, self.seed = scale, point, sds, seed
        self._outside = False
        self._parts: dict[tuple[int, float], Changes] = {}
        self._effects = lru_cache(2 * _CHECKS)(self._draw_effects)
        values = sum(scale.model.data[y].size for y in scale.observed)
        self.outcomes = lru_cache(max(_MOST_VALUES // values, _CHECKS))(self._draw_outcomes)
        self._most = min(_MOST_VALUES // values // sds.size, _MOST_DRAWS)

    def with_sds(self, sds: np.ndarray, number: int) -> "Experiment":
        """Return an experiment with other effects, on the same draws of y."""
        other = Experiment(self.scale, self.point, sds, (*self.seed, number))
        other.outcomes = self.outcomes
        return other

    def estimate(self) -> tuple[float, float]:
        """Return the sum of κ over the rows for these sds, as if it stayed linear, and its standard error."""
        size = self.size
        self._check_support(size)
        kappas = self._settled(lambda i: self.parts(i, size).odd_squared / (2 * size**2))
        if not np.isfinite(kappas).all():
            raise Refusal(self._why_undefined())
        self._check_identity([self.parts(i, size) for i in range(len(kappas))])
        if not (error := self._error(kappas)) < _WORST:
            raise Refusal(f"its simulated information does not settle: the standard error is {error:.0%}")
        return kappas.mean(), error * kappas.mean()

    def mean_of(self, measure: Callable[[Point, Point, int], float]) -> tuple[float, float]:
        """Return the mean of a squared move for these sds, as if it stayed linear, and its standard error."""
        values = self._settled(lambda i: measure(*self.pair(i, self.size), i) / self.size**2)
        return values.mean(), values.mean() and self._error(values) * values.mean()

    def pair(self, i: int, size: float) -> tuple[Point, Point]:
        """Return the reference with one draw of the effects added, and with it taken away."""
        effects, size = self._block(i, size)
        up, down = (self.scale.moved(self.point, self.sds, effects, x) for x in (size, -size))
        return up, down

    def _settled(self, draw: Callable[[int], float]) -> np.ndarray:
        """Take draws until their mean is precise enough."""
        values: list[float] = []
        while len(values) < max(self._most, batch := self._draws(_FEWEST)):
            values += map(draw, range(len(values), len(values) + batch))
            if not _relative_error(np.array(values)) > _AIM:
                break
        return np.array(values)

    def _error(self, values: np.ndarray) -> float:
        """Return the relative error of their mean. The blocks that were chosen from are a sample too."""
        norms = self._norms
        picked = norms[self._picks[: len(values)]] / norms.mean()
        between = max(np.mean(values**2 * picked) / values.mean() ** 2 - 1, norms.var() / norms.mean() ** 2)
        return np.sqrt(_relative_error(values) ** 2 + between / len(norms))

    def parts(self, i: int, size: float) -> Changes:
        """Measure one draw. Its random numbers are the same at any size."""
        if (i, size) not in self._parts:
            self._parts[i, size] = self._measure(i, size)
        return self._parts[i, size]

    def _measure(self, i: int, size: float) -> Changes:
        ys, base = self.outcomes(i)
        up, down = (self._logp(x, ys) for x in self.pair(i, size))
        if (lost := ~np.isfinite(base)).mean() > 0.01:
            raise Refusal(f"the draws of {quoted(ys)} have no finite density under the fitted model")
        up, down = (up - base)[~lost], (down - base)[~lost]  # A draw may underflow, as a gamma's does.
        self._outside |= bool(np.isneginf(up).any() or np.isneginf(down).any())
        odd, even = (up - down) / 2, (up + down) / 2
        return Changes(odd @ odd, even @ even, even.sum(), np.sum(abs(odd) > 0), np.max(abs(odd) + abs(even)))

    def mean_parts(self, count: int, size: float) -> Changes:
        parts = np.array([self.parts(i, size) for i in range(self._draws(count))])
        return Changes._make(parts.mean(axis=0))._replace(largest=parts[:, -1].max())

    @cached_property
    def size(self) -> float:
        """Return an ε at which κ is linear in the variance."""
        size = self._first_size()
        for _ in range(3):  # A predictor may bend long before the likelihood notices.
            near, far = self.mean_parts(_CHECKS, size), self.mean_parts(_CHECKS, 2 * size)
            is_linear = abs(far.odd_squared / near.odd_squared / 4 - 1) < 0.02
            if is_linear and near.even_squared < 0.01 * near.odd_squared:
                return size
            size /= 30
        if not np.isfinite(far.odd_squared):
            raise Refusal(self._why_undefined())
        if near.even_squared > 0.01 * near.odd_squared:
            raise Refusal("effects of opposite signs do not move the likelihood in opposite ways near zero")
        power = np.log2(far.odd_squared / near.odd_squared)
        raise Refusal(
            f"κ is not linear in the variance near zero: it grows as the sd to the power {power:.3g}"
        )

    def moderate(self, point: Point, rows: float) -> Point:
        """Add effects that matter: those with an R² form of a third, or as near as κ stays nearly linear."""
        size = self.size * np.sqrt(rows / 2 / self.mean_parts(_PILOT, self.size).odd_squared)
        while size > self.size and not (x := self.mean_parts(_PILOT, size)).even_squared < x.odd_squared / 4:
            size /= 2
        return self.scale.moved(point, self.sds, *self._block(0, size))

    def gain_at(self, point: Point) -> float:
        """Return the information at another point, over that at this one."""
        other = copy(self)
        other.point, other._parts = point, {}
        other.outcomes = other._draw_outcomes  # type: ignore[assignment]
        return (
            other.mean_parts(_CHECKS, self.size).odd_squared / self.mean_parts(_CHECKS, self.size).odd_squared
        )

    def _draws(self, usual: int) -> int:
        return round(usual * self._effort)

    @cached_property
    def _effort(self) -> float:
        return max(_MANY_ROWS / max(self.parts(0, _FIRST_SIZE).moved, _MANY_ROWS), _LEAST_EFFORT)

    def _first_size(self) -> float:
        size, low, high = _FIRST_SIZE, 0.0, np.inf
        most, best = 0.0, size
        for _ in range(16):
            largest = self.mean_parts(_PILOT, size).largest
            if _STEP / 3 < largest < 3 * _STEP:
                return size
            low, high = (size, high) if largest < _STEP else (low, size)
            most, best = (largest, size) if most < largest < _STEP else (most, best)
            guess = size * np.clip(np.nan_to_num(_STEP / largest), 1e-3, 1e3)
            if not 1e-20 < (size := guess if low < guess < high else np.sqrt(low * high)) < 1e20:
                break
        if most > 1e-6:  # The effects are bounded, or the parameters leave their range.
            return best
        if self._outside:
            raise Refusal(self._why_undefined())
        raise Refusal("its effects do not move the likelihood smoothly when the other effects are zero")

    def _why_undefined(self) -> str:
        names = quoted(self.scale.observed)
        if self._outside:
            return f"the support of {names} moves with its effects, so κ is infinite"
        return f"even small effects put a parameter of {names} out of its range"

    def _check_support(self, size: float) -> None:
        """Larger effects show it sooner. A probability may round to 0 under those, so counts are spared."""
        self._outside = False
        if any(is_continuous(self.scale.model, y) for y in self.scale.observed):
            self.mean_parts(_CHECKS, size * 10 * _STEP / self.mean_parts(_PILOT, size).largest)
        if self._outside:
            raise Refusal(self._why_undefined())

    def _check_identity(self, parts: list[Changes]) -> None:
        kappas, gaps = np.transpose([(x.odd_squared / 2, x.odd_squared / 2 + x.even) for x in parts])
        if abs(gaps.mean()) > max(0.1 * kappas.mean(), 6 * gaps.std() / np.sqrt(len(gaps))):
            raise Refusal(
                f"the draws of {quoted(self.scale.observed)} do not follow its density, or its support "
                "moves with the effects"
            )

    def _block(self, i: int, size: float) -> tuple[Point, float]:
        pick = self._picks[i]
        return self._effects(pick), size * np.sqrt(self._norms.mean() / self._norms[pick])

    def _draw_effects(self, i: int) -> Point:
        return self.scale.effects(self.point, self.sds, (*self.seed, 0, i))

    def _draw_outcomes(self, i: int) -> tuple[Point, np.ndarray]:
        """Draw y, and return its log density at the reference too."""
        ys = {y: self.scale.model.draw(y, self.point, (*self.seed, 1, i)) for y in self.scale.observed}
        return ys, self._logp(self.point, ys)

    def _logp(self, point: Point, ys: Point) -> np.ndarray:
        return np.concatenate([self.scale.model.logp(y, point, value).ravel() for y, value in ys.items()])

    @cached_property
    def _norms(self) -> np.ndarray:
        """Return the squared lengths of many blocks, which are cheap, and hold most of the error."""
        found: list[tuple[float, float]] = []
        while len(found) < _MOST_BLOCKS:
            for i in range(len(found), max(2 * len(found), 100)):
                squares = np.concatenate([*map(np.ravel, self._effects(i).values())]) ** 2
                found.append((squares.sum(), squares.max()))
            norms, peaks = np.transpose(found)
            if not norms.any():
                raise Refusal("one of its elements has no effect")
            if _relative_error(norms) < _AIM / 1.5:
                return norms
        top = np.log(np.sort(peaks)[-len(peaks) // 40 :])
        if not np.mean(top[1:] - top[0]) < _HEAVY:
            raise Refusal(f"the tails of {quoted(self.scale.block)} are too heavy to simulate a variance")
        return norms

    @cached_property
    def _picks(self) -> np.ndarray:
        """Blocks are chosen in proportion to their squared length, and then given the mean of those."""
        weights = self._norms / self._norms.sum()
        return np.random.default_rng(self.seed).choice(len(weights), _MOST_DRAWS + _FEWEST, p=weights)


def _relative_error(draws: np.ndarray) -> float:
    return float(draws.std(ddof=1) / draws.mean() / np.sqrt(len(draws)))
