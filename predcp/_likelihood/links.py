"""Define the links, how to undo each in a graph, and the intercept that matches a mean response."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.scalar.math import Sigmoid
from pytensor.tensor import TensorVariable
from scipy import optimize, special

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise, shape_of
from predcp._numerics.cdfs import GUMBEL, LOGISTIC, NORMAL, Cdf


class Link(NamedTuple):
    """A link g gives the predictor η = g(μ) from the mean μ."""

    name: str
    intercept: Callable[[np.ndarray, np.ndarray, np.ndarray], float]
    """It takes each row's y, offset and trials. Half a count keeps it finite if no event is seen, or all."""
    residual: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """It takes y and η, and gives (y − μ) / (dμ/dη)."""
    sharpness: float = 1.0
    """Roughly how much faster a row's KL divergence can change with η than under the logit link."""
    power: float = 0.0
    """It is not 0 if η must be positive, and is μ to this power. Then d log μ = dη / (power·η)."""


def _log_intercept(y: np.ndarray, offset: np.ndarray, trials: np.ndarray) -> float:
    return np.log(y.sum() or 0.5) - special.logsumexp(offset)


def _cdf_intercept(cdf: Cdf, y: np.ndarray, offset: np.ndarray, trials: np.ndarray) -> float:
    """Solve Σ trials·F(a + offset) = Σ y for a."""
    seen, reach = np.clip(y.sum(), 0.5, trials.sum() - 0.5), 50 + np.abs(offset).max()
    if not np.ptp(offset):
        offset, trials = offset[:1], np.array([trials.sum()])
    return optimize.brentq(lambda a: trials @ cdf.below(cdf.within(a + offset)) - seen, -reach, reach)


IDENTITY = Link("identity", lambda y, offset, trials: np.mean(y - offset), np.subtract)
LOG = Link("log", _log_intercept, lambda y, eta: y * np.exp(-eta) - 1)
LOGIT = Link("logit", partial(_cdf_intercept, LOGISTIC), LOGISTIC.residual)
PROBIT = Link("probit", partial(_cdf_intercept, NORMAL), NORMAL.residual, 4.0)
CLOGLOG = Link("cloglog", partial(_cdf_intercept, GUMBEL), GUMBEL.residual, 4.0)


def _power_link(name: str, power: float) -> Link:
    return Link(
        name,
        lambda y, offset, trials: (
            (np.mean(y * trials) / np.mean(trials) or 0.5 / len(y)) ** power - np.mean(offset)
        ),
        lambda y, eta: power * eta * (y * abs(eta) ** (-1 / power) - 1),
        power=power,
    )


POWER_LINKS: dict[float, Link] = {
    x: _power_link(name, x) for x, name in [(-1, "inverse"), (-2, "inverse squared"), (1, "identity")]
}


def log_of(x: TensorVariable) -> TensorVariable:
    """Return log x, for an x that must be positive, with equal factors cancelled and each exp undone."""
    totals: dict[TensorVariable, float] = {}
    for power, term in _log_factors(x):
        known = next((other for other in totals if equal_computations([other], [term])), term)
        totals[known] = totals.get(known, 0.0) + power
    terms = [term if power == 1 else power * term for term, power in totals.items() if power]
    return pt.add(*terms) if len(terms) > 1 else terms[0] if terms else pt.constant(np.float64(0))


def logit_of(p: TensorVariable) -> TensorVariable:
    inputs = p.owner.inputs if p.owner else []
    if is_elemwise(p, Sigmoid):
        return inputs[0]
    if is_elemwise(p, ps.TrueDiv) and is_elemwise(inputs[1], ps.Add) and len(inputs[1].owner.inputs) == 2:
        for a, b in (inputs[1].owner.inputs, inputs[1].owner.inputs[::-1]):
            if equal_computations([a], [inputs[0]]):
                return log_of(a / b)
    if guards_against_rounding(p):
        return logit_of(inputs[2])
    if p.owner and ops.rearranged_inputs(p.owner) == range(1):
        return ops.with_inputs(p, [logit_of(inputs[0]), *inputs[1:]])
    return pm.math.logit(p)


def _log_factors(x: TensorVariable) -> list[tuple[float, TensorVariable]]:
    """Return powers and terms whose products add up to log |x|."""
    inputs = x.owner.inputs if x.owner else []
    if is_elemwise(x, ps.Exp):
        return [(1.0, inputs[0])]
    if not is_fixed(x):
        if isinstance(x.owner.op, ViewOp) or is_elemwise(x, ps.Neg):
            return _log_factors(inputs[0])
        if (powers := ops.exponents(x)) is not None:
            pairs = zip(powers, inputs, strict=True)
            return [(k * power, term) for k, factor in pairs if k for power, term in _log_factors(factor)]
        if ops.rearranged_inputs(x.owner) == range(1):
            whole = shape_of(inputs[0])
            return [
                (power, ops.with_inputs(x, [ops.broadcast(term, whole), *inputs[1:]]))
                for power, term in _log_factors(inputs[0])
            ]
    (size := abs(x.astype("float64"))).tag.part_of = "log"  # What a refusal calls it.
    return [(1.0, pt.log(size))]


def guards_against_rounding(p: TensorVariable) -> bool:
    """Return whether this is Bambi's `switch(q == 0, tiny, q)`, or its twin at 1."""
    if not is_elemwise(p, ps.Switch) or not is_elemwise(p.owner.inputs[0], ps.EQ):
        return False
    (compared, edge), (nudged, kept) = p.owner.inputs[0].owner.inputs, p.owner.inputs[1:]
    if compared is not kept or not is_fixed(edge) or not is_fixed(nudged):
        return False
    return bool(np.isin(evaluate(edge), [0, 1]).all() and (abs(evaluate(nudged - edge)) < 1e-12).all())


class ParameterLink(NamedTuple):
    """A parameter may have a linear predictor of its own, which is `forward` of it."""

    forward: Callable[[TensorVariable], TensorVariable]
    inverse: Callable[[TensorVariable], TensorVariable]


IDENTITY_SCALE, LOG_SCALE = ParameterLink(pt.as_tensor, pt.as_tensor), ParameterLink(log_of, pt.exp)
LOGIT_SCALE = ParameterLink(logit_of, pt.sigmoid)
