"""Draw each free variable from its prior, and say which values it can take."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, shape_of
from predcp._backend.progress import track
from predcp._pymc.covariances import is_correlation
from predcp._pymc.read.simulated.conditionals import Conditionals, Point
from predcp._pymc.read.simulated.start import is_continuous
from predcp._pymc.redrawn import drawable
from predcp._pymc.supports import has_transform, is_proportion, sign_of
from predcp._report.blanks import reason_of

type Support = Literal["real", "positive", "bounded", "discrete"]

_JOINT_DRAWS, _DRAWS, _MOST_VALUES = 200, 4000, 4_000_000
_BY_ELEMENT = transforms.LogTransform | transforms.LogOddsTransform | transforms.Interval | None


@dataclass(eq=False)
class Variable:
    """This is a free variable, with draws from its prior once `draw_priors` has made them."""

    model: Conditionals
    name: str
    is_effects: bool
    """The prior of hierarchical effects is set by other variables, and only those are judged."""
    is_whole: bool = False
    """It is true if the elements are too many to judge one by one."""
    draws: np.ndarray | None = None
    """Whatever the prior is conditional on is drawn too."""
    centres: np.ndarray = field(default_factory=lambda: np.zeros(()))
    """This is the centre of the prior, given what it is conditional on in each draw."""
    why_no_draws: str = ""

    @property
    def graph(self) -> TensorVariable:
        return self.model.variables[self.name]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.graph)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def is_improper(self) -> bool:
        return isinstance(self.graph.owner.op, pm.Flat | pm.HalfFlat)

    @cached_property
    def is_ordered(self) -> bool:
        return has_transform(self.graph, self.model.transform(self.name), transforms.Ordered)

    @cached_property
    def support(self) -> Support:
        """Bounds such as those of Uniform(0, 50) are a belief. Those of a probability are "bounded"."""
        x, given = self.graph, self.model.transform(self.name)
        if not is_continuous(self.model, self.name):
            return "discrete"
        is_matrix = x.owner.op.ndim_supp and given and not isinstance(given, transforms.ZeroSumTransform)
        if is_proportion(x, given) or is_correlation(x) or self._bounds in [(0, 1), (-1, 1), "random"]:
            return "bounded"
        if sign_of(x, given) > 0:
            return "positive"
        return "bounded" if is_matrix and not self.is_ordered else "real"

    @cached_property
    def is_by_element(self) -> bool:
        """Return whether it has a few elements, each of which can move while the others stay."""
        return isinstance(self.model.transform(self.name), _BY_ELEMENT) and not self.is_whole

    @cached_property
    def transform(self) -> Any:
        """Return the transform for a fit, in which a variable may leave bounds that are only a belief."""
        given = self.model.transform(self.name)
        if self.is_effects or self.support == "bounded" or not isinstance(given, transforms.Interval | None):
            return given
        return transforms.log if self.support == "positive" else None

    def free(self, values: np.ndarray, point: Point) -> np.ndarray:
        """Return the coordinates of the fit, for values along a first axis."""
        if self.transform is None:
            return np.asarray(values, float)
        inputs = self.model.distribution(self.name).owner.inputs
        return self.model.value(
            self.transform.forward(pt.constant(np.asarray(values, float)), *inputs), point
        )

    def drawn(self, point: Point, seed: Sequence[int], count: int = 0) -> np.ndarray:
        """Draw once given a point, or `count` times. The same seed gives the same random numbers."""

        def build() -> list[TensorVariable]:
            x = self.model.repeated(self.name, count) if count else self.model.distribution(self.name)
            return [drawable(x, ()) if self.is_effects else x]

        own = *seed, self.model.free.index(self.name)
        values = np.asarray(self.model.run(("prior", self.name, count), build, point, own)[0])
        return np.sort(values) if self.is_ordered else values  # PyMC's draws ignore the transform.

    def centre(self, point: Point) -> np.ndarray:
        return np.asarray(
            self.model.run(("centre", self.name), lambda: [self.model.centre(self.name)], point)[0]
        )

    @cached_property
    def _bounds(self) -> Any:
        if not isinstance(given := self.model.transform(self.name), transforms.Interval):
            return None
        ends = [x if x is None else pt.as_tensor(x) for x in given.args_fn(*self.graph.owner.inputs)]
        if not all(x is None or is_fixed(x) for x in ends):
            return "random"
        return tuple(x if x is None else float(np.mean(evaluate(x))) for x in ends)


def draw_priors(variables: Collection[Variable], start: Point, seed: Sequence[int]) -> list[Point]:
    """Give each variable its draws, and return joint draws. One that has none stays at the start in those."""
    points = [dict(start) for _ in range(_JOINT_DRAWS)]
    for x in track(variables, "Drawing from the priors"):
        try:
            _check_drawn_as_fitted(x, [y.name for y in variables if y.why_no_draws])
            values = _joint_draws(x, points, seed)
        except Exception as error:  # Each distribution that has no draws says so in its own way.
            reason = reason_of(error)
            x.why_no_draws = reason if isinstance(error, Refusal) else f"PyMC cannot draw from it ({reason})"
            continue
        for point, value in zip(points, values, strict=True):
            point[x.name] = np.asarray(value)
    return points


def _joint_draws(x: Variable, points: list[Point], seed: Sequence[int]) -> list[np.ndarray]:
    """Return a draw for each point. Unless x is effects, keep many more in it."""
    if x.is_effects:
        return [x.drawn(point, (*seed, i)) for i, point in enumerate(points)]
    each = max(min(_DRAWS, _MOST_VALUES // max(x.size, 1)) // len(points), 1)
    if is_conditional := bool(x.model.parents[x.name]):
        x.draws = np.concatenate([x.drawn(point, (*seed, i), each) for i, point in enumerate(points)])
    else:
        x.draws = x.drawn(points[0], seed, each * len(points))
    x.centres = np.median(x.draws, axis=0)
    if is_conditional and x.support == "real":
        with suppress(NotImplementedError):
            x.centres = np.repeat([x.centre(point) for point in points], each, axis=0)
    # The points take each rank among their draws equally often, which spreads them more evenly than chance.
    order = np.argsort(x.draws.reshape(len(points), each, -1).sum(axis=2))
    ranks = np.random.default_rng([*seed, x.model.free.index(x.name)]).permutation(len(points)) % each
    return [x.draws[i * each + order[i, rank]] for i, rank in enumerate(ranks)]


def _check_drawn_as_fitted(x: Variable, undrawn: Collection[str]) -> None:
    given, usual = x.model.transform(x.name), private_api.transform_of(x.graph.owner.op, x.graph)
    if x.is_improper:
        raise Refusal("its prior is improper")
    if not x.is_effects and (parents := [y for y in x.model.parents[x.name] if y in undrawn]):
        raise Refusal(f"its prior reads {parents[0]!r}, which has no draws")
    if isinstance(given, transforms.Interval) and not isinstance(usual, transforms.Interval):
        raise Refusal("it has a transform that changes its distribution")
