"""Define what a wrapper asks of its base: the probability of a range of y, and the score's moments there."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, is_fixed

TINY = np.float64(1e-100)
"""This is added to a variance before its log is taken."""
NEVER = np.float64(-1e30)
"""This is the log probability of an empty range. Unlike −∞, it leaves gradients finite."""


class Moments(NamedTuple):
    log_mass: Array
    """For a continuous family, this leaves out a term that is the same for all ranges."""
    mean: Array
    variance: Array
    """The mean and the variance are those of the score when y is in the range."""


class Outcomes(ABC):
    """This is the distribution of y in each row, at some η."""

    discrete: bool
    support: tuple[float, float]

    @abstractmethod
    def part(self, lower: Array, upper: Array) -> Moments:
        """Return the moments where lower ≤ y ≤ upper. Either may be infinite."""

    def mass(self, k: Array) -> tuple[Array, Array]:
        """Return the log probability and the score of counts, which lie along a last axis of their own."""
        raise NotImplementedError

    def at_zero(self) -> tuple[Array, Array]:
        log_p, score = self.mass(np.zeros(1))
        return log_p[..., 0], score[..., 0]


def moments(weights: Array, scores: Array, axes: int = 1) -> tuple[Array, Array, Array]:
    """Return the sum of the weights along the last axes, and the mean and variance that they give."""
    axis = tuple(range(-axes, 0))
    total = xp.total(weights, axis=axis) + TINY
    mean = xp.total(weights * scores, axis=axis) / total
    return total, mean, xp.total(weights * (scores - mean[..., *[None] * axes]) ** 2, axis=axis) / total


def log_sum(logs: Sequence[Array]) -> Array:
    top = xp.stop_gradient(reduce(xp.maximum, logs))
    return top + xp.log(sum(xp.exp(x - top) for x in logs))


def numbers_in(bound: Array) -> np.ndarray | None:
    """Return a bound's numbers, or None if it is random or if JAX is tracing it."""
    if xp.is_symbolic(bound):
        return np.asarray(evaluate(bound), float) if is_fixed(bound) else None
    return None if xp.is_traced(bound) else np.asarray(bound, float)


def is_absent(bound: Array) -> bool:
    """Return whether it is known to be infinite in every row."""
    return (numbers := numbers_in(bound)) is not None and bool(np.isinf(numbers).all())


def at_least(x: Array, least: Array) -> Array:
    """Return the larger. Unlike `maximum`, it passes the gradient to only one of two that tie."""
    return xp.where(x < least, least, x)


def at_most(x: Array, most: Array) -> Array:
    return xp.where(x > most, most, x)
