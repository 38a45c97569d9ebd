"""Measure how far each prior moves the predictions, with the other variables at a fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from predcp._audit.simulation.predictions import Distance, Outcome, Prediction
from predcp._audit.simulation.variables import Variable
from predcp._pymc.read.simulated.conditionals import Point

_LEVELS = np.array([0.025, 0.05, 0.25, 0.475, 0.525, 0.75, 0.95, 0.975])
"""An element is moved to these quantiles of its prior. Between them, its move is interpolated."""
WHOLE_DRAWS, _MOST_COMPARED = 20, 300
_ABSURD = 30.0
_LINKS = {"log": (np.log, np.exp), "logodds": (special.logit, special.expit)}


@dataclass(frozen=True)
class Setting:
    """This is a model at the point about which its priors are measured."""

    variables: Mapping[str, Variable]
    outcomes: Sequence[Outcome]
    point: Point
    seed: Sequence[int]

    @cached_property
    def predictions(self) -> list[Prediction]:
        return self.predict(self.point)

    def predict(self, point: Point) -> list[Prediction]:
        return [Prediction(y, point, self.seed) for y in self.outcomes]

    def moved(self, name: str, value: np.ndarray) -> Point:
        """Set a variable. Those whose priors read it move as a draw of theirs does, with the same seed."""
        point = self.point | {name: np.asarray(value)}
        for x in (self.variables[x] for x in self.variables[name].model.below([name])):
            with suppress(Exception):  # One that has no draws stays where it is.
                before, after, own = self._drawn[x.name], x.drawn(point, self.seed), self.point[x.name]
                if x.support == "discrete":
                    point[x.name] = np.where(after == before, own, after)
                else:
                    link, inverse = _LINKS.get(getattr(x.transform, "name", ""), (np.asarray, np.asarray))
                    point[x.name] = np.asarray(inverse(link(own) + link(after) - link(before)))
        return point

    @cached_property
    def _drawn(self) -> Point:
        found: Point = {}
        for name, x in self.variables.items():
            with suppress(Exception):
                found |= {name: x.drawn(self.point, self.seed)} if x.model.parents[name] else {}
        return found


@dataclass(frozen=True, eq=False)
class Part:
    """This is one element of a variable, or all of it if `index` is None. Values are flat."""

    setting: Setting
    variable: Variable
    index: int | None
    from_zero: bool
    """It is true of a scale, whose prior is about the distance from a model without its effects."""

    @property
    def fitted(self) -> np.ndarray:
        return self._own(self.setting.point[self.variable.name][None])[0]

    @cached_property
    def draws(self) -> np.ndarray:
        return self._own(self.variable.draws)

    @cached_property
    def deviations(self) -> np.ndarray:
        """Return the draws less their centre, which for a positive variable is zero."""
        x = self.variable
        return self.draws if x.support == "positive" else self._own(x.draws - x.centres)

    @cached_property
    def centre(self) -> np.ndarray:
        """Return the centre of its prior, with what that is conditional on at the fit."""
        x = self.variable
        if x.support == "positive" or x.draws is None:
            return 0 * self.fitted
        return self._own(
            (x.centre(self.setting.point) if np.ndim(x.centres) > len(x.shape) else x.centres)[None]
        )[0]

    @cached_property
    def distances(self) -> tuple[Prediction, np.ndarray, np.ndarray]:
        """Return the prediction that it moves most, and draws of that one's move and κ.

        A variable that can take any value moves about the fit, by as much as its draws differ from their
        centre. Any other moves from its prior's median, or for a scale from zero, to its draws.
        """
        if self.variable.support == "real" and not self.variable.is_ordered:
            start, values, bases = self.fitted, self.fitted + self.deviations, self.setting.predictions
        else:
            start, values = np.quantile(self.draws, 0.5, axis=0, method="nearest"), self.draws
            start = values[-1] if self.index is None else start * 1e-6 if self.from_zero else start
            bases = self.setting.predict(self.at(start))
        if self.index is None:
            probes = values[:WHOLE_DRAWS]
        else:
            probes = np.unique(np.quantile(values, _LEVELS, axis=0, method="nearest"), axis=0)
        found = np.array([[x.distance(point) for x in bases] for point in map(self.at, probes)])
        most = int(np.argmax(np.nan_to_num(np.median(found[..., 1], axis=0))))
        move, root = np.minimum([found[:, most, 0], np.sqrt(found[:, most, 1])], 1e150)
        if self.index is not None:
            order = np.argsort(knots := np.append(probes, start))
            move, root = (
                np.interp(values[:, 0], knots[order], np.append(y, 0 * y[0])[order]) for y in (move, root)
            )
        return bases[most], move, root**2

    def distance_to(self, start: np.ndarray, end: np.ndarray) -> Distance:
        bases, point = self.setting.predict(self.at(start)), self.at(end)
        return max((x.distance(point) for x in bases), key=lambda x: np.nan_to_num(x.kappa))

    @cached_property
    def slopes(self) -> list[np.ndarray]:
        """Return the scores of each outcome for a change of 1 in an element, by the tangent at the fit."""
        return self.scores_along(np.ones(1))

    @cached_property
    def reach(self) -> float:
        """Return the share of an outcome's rows that it moves, such as those of one group."""
        if self.index is None or self.variable.support == "discrete":
            return 1.0
        pairs = zip(self.slopes, self.setting.predictions, strict=True)
        return max(np.mean(x.reshape(len(y.logp), -1).any(axis=0)) for x, y in pairs) or 1.0

    def scores_along(self, direction: np.ndarray) -> list[np.ndarray]:
        """Find a step that is small enough to be linear, and large enough not to be lost to rounding."""
        step = 1e-5 * (abs(self.fitted).max() or 1) / (abs(direction).max() or 1)
        for _ in range(3):
            point = self.at(self.fitted + (taken := step) * direction)
            scores = [x.scores(point) for x in self.setting.predictions]
            if 1e-9 < (size := max(map(np.linalg.norm, scores))) < 1e-2:
                break
            if size < 1e-9 and self.variable.support == "bounded":  # A longer step could leave its support.
                break
            step *= np.clip(1e-5 / size, 1e-6, 1e4)
        return [x / taken for x in scores]

    def in_spreads(self, scores: list[np.ndarray]) -> np.ndarray:
        """Join the outcomes' scores into a vector whose length is the move, in spreads."""
        return np.concatenate([x / y.spread for x, y in zip(scores, self.setting.predictions, strict=True)])

    def at(self, values: np.ndarray) -> Point:
        whole = self.setting.point[self.variable.name].copy()
        whole.reshape(-1)[slice(None) if self.index is None else [self.index]] = values
        return self.setting.moved(self.variable.name, whole)

    def _own(self, draws: np.ndarray | None) -> np.ndarray:
        assert draws is not None
        flat = np.reshape(draws, (len(draws), -1)).astype(float)
        return flat if self.index is None else flat[:, [self.index]]


