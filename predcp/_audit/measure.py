"""The prior's draws of κ, for the scales of one linear predictor and for their total."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._audit.draws import Held, blocks
from predcp._curves import Curve
from predcp._priors.density import POWERS
from predcp._reference.component import Component

_LOG_LIMIT = 1400.0
"""Of a variance whose sd has overflowed, or underflowed."""


class Member(NamedTuple):
    """A variable that holds one scale or several."""

    variable: TensorVariable
    on: str
    size: TensorVariable
    labels: list[str]


class Sample(NamedTuple):
    """By draw and element. The variances, of what is added to the predictor, and κ end with the total."""

    log_sd: np.ndarray
    log_size: np.ndarray
    log_variance: np.ndarray
    log_kappa: np.ndarray


def curve_of(reference: Component, divergence: str) -> Curve:
    """A typical row is condensed to a few points already, unless the family's parameters differ by row."""
    by_row = any(map(np.ndim, reference.family.parameters.values()))
    return replace(reference, tabulate=by_row).curve(divergence)


def sample(members: Sequence[Member], curve: Curve, held: Held, rng: np.random.Generator) -> Sample:
    powers = np.concatenate([np.full(len(x.labels), POWERS[x.on] / 2) for x in members])
    graphs, parts = [pt.concatenate([x.size for x in members]), *curve._symbols()], []
    for scales, (sizes, *values) in blocks([x.variable for x in members], graphs, held, rng):
        log_sd = powers * np.log(np.hstack(scales))
        each = 2 * log_sd + (log_size := np.log(sizes))
        log_variance = np.column_stack([each, special.logsumexp(each, axis=1)])
        log_kappa = curve._bind(values).evaluate(np.clip(log_variance, -_LOG_LIMIT, _LOG_LIMIT))[0]
        parts.append((log_sd, np.broadcast_to(log_size, log_sd.shape), log_variance, log_kappa))
    return Sample(*map(np.vstack, zip(*parts, strict=True)))
