"""Define ordered classes, with P(y ≤ k) = F(cutpoints_k − η). A row may count several trials."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MultinomialRV
from scipy import optimize

from predcp._backend import Array, inputs, ops, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, is_elemwise, shape_of
from predcp._backend.patterns import matched_arguments, unwrapped
from predcp._families.binomial import whole
from predcp._likelihood.cdf_graphs import cdf_term
from predcp._likelihood.counts import Counts
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import CLOGLOG, LOGIT, PROBIT
from predcp._likelihood.outcomes import TINY, Outcomes
from predcp._numerics.cdfs import GUMBEL, LOGISTIC, NORMAL, Cdf

_sorted = xp.either(np.sort, pt.sort)
"""PyMC orders cutpoints by a transform, which draws from their prior do not pass through."""
_joined = xp.either(lambda *x: np.concatenate(x, axis=-1), lambda *x: pt.concatenate(x, axis=-1))


def _cutpoints(value: Any, name: str) -> Array:
    values = inputs.vector(value, name)
    return values if values.ndim else values[None]


class CumulativeLogit(Family):
    name, link, pymc, bambi = "cumulative_logit", LOGIT, (pm.Categorical, pm.Multinomial), "Cumulative"
    cdf: ClassVar[Cdf] = LOGISTIC
    increasing: ClassVar[bool] = True

    cutpoints: Array = parameter("one fewer than the classes", _cutpoints, shared=True)
    trials: Array = parameter("the number of trials", whole)

    def log_information(self, eta: Array) -> Array:
        p, score = self.by_outcome(eta)
        return xp.log(self.trials) + xp.log(xp.total(p * score * score, axis=-1))

    def by_outcome(self, eta: Array) -> tuple[Array, Array]:
        """Return each class's probability and score in one trial, along a last axis."""
        return _between(self.cdf, _sorted(self.cutpoints) - xp.trailing(eta))

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        ones = {name: 1 for name in cls.parameter_names()[1:] if keywords.get(name) is None}
        family = super().of({**keywords, **ones})
        if cls.increasing and not xp.is_symbolic(family.cutpoints) and (np.diff(family.cutpoints) < 0).any():
            raise ValueError(f"cutpoints must increase, but are {family.cutpoints}. Sort them.")
        return family

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        *trials, p = params
        if (found := cls._shifted_cutpoints(p)) is None:
            return None
        x, others = found
        cutpoints, rest = _split_cutpoints(x)
        cutpoints = pt.broadcast_to(cutpoints, (*[1] * (x.ndim - 1), count := shape_of(x)[-1])).reshape(
            [count]
        )
        return -rest[..., 0], cls(cutpoints, trials[0] if trials else pt.constant(1), *others)

    @classmethod
    def probabilities(cls, f: np.ndarray) -> np.ndarray:
        """Return the probabilities of the classes, from F(cutpoints − η)."""
        return np.diff(f, prepend=0, append=1)

    @classmethod
    def _shifted_cutpoints(cls, p: TensorVariable) -> tuple[TensorVariable, list[TensorVariable]] | None:
        """Return cutpoints − η, and the fields that follow the trials."""
        if (source := cdf_term(p, cls.cdf)) is None or not source.tensor.ndim:
            return None
        if source.gives(p, cls.probabilities):
            return source.argument, []
        flipped = cls.cdf is not GUMBEL and source.gives(p, lambda f: cls.probabilities(1 - f))
        return (-source.argument, []) if flipped else None

    def distribution(self, eta: Array) -> TensorVariable:
        self._check_one_trial()
        return pm.Categorical.dist(self.by_outcome(eta)[0])

    def response(self, op: Any, y: Array) -> Array:
        """Return the sum of the trials' classes."""
        return pt.sum(y * np.arange(shape_of(y)[-1]), axis=-1) if isinstance(op, MultinomialRV) else y

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        self._check_one_trial()
        score = self.by_outcome(eta)[1]
        return np.sum(score * (np.arange(score.shape[-1]) == xp.trailing(y)), axis=-1)

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        p, score = self.by_outcome(eta)
        classes = np.arange(p.shape[-1])
        gaps = xp.trailing(y / np.maximum(self.trials, 1)) - classes
        from_mode = classes - xp.trailing(p.argmax(axis=-1))  # Any origin would do, but for rounding.
        return np.sum(p * gaps, axis=-1) / np.sum(p * score * from_mode, axis=-1)

    def per_trial(self) -> tuple[Family, Array]:
        return replace(self, trials=np.float64(1)), self.trials

    def at_start(self, y: np.ndarray) -> Self:
        """Start at cutpoints that match the classes' counts, since at their prior's centre they coincide."""
        at = super().at_start(y)
        if is_fixed(pt.as_tensor(self.cutpoints)) or np.any(at.trials != 1):
            return at
        counts = np.bincount(y.astype(int), minlength=len(at.cutpoints) + 1) + 0.5
        among = counts.sum() if self.increasing else np.cumsum(counts[::-1])[:0:-1]
        shares = (np.cumsum(counts) if self.increasing else counts)[:-1] / among
        points = [optimize.brentq(lambda x, p=p: self.cdf.below(x) - p, *self.cdf.reach) for p in shares]
        return replace(at, cutpoints=np.array(points) * np.mean(getattr(at, "sigma", 1.0)))

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """Random cutpoints are taken at the centre of their prior."""
        at = super().at_start(y)
        classes, trials = np.arange(len(at.cutpoints) + 1), np.broadcast_to(at.trials, y.shape)
        seen = np.clip(y.sum(), 0.5, classes[-1] * trials.sum() - 0.5)

        def excess(intercept: float) -> float:
            return np.sum(trials * (at.by_outcome(known + intercept)[0] @ classes)) - seen

        reach = 1.0
        while excess(-reach) * excess(reach) > 0 and reach < 1e12:
            reach *= 8
        return known + optimize.brentq(excess, -reach, reach)

    def outcomes(self, eta: Array) -> Outcomes:
        if not self._has_one_trial():
            return super().outcomes(eta)

        def mass(k: Array) -> tuple[Array, Array]:
            classes = xp.cumsum(xp.ones_like(padded(self.cutpoints, 0, 0)[1:])) - 1
            is_k = 1.0 - xp.unequal(xp.trailing(k), classes)
            p, score = (xp.total(is_k * x[..., None, :], axis=-1) for x in self.by_outcome(eta))
            return xp.log(p + TINY), score

        return Counts(mass, self.log_information(eta))

    def _has_one_trial(self) -> bool:
        return is_fixed(trials := pt.as_tensor(self.trials)) and bool((evaluate(trials) == 1).all())

    def _check_one_trial(self) -> None:
        if not self._has_one_trial():
            raise NotImplementedError("a row counts the ordered classes of several trials")


