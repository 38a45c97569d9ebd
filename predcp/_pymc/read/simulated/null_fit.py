"""Find the posterior mode of the reference model, which has no hierarchical effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import stats
from scipy.cluster import vq

from predcp._backend.graphs import substitute
from predcp._backend.interpreter import Program
from predcp._backend.ops import Refusal
from predcp._pymc.read.candidates import scale_candidates
from predcp._pymc.read.simulated.conditionals import Conditionals, Point, stabilised
from predcp._pymc.read.simulated.hierarchy import Hierarchy
from predcp._pymc.read.simulated.optimise import best_mode, mode
from predcp._pymc.read.simulated.start import is_continuous, unconstrained

_DRAWS = 8
_MOST_CLASSES, _MOST_SWEEPS = 10, 10


def fitted(model: Conditionals, scales: Sequence[Hierarchy], point: Point, seed: Sequence[int]) -> Point:
    for scale in scales:
        point = scale.at(point, 0.0) | {x: np.zeros_like(point[x]) for x in scale.standard}
    posterior = _Posterior(model, scales, point, seed)
    rows = sum(x.size for x in model.data.values())

    # With a coefficient for every row or two, the mode has no noise. So the noise is fitted without those.
    few = [name for name, x in posterior.values.items() if x.size < max(rows / 2, 4)]
    discrete = [x for x in model.free if not is_continuous(model, x)]
    for name in discrete:
        if not np.isfinite(posterior.evaluate(posterior.values)[0]):
            posterior.assign(name)
    posterior.fit(few, rows, np.random.default_rng(seed))
    for sweep in range(_MOST_SWEEPS):
        # While the classes are still alike, their prior would put every row in the commonest.
        if not sum(posterior.assign(name, with_prior=sweep > 0) for name in discrete):
            break
        posterior.fit(few)
    if len(few) < len(posterior.values):
        posterior.fit([x for x in posterior.values if x not in few or model.transform(x) is None])
    return posterior.point()


class _Posterior:
    """This is the log density in unconstrained coordinates, with the likelihood raised to a power."""

    def __init__(
        self, model: Conditionals, scales: Sequence[Hierarchy], point: Point, seed: Sequence[int]
    ) -> None:
        self.model = model
        gone = {x for scale in scales for x in (scale.name, *scale.standard)}
        centred = {x for scale in scales for x in scale.centred} - gone
        bases = {x: basis for x in centred if (basis := _what_is_left(model, x, point, seed)) is not None}
        kept = [x for x in model.free if x not in gone and x not in bases]
        # The density grows without bound as the spread of some centred effects shrinks.
        spreads = {*scale_candidates(model.model), *(x for x in kept if model.transform(x) is not None)}
        spreads &= {
            x for y in kept if is_continuous(model, y) and point[y].size > 1 for x in model.parents[y]
        }
        held = [x for x in model.free if x in gone or x in spreads or not is_continuous(model, x)]
        self.held = {x: point[x] for x in held} | model.data

        self.values: Point = {}
        self._inputs: dict[str, TensorVariable] = {}
        self._definitions: dict[Any, TensorVariable] = {}
        priors: list[TensorVariable] = []
        for name in model.free:
            if name in bases:
                priors += self._collapse(name, bases[name], point)
            elif name not in self.held:
                priors += self._free(name, point)
            elif not is_continuous(model, name):
                priors.append(model.density(name, model.symbols[name]))
        self._power = pt.dscalar()
        likelihood = sum(model.density(y, model.symbols[y]).sum() for y in model.observed)
        total = self._power * likelihood + sum(x.sum() for x in (*priors, *model.potentials.values()))
        total = stabilised(self._in_inputs(total))
        options = {"disconnected_inputs": "ignore", "null_gradients": "raise"}
        self._program = Program([total], pytensor.grad(total, [*self._inputs.values()], **options))

    def _input(self, name: str, value: np.ndarray) -> TensorVariable:
        self.values[name] = np.asarray(value, float)
        self._inputs[name] = pt.tensor(dtype="float64", shape=value.shape)
        return self._inputs[name]

    def _define(self, name: str, graph: TensorVariable) -> None:
        symbol = self.model.symbols[name]
        self._definitions[symbol] = self._in_inputs(graph).astype(symbol.dtype)

    def _in_inputs(self, graph: TensorVariable) -> TensorVariable:
        return substitute(graph, self._definitions.get, stop=lambda _: False)

    def _free(self, name: str, point: Point) -> list[TensorVariable]:
        free, transform = (
            self._input(name, unconstrained(self.model, name, point)),
            self.model.transform(name),
        )
        inputs = self.model.distribution(name).owner.inputs
        self._define(name, free if transform is None else transform.backward(free, *inputs))
        jacobian = [] if transform is None else [transform.log_jac_det(free, *inputs)]
        return [self.model.density(name, self.model.symbols[name]), *jacobian]

    def _collapse(self, name: str, basis: np.ndarray, point: Point) -> list[TensorVariable]:
        centre = pt.broadcast_to(self.model.centre(name), point[name].shape)
        if not len(basis):
            self._define(name, centre)
            return []
        weights = self._input(name, np.zeros(len(basis)))
        self._define(name, centre + (weights @ basis).reshape(point[name].shape))
        return [-(weights**2) / 2]

    def _given(self, values: Point) -> dict[Any, np.ndarray]:
        held = {self.model.symbols[x]: value for x, value in self.held.items()}
        return held | {self._inputs[x]: value for x, value in values.items()}

    def evaluate(self, values: Point, power: float = 1.0) -> tuple[float, Point]:
        logp, *gradients = self._program(self._given(values) | {self._power: np.array(power)})
        return float(logp), dict(zip(self._inputs, gradients, strict=True))

    def point(self) -> Point:
        found = Program([*self._definitions.values()])(self._given(self.values))
        return self.held | {x.name: np.asarray(y) for x, y in zip(self._definitions, found, strict=True)}

    def fit(self, names: list[str], rows: int = 1, rng: np.random.Generator | None = None) -> None:
        """Fit the named variables, from several starts if there is a generator."""
        if not names:
            return
        sizes = [self.values[x].size for x in names]

        def split(flat: np.ndarray) -> Point:
            parts = zip(names, np.split(flat.copy(), np.cumsum(sizes)[:-1]), strict=True)
            return self.values | {x: part.reshape(self.values[x].shape) for x, part in parts}

        def loss(flat: np.ndarray, power: float = 1.0) -> tuple[float, np.ndarray]:
            try:
                logp, gradients = self.evaluate(split(flat), power)
            except (ValueError, ArithmeticError):  # Such as a matrix that cannot be factorised.
                return np.inf, flat
            return -logp, -np.concatenate([np.ravel(gradients[x]) for x in names])

        first = np.concatenate([self.values[x].ravel() for x in names])
        found = mode(loss, first, sizes) if rng is None else best_mode(loss, first, sizes, rows, rng)
        if not np.isfinite(found.loss):
            raise Refusal(
                "the model without its hierarchical effects has no finite density at its start, so it cannot "
                "be fitted (give its variables an initval)"
            )
        if not found.converged:
            raise Refusal("the fit of the model without its hierarchical effects finds no mode")
        self.values = split(found.at)

    def assign(self, name: str, *, with_prior: bool = True) -> bool:
        """Give each row its likeliest class, if the variable has one for each row. Say if any changed."""
        model, point = self.model, self.point()
        terms = [name] * with_prior + [y for y in model.observed if name in model.parents[y]]
        shapes = {model.logp(x, point, point[x]).shape for x in terms}
        if shapes != {point[name].shape} or not 1 < len(classes := np.unique(point[name])) <= _MOST_CLASSES:
            return False
        points = [point | {name: np.full_like(point[name], value)} for value in classes]
        by_class = [sum(model.logp(x, each, each[x]) for x in terms) for each in points]
        scores = np.nan_to_num(by_class, nan=-np.inf)
        self.held[name] = np.asarray(classes[scores.argmax(axis=0) if with_prior else _by_margin(scores)])
        if not np.isfinite(self.evaluate(self.values)[0]):
            self.held[name] = point[name]
        return not np.array_equal(self.held[name], point[name])


def _by_margin(scores: np.ndarray) -> np.ndarray:
    """While the classes are nearly alike, the outermost two win most rows. So cluster the margin of those."""
    best, scores = scores.argmax(axis=0), scores.reshape(len(scores), -1)
    first, last = np.argsort(-np.bincount(best.ravel(), minlength=len(scores)))[:2]
    margin = stats.zscore(scores[last] - scores[first])
    if len(scores) == 2 or not np.isfinite(slopes := scores @ margin).all():
        return best
    levels = (np.arange(len(scores)) + 0.5) / len(scores)
    starts = np.quantile(margin, levels), margin.min() + levels * np.ptp(margin)
    centres, _ = min((vq.kmeans(margin, x) for x in starts), key=lambda found: found[1])
    return np.argsort(slopes)[vq.vq(margin, np.sort(centres))[0]].reshape(best.shape)


def _what_is_left(model: Conditionals, name: str, point: Point, seed: Sequence[int]) -> np.ndarray | None:
    """Return the directions in which a centred variable still varies, such as the level of a random walk.

    Return None if there are so many that it keeps a density of its own.
    """
    draws = np.array([model.draw(name, point, (*seed, i)).ravel() for i in range(_DRAWS)])
    _, spreads, directions = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    left = spreads > 1e-10 * np.linalg.norm(draws) + 1e-20
    if left.sum() == min(_DRAWS - 1, draws.shape[1]):
        return None
    return spreads[left, None] * directions[left] / np.sqrt(_DRAWS - 1)
