"""Hold a scale with the effects that it multiplies, and move those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from predcp._backend import private_api
from predcp._priors.scale_kinds import from_sd
from predcp._pymc.read.simulated.conditionals import Conditionals, Point

ZERO = 1e-30
"""This stands for an sd of zero, at which a covariance could not be factorised."""

_LINKS = {"log": (np.log, np.exp), "logodds": (special.logit, special.expit)}


@dataclass(frozen=True)
class Hierarchy:
    """The named variable is the sd, variance or precision of some effects. `on` says which."""

    model: Conditionals
    name: str
    on: str
    centred: tuple[str, ...]
    """It shapes the distribution of these variables."""
    standard: tuple[str, ...] = ()
    """It multiplies these."""

    @property
    def block(self) -> tuple[str, ...]:
        return *self.standard, *self.centred

    @property
    def observed(self) -> list[str]:
        reach = {self.name, *self.centred}
        return [y for y in self.model.observed if not reach.isdisjoint(self.model.parents[y])]

    def at(self, point: Point, sd: Any) -> Point:
        sds = np.broadcast_to(np.maximum(sd, ZERO), point[self.name].shape)
        return point | {self.name: np.asarray(from_sd(sds, self.on))}

    def drawn(self, point: Point, names: Sequence[str], seed: Sequence[int]) -> Point:
        point = dict(point)
        for name in names:
            point[name] = self.model.draw(name, point, seed)
        return point

    def deviations(self, point: Point, sd: Any, seed: Sequence[int]) -> Point:
        """Return how far an sd moves the centred variables, given the same random numbers."""
        moved, still = (self.drawn(self.at(point, x), self.centred, seed) for x in (sd, 0.0))
        return {x: self.link(x, moved[x]) - self.link(x, still[x]) for x in self.centred}

    def effects(self, point: Point, sd: Any, seed: Sequence[int]) -> Point:
        """Draw the block: the values of the standard variables, and the deviations of the others."""
        point = self.drawn(point, self.standard, seed)
        return {x: point[x] for x in self.standard} | self.deviations(point, sd, seed)

    def moved(self, point: Point, sd: Any, effects: Point, size: float = 1.0) -> Point:
        """Add `size` times the effects that were drawn for an sd. The size may be negative."""
        new = {x: np.sign(size) * effects[x] for x in self.standard}
        for x in self.centred:
            new[x] = self.link(x, self.link(x, point[x]) + size * effects[x], inverse=True)
        return self.at(point, abs(size) * sd) | {x: np.asarray(value) for x, value in new.items()}

    def link(self, name: str, value: np.ndarray, *, inverse: bool = False) -> np.ndarray:
        """Log-normal and logit-normal effects have mean zero on the scale of their link."""
        kind = self.link_name(name)
        return _LINKS[kind][inverse](value) if kind else value

    def link_name(self, name: str) -> str | None:
        x = self.model.variables[name]
        if type(x.owner.op).__name__ == "LogitNormal":  # It has no class of op, and no transform.
            return "logodds"
        kind = getattr(private_api.transform_of(x.owner.op, x), "name", None)
        return kind if kind in _LINKS else None
