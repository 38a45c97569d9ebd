"""Say what a prior is made of, and lay one out with a design as the arguments of `log_posterior`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from case_studies.comparison.density import FAMILIES, log_posterior
from case_studies.comparison.design import Design


class Law(NamedTuple):
    """(x/scale)^power is beta prime with the shapes a and b, or if b is infinite gamma with the shape a."""

    scale: float
    power: float
    a: float
    b: float = np.inf


def half_normal(scale: float) -> Law:
    return Law(2**0.5 * scale, 2, 0.5)


def half_t(nu: float, scale: float) -> Law:
    return Law(nu**0.5 * scale, 2, 0.5, nu / 2)


class Block(NamedTuple):
    """These coefficients are jointly Student-t. Their scale is `scale` times the hyperparameters named."""

    size: int
    scale: float
    times: tuple[str, ...] = ()
    nu: float = np.inf
    has_slab: bool = False
    """If so, 1/slab² is added to their precision."""


class Prior(NamedTuple):
    """The blocks are the intercept's, those of e, and one for each grouping. The slopes are `basis` @ e."""

    location: float
    """This is the intercept's, at the means of the columns."""
    basis: np.ndarray
    blocks: list[Block]
    laws: dict[str, Law]
    """One is for "noise", which is σ or the shape. A family that has neither ignores it."""
    shares: dict[str, float] = {}  # noqa: RUF012
    """These hyperparameters' squares are Dirichlet shares of a total, whose root has the law "total"."""


class Draws(NamedTuple):
    """Each has the axes of the points first. The intercept is at the means of the columns."""

    intercept: np.ndarray
    slopes: np.ndarray
    effects: np.ndarray
    sds: np.ndarray
    noise: np.ndarray


def level(family: str, y: np.ndarray) -> float:
    """Return the intercept that matches the mean of y."""
    return {"gaussian": float, "bernoulli": special.logit}.get(family, np.log)(y.mean())


@dataclass(frozen=True, eq=False)
class Posterior:
    design: Design
    prior: Prior

    @cached_property
    def names(self) -> list[str]:
        """Name the elements of h."""
        return ["noise", *(x for x in self.prior.laws if x not in ("noise", "total")), *self.prior.shares]

    @cached_property
    def arguments(self) -> tuple:
        """Return all that `log_posterior` takes before the point. The intercept is measured from `level`."""
        (y, _, effects, multipliers), family, prior = self.design.train, self.design.family, self.prior
        means = np.zeros(len(self._block))
        means[0] = prior.location - level(family, y)
        return (
            FAMILIES.index(family),
            np.log(y) if family == "gamma" else y,
            np.array(np.unique(y, return_counts=True), float),
            float(level(family, y)),
            self._columns,
            np.ascontiguousarray(effects + len(self._columns)),
            np.ascontiguousarray(multipliers, float),
            self._information,
            self._block,
            means,
            np.array([x.nu for x in prior.blocks], float),
            self._log_scales,
            self._laws,
            np.array([prior.shares.get(name, 0) for name in self.names], float),
        )

    @property
    def centre(self) -> np.ndarray:
        """Return a point to start near: no effects, and each hyperparameter below its law's scale."""
        return np.concatenate([np.zeros(len(self._block)), np.log(self._laws[:-1, 0]) - 1])

    def log_density(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return log_posterior(*self.arguments, point)

    def scales(self, points: np.ndarray) -> np.ndarray:
        """Return each block's s."""
        h = points[..., len(self._block) :]
        with np.errstate(divide="ignore"):
            return sum(np.exp(-2 * (x[:, 0] + h @ x[:, 1:].T)) for x in self._log_scales) ** -0.5

    def widths(self, points: np.ndarray) -> np.ndarray:
        """Return each coefficient's w."""
        return (self.scales(points)[..., self._block] ** -2 + self._information) ** -0.5

    def draws(self, points: np.ndarray) -> Draws:
        theta = points[..., : len(self._block)] * self.widths(points)
        intercept, e, effects = np.split(theta, [1, len(self._columns)], axis=-1)
        return Draws(
            intercept[..., 0] + level(self.design.family, self.design.train.y),
            e @ self.prior.basis.T,
            effects,
            self.scales(points)[..., len(self.prior.blocks) - len(self.design.sizes) :],
            np.exp(points[..., len(self._block)]),
        )

    @cached_property
    def _columns(self) -> np.ndarray:
        X = self.design.train.X
        return np.ascontiguousarray(np.vstack([np.ones(len(X)), (X @ self.prior.basis).T]))

    @cached_property
    def _block(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.prior.blocks)), [x.size for x in self.prior.blocks])

    @cached_property
    def _information(self) -> np.ndarray:
        """Return that of each column, under a model with only an intercept."""
        y, _, effects, multipliers = self.design.train
        of_row = {"gaussian": 1 / y.var(), "bernoulli": y.var()}.get(
            self.design.family, y.mean() ** 2 / y.var()
        )
        of_effects = np.bincount(effects.ravel(), multipliers.ravel() ** 2)
        return of_row * np.concatenate([np.sum(self._columns**2, axis=1), of_effects])

    @cached_property
    def _log_scales(self) -> np.ndarray:
        """Return, for a block's own scale and for its slab, a constant and a coefficient of each of h."""
        own = [[np.log(x.scale), *(name in x.times for name in self.names)] for x in self.prior.blocks]
        is_slab = [name == "slab" for name in self.names]
        return np.array([own, [[0 if x.has_slab else np.inf, *is_slab] for x in self.prior.blocks]], float)

    @cached_property
    def _laws(self) -> np.ndarray:
        """Return one for each of h, and last the total's, which also stands in the place of each share."""
        total = self.prior.laws.get("total", half_normal(1))
        return np.array([*(self.prior.laws.get(name, total) for name in self.names), total], float)
