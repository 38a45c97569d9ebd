"""Draw κ from the prior, for the scales of one linear predictor and for their total."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._audit.scales.prior_draws import Held, blocks
from predcp._curves import Curve, RowSum
from predcp._priors.scale_kinds import to_log_sd
from predcp._reference.component import Component

_MOST_ROWS = 100
_LOG_LIMIT = 1400.0
"""This stands for the log of a variance whose sd has overflowed, or underflowed."""


class AuditedScale(NamedTuple):
    """The variable holds one scale or several."""

    variable: TensorVariable
    on: str
    size: TensorVariable
    labels: list[str]
    method: str
    error: np.ndarray
    """This is the relative standard error of each element's information."""
    in_covariance: bool
    icars: list[str]
    """It sets the sigma of these, whose density in PyMC distorts its prior."""


class Sample(NamedTuple):
    """The arrays are by draw and element. What is added to the variance, and κ, end with the total."""

    log_sd: np.ndarray
    log_size: np.ndarray
    log_variance: np.ndarray
    log_kappa: np.ndarray
    log_kappa_at_one: np.ndarray
    """This is for an sd of 1."""


def curve_of(reference: Component, divergence: str, rng: np.random.Generator) -> tuple[Curve, list[str]]:
    """Return the curve, and a note if it is approximate.

    A typical row has been condensed to a few points, unless the family's parameters differ by row.
    """
    parameters, weights = reference.family.parameters, reference.weights
    curve = replace(reference, tabulate=any(map(np.ndim, parameters.values()))).curve(divergence)
    if not (
        isinstance(curve, RowSum) and any(map(np.ndim, parameters.values())) and len(weights) > _MOST_ROWS
    ):
        return curve, []
    rows = rng.choice(len(weights), _MOST_ROWS, p=weights)
    offset, *values = (x[rows] if np.ndim(x) else x for x in (reference.offset, *parameters.values()))
    family = reference.family.with_parameters(dict(zip(parameters, values, strict=True)))
    few = replace(reference, family=family, offset=offset, weights=np.ones(_MOST_ROWS))
    return few.curve(divergence), [f"κ is averaged over a sample of {_MOST_ROWS} rows."]


def sample(members: Sequence[AuditedScale], curve: Curve, held: Held, rng: np.random.Generator) -> Sample:
    graphs, parts = [pt.concatenate([x.size for x in members]), *curve._symbols()], []
    for scales, (sizes, *values) in blocks([x.variable for x in members], graphs, held, rng):
        log_sd = np.hstack([to_log_sd(draws, x.on) for draws, x in zip(scales, members, strict=True)])
        each = np.where(sizes == 0, -np.inf, 2 * log_sd + (log_size := np.log(sizes)))
        log_variance = np.column_stack([each, special.logsumexp(each, axis=1)])
        at = np.append(np.clip(log_variance, -_LOG_LIMIT, _LOG_LIMIT), 0.0)
        log_kappa, at_one = np.split(curve._bind(values).evaluate(at)[0], [-1])
        parts.append((log_sd, log_size, log_variance, log_kappa.reshape(log_variance.shape), at_one))
    return Sample(*map(np.vstack, zip(*parts, strict=True)))