def units(parts: Sequence[Part]) -> Iterator[float]:
    """Yield the change in each element that moves its rows by one spread, net of what the others can undo.

    A slope on the calendar year moves every row a long way, but an intercept with a wide prior undoes
    most of that. So this is the sd of the element if its own prior were flat, those of the others were
    normal, and one row were seen with a noise of one spread.
    """
    compared = [x for x in parts if x.variable.support == "real"][:_MOST_COMPARED]
    found = dict(zip(compared, _net_of_each_other(compared), strict=True)) if compared else {}
    for x in parts:
        yield float(np.sqrt(x.reach) * (found.get(x) or 1 / np.linalg.norm(x.in_spreads(x.slopes))))


def _net_of_each_other(parts: Sequence[Part]) -> np.ndarray:
    """A prior that is itself absurdly wide should excuse no other, so a second pass narrows those."""
    slopes = np.array([x.in_spreads(x.slopes) for x in parts])
    lengths = np.maximum(np.linalg.norm(slopes, axis=1), 1e-300)
    cosines = (slopes := slopes / lengths[:, None]) @ slopes.T
    widths = np.array(
        [np.inf if x.variable.draws is None else np.median(abs(x.deviations)) / 0.6745 for x in parts]
    )
    for _ in range(2):
        precisions = np.clip((lengths * widths) ** -2.0, 1e-10, 1e6)
        shares = 1 / np.diag(np.linalg.inv(cosines + np.diag(precisions))) - precisions
        sds = 1 / (lengths * np.sqrt(np.clip(shares, 1e-10, 1)))
        needed = np.maximum(sds, [abs(x.fitted - x.centre)[0] for x in parts])
        widths = np.where(widths > _ABSURD * needed, needed, widths)
    return sds
