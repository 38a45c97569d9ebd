"""Find the mean μ and the precision k in a beta's two shapes, which are μ·k and (1 − μ)·k."""

from itertools import product

import pytensor.scalar as ps
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from predcp._backend import ops, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise
from predcp._likelihood.links import log_of, logit_of


def logit_and_precision(a: TensorVariable, b: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return logit μ and k, which are right for any graph. Where μ is found, it is cancelled from k."""
    if _rearranged_alike(a, b):
        inner = logit_and_precision(*(x.owner.inputs[0] for x in (a, b)))
        whole = [ops.broadcast(x, ops.shape_of(a.owner.inputs[0])) for x in inner]
        eta, precision = (ops.with_inputs(a, [x, *a.owner.inputs[1:]]) for x in whole)
        return eta, precision
    if (mu := _mean(a, b)) is not None:
        return logit_of(mu), _precision(a, mu)
    if (mu := _mean(b, a)) is not None:
        return -logit_of(mu), _precision(b, mu)
    eta = log_of(a / b)
    return eta, a / xp.sigmoid(eta) if is_fixed(eta) else a + b


def _mean(a: TensorVariable, b: TensorVariable) -> TensorVariable | None:
    for mu, other in product(_factors(a), _factors(b)):
        if (rest := _over_complement(other, mu)) is not None and _equal(a / mu, b / other * rest):
            return mu
    return None


def _rearranged_alike(a: TensorVariable, b: TensorVariable) -> bool:
    """Return whether both are rearranged in the same way, as when both are indexed by group."""
    if not all(x.owner and ops.rearranged_inputs(x.owner) == range(1) for x in (a, b)):
        return False
    (x, *how), (y, *how_else) = a.owner.inputs, b.owner.inputs
    alike = a.owner.op == b.owner.op and ops.shape_of(x) == ops.shape_of(y)
    return alike and len(how) == len(how_else) and equal_computations(how, how_else)


def _factors(x: TensorVariable) -> list[TensorVariable]:
    """Return x, and all that it is a multiple of, at every level."""

    def inputs(y: TensorVariable) -> list[TensorVariable]:
        op = y.owner.op if y.owner else None
        if isinstance(op, ViewOp) or (isinstance(op, DimShuffle) and op.is_left_expand_dims):
            return y.owner.inputs
        return [y.owner.inputs[i] for i in ops.multiplied_inputs(y.owner)] if is_elemwise(y) else []

    return list(walk([x], inputs))


def _over_complement(x: TensorVariable, mu: TensorVariable) -> TensorVariable | float | None:
    """Return x / (1 − μ), if x is 1 − μ, or k − μ·k, or the logistic function of −η."""
    if is_elemwise(x, ps.Sub) and _equal(x.owner.inputs[0] * mu, x.owner.inputs[1]):
        return x.owner.inputs[0]
    if is_elemwise(x, ps.Sigmoid) and equal_computations(x.owner.inputs, [-logit_of(mu)]):
        return 1.0
    return None


def _equal(x: TensorVariable, y: TensorVariable) -> bool:
    """Return whether two positive products are the same."""
    return is_fixed(gap := log_of(x / y)) and bool((abs(evaluate(gap)) < 1e-12).all())


def _precision(a: TensorVariable, mu: TensorVariable) -> TensorVariable:
    """Return a/μ. Given an sd, PyMC writes μ(1 − μ)/σ² − 1, which is free of μ if σ² ∝ μ(1 − μ)."""
    for x in _factors(a):
        if is_elemwise(x, ps.Sub) and is_fixed(x.owner.inputs[1]) and _equal(x * mu, a):
            ratio, one = x.owner.inputs
            if (evaluate(one) == 1).all():
                return xp.expm1(log_of(ratio))
    return xp.exp(log_of(a / mu))
