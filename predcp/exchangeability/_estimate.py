"""Figures with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_ROUNDING = 1e-9
AGREEMENT = 1e-6
"""Two computations of one fit may differ by this much, as an optimiser's do."""


class Estimate(NamedTuple):
    value: Any
    se: Any = 0.0


class Zero(NamedTuple):
    """An observed value that had probability zero. On the exact route no ordering has a number."""

    ordering: int | None
    step: int
    row: int


@dataclass(frozen=True)
class Figures:
    """What was found on one data set."""

    mean: Estimate
    variance: Estimate
    floor: Estimate
    order: Estimate
    fixed_seed: Estimate
    steps: Estimate
    """Each step's share of `order`."""
    zeros: Sequence[Zero] = ()


@dataclass(frozen=True)
class Findings:
    datasets: Sequence[Figures]
    bound: float
    """The upper confidence bound on the variance due to order."""
    p_value: float
    design: str


def mean_of(terms: Any) -> Estimate:
    """The mean of independent terms, along the first axis."""
    terms = np.asarray(terms)
    return Estimate(terms.mean(axis=0), terms.std(axis=0, ddof=1) / np.sqrt(len(terms)))


def pooled(estimates: Sequence[Estimate]) -> Estimate:
    """The mean over these data sets, with Monte Carlo error alone."""
    values, errors = (np.array(part, dtype=float) for part in zip(*estimates, strict=True))
    return Estimate(values.mean(axis=0), np.sqrt((errors**2).sum(axis=0)) / len(estimates))


def unbounded(steps: int, floor: Estimate, zeros: Sequence[Zero]) -> Figures:
    """The figures when a log joint is −∞."""
    infinite, shares = Estimate(np.inf, np.inf), np.zeros(steps)
    shares[[zero.step - 1 for zero in zeros]] = np.inf
    return Figures(
        Estimate(-np.inf, np.inf), infinite, floor, infinite, infinite, Estimate(shares, shares), zeros
    )


def is_rounding(spread: float, size: float) -> bool:
    """Whether log joints of this size could differ by this much through floating-point error alone."""
    return bool(spread <= _ROUNDING * (1 + abs(size)))
