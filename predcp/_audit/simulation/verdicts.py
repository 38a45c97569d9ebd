"""Say when a prior is far too wide, far too narrow or in conflict with the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from predcp._audit.rows import TAIL, number
from predcp._audit.simulation.moves import WHOLE_DRAWS, Part

_FAR = 10.0
"""A prior may reach this many times as far as it must to include the fit."""
_SMALL = 20.0
"""A prior whose 95% point moves the predictions by under the noise over this is absurd."""
_ROUNDING = 1e12
"""If a variable must be this many times its prior's width to matter, it multiplies mere rounding errors."""


class Verdict(NamedTuple):
    label: str
    claim: str
    size: float = np.nan
    """If the fit cannot say, a positive variable should be about this large."""


@dataclass(frozen=True, eq=False)
class Judged:
    """This is a part of a variable, with the yardsticks for its prior."""

    part: Part
    own_unit: float
    """This is a result of `units`, which a whole variable lacks."""
    count: int
    """So many coefficients share the work of explaining y."""

    @cached_property
    def effects(self) -> np.ndarray:
        """Return draws of how far it moves the predictor, in spreads."""
        if self.part.index is not None:
            return abs(self.part.deviations[:, 0]) / self.own_unit
        return np.array([self._effect(x) for x in self.part.deviations[:WHOLE_DRAWS]])

    def on_width(self) -> Verdict | None:
        return self._too_wide() or self._too_narrow()

    def as_constant(self) -> Verdict | None:
        """Judge a scale whose size has been judged already: its prior may yet leave it no room to vary."""
        draws = self.part.draws if self.part.variable.support == "real" else np.log(self.part.draws)
        if draws.std(axis=0).max() < 1 / _SMALL**1.5:
            return Verdict("too narrow", f"In effect it fixes it at {number(np.median(self.part.draws))}.")
        return None

    def conflict(self) -> Verdict:
        part, outside = self.part, np.argmax(abs(self.part.fitted - np.median(self.part.draws, axis=0)))
        (low, high), fitted = np.quantile(part.draws[:, outside], [0.005, 0.995]), part.fitted[outside]
        label = "conflict"
        if part.variable.support == "positive" and not low / _FAR < fitted < _FAR * high:
            label = "too small" if fitted > high else "too large"
        digits = int(np.clip(2 + np.log10(abs(high) / (high - low)), 2, 8)) if high > low and high else 2
        what = "it" if part.index is not None else f"its element {outside}"
        low, high, fitted = (number(x, digits) for x in (low, high, fitted))
        claim = f"It is 99% sure that {what} is between {low} and {high}, but the data put it near {fitted}."
        return Verdict(label, claim)

    @cached_property
    def unit(self) -> float:
        """Return the change in each element that moves the predictions by one spread."""
        part = self.part
        if part.index is not None:
            return self.own_unit
        direction = np.random.default_rng(0).normal(size=len(part.fitted))
        return 1 / self._effect(abs(direction) if part.variable.support == "positive" else direction)

    def _effect(self, change: np.ndarray) -> np.floating:
        if self.part.index is not None:
            return abs(change[0]) / self.own_unit
        return np.linalg.norm(self.part.in_spreads(self.part.scores_along(change)))

    def _too_wide(self) -> Verdict | None:
        part = self.part
        if part.variable.support not in ("real", "positive"):
            return None
        limit = max(part.distances[0].limit, _FAR * float(self._effect(part.fitted - part.centre)))
        median, high = np.quantile(self.effects, [0.5, 0.95], method="nearest")
        if not (median > limit or high > TAIL * limit):
            return None
        level, size = (0.5, "a median of") if median > limit else (0.95, "a 95% point of")
        prediction, moves, _ = part.distances
        name, spread = prediction.outcome.name, number(prediction.outcome.y.std())
        move = number(np.quantile(moves, level))
        claim = f"It moves {name!r}, which has a spread of {spread}, by {size} {move}."
        if prediction.is_on_link:
            effect = number(np.quantile(self.effects, level))
            claim = f"By its slope at the fit, it moves the log or the logit of {name!r} by {size} {effect}."
        return Verdict("too large" if part.variable.support == "positive" else "too wide", claim)

    def _too_narrow(self) -> Verdict | None:
        """The prior hardly moves the predictions, though the variable could."""
        part, support = self.part, self.part.variable.support
        prediction, moves, kappas = part.distances
        unit = min(1, prediction.spread) * np.sqrt(part.reach)
        least = unit / _SMALL / np.sqrt(max(1, self.count / 10) if part.index is not None else 1)
        if support == "discrete" or not np.sqrt(2 * np.quantile(kappas, 0.95)) < least:
            return None
        what = f"{'the probability of ' * prediction.outcome.has_probabilities}{prediction.outcome.name!r}"
        claim = f"It is 95% sure to move {what} by under {number(np.quantile(moves, 0.95))}"
        if not prediction.outcome.has_probabilities:
            claim += f", beside noise of {number(prediction.noise)}"
        median = np.median(part.draws, axis=0)
        room = np.minimum(abs(median), abs(1 - abs(median))) if support == "bounded" else abs(median)
        if support == "real" or np.max(part.draws.std(axis=0) / np.maximum(room, 1e-300)) < 1 / _SMALL:
            could_matter = self.unit < _ROUNDING * (np.ptp(part.draws) + abs(median).max())
            return Verdict("too narrow", f"{claim}.") if could_matter else None
        if support == "bounded":
            return None
        for factor in 10.0 ** np.array([1, -1, 2, -2, 3, -3, 4, -4]):
            if np.sqrt(2 * part.distance_to(median, factor * median).kappa) > unit / 4:
                size = factor * median.max()
                claim += f". It starts to matter near {number(size, 1)}."
                return Verdict("too small" if factor > 1 else "too large", claim, 2 * size)
        return None