class CumulativeProbit(CumulativeLogit):
    name, link, cdf = "cumulative_probit", PROBIT, NORMAL

    sigma: Array = parameter("the sd of the latent noise")

    def by_outcome(self, eta: Array) -> tuple[Array, Array]:
        sigma = xp.trailing(self.sigma)
        p, score = _between(NORMAL, (_sorted(self.cutpoints) - xp.trailing(eta)) / sigma)
        return p, score / sigma

    @classmethod
    def _shifted_cutpoints(cls, p: TensorVariable) -> tuple[TensorVariable, list[TensorVariable]] | None:
        for ndims in product(range(p.ndim), range(1, p.ndim + 1), range(p.ndim)):
            if placeholders := matched_arguments(pm.OrderedProbit.compute_p, ndims, p):
                eta, cutpoints, sigma = placeholders
                return cutpoints - pt.shape_padright(eta), [sigma]
        found = super()._shifted_cutpoints(p)
        return found and (found[0], [pt.constant(1)])


class CumulativeCloglog(CumulativeLogit):
    name, link, cdf = "cumulative_cloglog", CLOGLOG, GUMBEL


def padded(x: Array, first: float, last: float) -> Array:
    """Return x with one more value at each end of the last axis."""
    ones = xp.ones_like(x[..., :1])
    return _joined(first * ones, x, last * ones)


def quotient(x: Array, p: Array) -> Array:
    """Return x / p by logs, since PyTensor would gather divisors whose fourth power underflows."""
    return x * xp.exp(-xp.log(p))


def _between(cdf: Cdf, x: Array) -> tuple[Array, Array]:
    """Return the probability of each interval between the points x, and the slope of its log as they fall."""
    x = cdf.within(x)
    below, above, density = (
        padded(cdf.below(x), 0, 1),
        padded(cdf.above(x), 1, 0),
        padded(cdf.density(x), 0, 0),
    )
    upper = below[..., :-1] > 0.5  # There the other tail is the accurate one.
    larger = xp.where(upper, above[..., :-1], below[..., 1:])
    p = larger - xp.where(upper, above[..., 1:], below[..., :-1])
    rounding = np.float64(1e-14) * larger  # Cutpoints may coincide.
    return p, quotient(density[..., :-1] - density[..., 1:], p + rounding)


def _split_cutpoints(x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Write x as what is the same in all rows, plus what is the same for all cutpoints."""
    x, shape, zero = unwrapped(x), shape_of(x), pt.constant(np.zeros([1] * x.ndim))
    if shape[-1] == 1:
        return zero, x
    arguments = x.owner.inputs if is_elemwise(x) else []
    wide = [i for i, y in enumerate(arguments) if np.prod(shape_of(y)) > 1]
    if is_elemwise(x, ps.Add, ps.Sub, ps.Neg):
        wide = list(range(len(arguments)))
    elif len(wide) != 1 or wide[0] not in ops.multiplied_inputs(x.owner):
        if np.prod(shape[:-1]) > 1:
            raise Refusal("the likelihood's cutpoints differ between its rows")
        return x, zero
    parts = [_split_cutpoints(y) if i in wide else (y, y) for i, y in enumerate(arguments)]
    cutpoints, rest = (ops.with_inputs(x, side) for side in zip(*parts, strict=True))
    return cutpoints, rest
