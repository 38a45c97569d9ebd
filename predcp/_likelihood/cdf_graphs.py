"""Find the distribution function that a graph's probabilities are made from, however it is written.

They must be a polynomial, with fixed coefficients, in one tensor that some op is known to make from such a
function. Two polynomials that agree at a random point are equal, so one evaluation proves which it is.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pytensor.graph.traversal import walk
from pytensor.scalar.math import Erf, Erfc, Sigmoid
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Prod

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed, substitute
from predcp._backend.ops import is_elemwise, shape_of
from predcp._backend.patterns import matched_arguments
from predcp._likelihood.links import guards_against_rounding, log_of
from predcp._numerics.cdfs import GUMBEL, LOGISTIC, Cdf


class CdfTerm(NamedTuple):
    """The tensor is at_zero + slope · F(argument)."""

    tensor: TensorVariable
    argument: TensorVariable
    at_zero: float = 0.0
    slope: float = 1.0

    def gives(self, p: TensorVariable, formula: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Return whether p is this polynomial in F(argument)."""
        values = np.random.default_rng(0).uniform(0.1, 0.9, shape_of(self.tensor))
        probe = self.tensor.type.make_constant((self.at_zero + self.slope * values).astype(self.tensor.dtype))
        found, expected = evaluate(substitute(p, {self.tensor: probe}.get)), formula(values)
        return np.shape(found) == expected.shape and np.allclose(found, expected, rtol=0, atol=1e-6)


def argument_of(p: TensorVariable, cdf: Cdf) -> TensorVariable | None:
    """Return η, if p is F(η)."""
    if p.owner and ops.rearranged_inputs(p.owner) == range(1):
        inner = argument_of(p.owner.inputs[0], cdf)
        return None if inner is None else ops.with_inputs(p, [inner, *p.owner.inputs[1:]])
    if (source := cdf_term(p, cdf)) is None:
        return None
    if source.gives(p, lambda f: f):
        return source.argument
    return -source.argument if cdf is not GUMBEL and source.gives(p, lambda f: 1 - f) else None


def cdf_term(p: TensorVariable, cdf: Cdf) -> CdfTerm | None:
    """Return the one tensor that p is a polynomial in, if that is made from this distribution function."""
    ends = [x for x in walk([p], _polynomial_inputs) if not is_fixed(x) and not _polynomial_inputs(x)]
    if len(ends) != 1 or not is_elemwise(x := ends[0]):
        return None
    inner = x.owner.inputs[0]
    if cdf is LOGISTIC:
        return CdfTerm(x, inner) if is_elemwise(x, Sigmoid) else None
    if cdf is GUMBEL:  # Where p is a probability the exponent is negative, and `log_of` ignores its sign.
        known = is_elemwise(x, ps.Exp, ps.Expm1)
        return CdfTerm(x, log_of(inner), float(is_elemwise(x, ps.Exp)), -1) if known else None
    if is_elemwise(x, Erf):
        return CdfTerm(x, _times_root_two(inner), -1, 2)
    if is_elemwise(x, Erfc):
        return CdfTerm(x, _times_root_two(inner), 2, -2)
    if found := matched_arguments(lambda *placeholders: pt.exp(normal_lcdf(*placeholders)), [x.ndim] * 3, x):
        mean, sd, value = found
        return CdfTerm(x, (value - mean) / sd)
    return None


def _polynomial_inputs(x: TensorVariable) -> list[TensorVariable]:
    """Return the random inputs of x, if it is a polynomial in them."""
    if x.owner is None:
        return []
    if guards_against_rounding(x):
        return x.owner.inputs[2:]
    allowed = {*ops.summed_inputs(x.owner), *ops.multiplied_inputs(x.owner)}
    random = {i: y for i, y in enumerate(x.owner.inputs) if not is_fixed(y)}
    return list(random.values()) if isinstance(x.owner.op, Prod) or random.keys() <= allowed else []


def _times_root_two(x: TensorVariable) -> TensorVariable:
    """A division by √2 is undone, since PyTensor may have rounded that constant to float32."""
    top, divisor = x.owner.inputs if is_elemwise(x, ps.TrueDiv) else (x, x)
    undone = is_fixed(divisor) and np.allclose(evaluate(divisor), math.sqrt(2), rtol=1e-7, atol=0)
    return top if undone and shape_of(top) == shape_of(x) else np.sqrt(2) * x
