"""Recognise a Potential that is a likelihood: fixed weights times `pm.logp` of a distribution, at data."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, is_fixed, parents, substitute
from predcp._backend.ops import freeze_with_shapes, shape_of
from predcp._backend.patterns import matched
from predcp._likelihood.family import READERS


class WeightedData(NamedTuple):
    """A Potential adds up weights · logp(distribution, value), and a constant."""

    distribution: TensorVariable
    value: TensorVariable
    weights: np.ndarray
    """They have the shape of the logp."""


class _Kind(NamedTuple):
    """This builds a distribution from parameters that have so many axes each, beyond those of the rows."""

    build: Callable[..., TensorVariable]
    axes: tuple[int | None, ...]
    """None stands for a single number."""


def as_data(potential: TensorVariable, frozen: Callable[[Any], Any]) -> WeightedData | None:
    """Return the Potential as a likelihood, in frozen graphs, or None if it is anything else."""
    with suppress(Exception):  # A Potential may hold any op, with or without a shape or a gradient.
        if (logp := _outermost_logp(potential)) is None or (weights := _weights(potential, logp)) is None:
            return None
        for kind in _kinds():
            if found := matched(*_pattern(kind, logp.ndim, pytensor.config.floatX), logp, broadcasting=True):
                value, *parameters = map(frozen, found)
                if is_fixed(value) and not _is_constraint(values := evaluate(value)):
                    distribution = kind.build(*parameters)
                    support = values.shape[values.ndim - distribution.owner.op.ndim_supp :]
                    rows = np.array(np.broadcast_to(values, (*weights.shape, *support)))
                    return WeightedData(distribution, pt.constant(rows, dtype=rows.dtype), weights)
    return None


def _outermost_logp(graph: TensorVariable) -> TensorVariable | None:
    """PyMC ends each logp with a check of its parameters, which may hold checks of their own."""
    computed = (x for x in ancestors([graph], parents([graph])) if x.owner)
    return next((x for x in computed if isinstance(x.owner.op, CheckParameterValue)), None)


def _weights(potential: TensorVariable, logp: TensorVariable) -> np.ndarray | None:
    """Return the Potential's slopes in the logp, if they are fixed weights and it reads nothing else."""
    stand_in = pt.tensor(shape=shape_of(logp), dtype=logp.dtype)
    if parents([total := freeze_with_shapes(substitute(potential, {logp: stand_in}.get).sum())]):
        return None
    slopes = freeze_with_shapes(pytensor.grad(total, stand_in, disconnected_inputs="ignore"))
    weights = np.array(evaluate(slopes), float) if is_fixed(slopes) else np.zeros(1)
    return weights if weights.any() and np.isfinite(weights).all() and (weights >= 0).all() else None


def _is_constraint(values: np.ndarray) -> bool:
    """A density at one number pins something to it, as in a soft sum to zero. That number is no datum."""
    return values.size == 1 or (values.dtype.kind == "f" and not np.ptp(values))


@cache
def _pattern(kind: _Kind, ndim: int, floats: str) -> tuple[TensorVariable, list[TensorVariable]]:
    """Return a distribution's logp, and the stand-ins in it for the value and for the parameters."""
    parameters = [pt.tensor(shape=() if x is None else (None,) * (ndim + x), dtype=floats) for x in kind.axes]
    distribution = kind.build(*parameters)
    value = pt.tensor(shape=(None,) * distribution.ndim, dtype=distribution.dtype)
    return _outermost_logp(pm.logp(distribution, value)), [value, *parameters]


@cache
def _kinds() -> list[_Kind]:
    """Return the families' own distributions, and then those that PyMC makes of them under a name."""
    plain = {x: _Kind(partial(_of_op, x), _axes(x)) for family in READERS for x in family.pymc}
    counts = plain[pm.Poisson], plain[pm.NegativeBinomial], plain[pm.Binomial]
    hurdles = [
        (pm.HurdlePoisson.dist, (0,)),
        (lambda psi, n, p: pm.HurdleNegativeBinomial.dist(psi, n=n, p=p), (0, 0)),
        (pm.HurdleLogNormal.dist, (0, 0)),
        (pm.HurdleGamma.dist, (0, 0)),
    ]
    return [
        *plain.values(),
        _Kind(lambda mu, sigma, a, b: pm.TruncatedNormal.dist(mu, sigma, lower=a, upper=b), (0, 0, 0, 0)),
        *(_Kind(partial(_inflated, x.build), (1, *x.axes)) for x in counts),
        *(_Kind(build, (psi, *axes)) for build, axes in hurdles for psi in (None, 0)),
    ]


def _axes(distribution: Any) -> tuple[int, ...]:
    signature = getattr(distribution.rv_op, "signature", None) or distribution.rv_type.extended_signature
    return tuple(map(len, re.findall(r"\((\w?)\)", signature.partition("->")[0])))


def _of_op(distribution: Any, *parameters: TensorVariable) -> TensorVariable:
    """Return the distribution whose op has these parameters, which need not be those that users give."""
    return super(distribution, distribution).dist(parameters)


def _inflated(
    base: Callable[..., TensorVariable], weights: TensorVariable, *parameters: Any
) -> TensorVariable:
    return pm.Mixture.dist(weights, [pm.DiracDelta.dist(0), base(*parameters)])
