"""Define what the zero-inflated and hurdle forms share: a point at zero, and the base's probability ψ."""

from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle

from predcp._backend import Array, inputs, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import (
    Refusal,
    dist_params,
    freeze_with_shapes,
    is_elemwise,
    is_zero,
    rearranged_inputs,
    with_inputs,
)
from predcp._backend.private_api import HurdleRV
from predcp._likelihood.family import parameter
from predcp._likelihood.links import ParameterLink, logit_of
from predcp._likelihood.outcomes import TINY
from predcp._likelihood.wrapper import Wrapper, of_base


def log_odds_of(psi: TensorVariable) -> TensorVariable:
    """Return logit ψ, although a model may be written in terms of the probability of a zero, 1 − ψ."""
    if is_elemwise(psi, ps.Sub) and is_zero(psi.owner.inputs[0] - 1):
        return -log_odds_of(psi.owner.inputs[1])
    if psi.owner and rearranged_inputs(psi.owner) == range(1):
        return with_inputs(psi, [log_odds_of(psi.owner.inputs[0]), *psi.owner.inputs[1:]])
    return logit_of(psi)


def _probability(value: Any, name: str) -> Array:
    if xp.is_symbolic(psi := inputs.vector(value, name)) or xp.is_traced(psi):
        return psi
    psi = inputs.vector(psi, name, "positive")
    if (psi > 1).any():
        raise ValueError(f"{name} is a probability, but holds {psi.max():g}. Give values of 1 at most.")
    return psi


class WithZeros(Wrapper, named=False):
    needs_offset = of_base("needs_offset")

    psi: Array = parameter(
        "the probability that a row comes from the base",
        _probability,
        link=ParameterLink(log_odds_of, pt.sigmoid),
    )

    @property
    def of_counts(self) -> bool:
        try:
            return self.base.outcomes(np.float64(0)).discrete
        except Refusal:
            return False

    def validate(self) -> None:
        """A continuous base needs no `outcomes`."""
        if self.op is None and not self.of_counts:
            try:
                self._as_read(self.base.distribution(pt.dscalar()))
            except NotImplementedError:
                if not self.base.predicts:  # Those without a distribution are continuous.
                    self.base.outcomes(np.float64(0))

    def _as_read(self, inner: TensorVariable) -> Self:
        if has_atoms(inner):
            self.base.outcomes(np.float64(0))
        return self

    def response(self, op: Any, y: Array) -> Array:
        """Zero stays zero, and nothing else becomes it: a log-normal's y of 1 would."""
        image = super().response(op, nonzero := xp.where(xp.unequal(y, 0), y, 1))
        return y if image is nonzero else xp.where(xp.unequal(y, 0), image + TINY, 0.0)

    def _first_match(self, y: np.ndarray, known: Array) -> Array:
        known, rows = np.broadcast_to(known, y.shape), (y != 0) | ~y.any()
        base = self.base.mapped(lambda x: x[rows] if np.ndim(x) else x)
        return known + np.nanmean(base.matching_offset(y[rows], known[rows]) - known[rows])


def has_atoms(x: TensorVariable) -> bool:
    """Return whether it may be 0 with positive probability."""
    mixed = pm.Censored.rv_type, pm.Mixture.rv_type, HurdleRV
    return not x.dtype.startswith("float") or isinstance(x.owner.op, mixed)


class ZeroMixture(NamedTuple):
    inner: TensorVariable
    psi: TensorVariable

    @property
    def never_zero(self) -> bool:
        """Return whether the inner variable is never zero, which makes the mixture a hurdle."""
        if isinstance(self.inner.owner.op, pm.Truncated.rv_type) and has_atoms(self.inner):
            lower = freeze_with_shapes(self.inner.owner.inputs[-2])
            return is_fixed(lower) and bool(np.all(evaluate(lower) > 0))
        return not has_atoms(self.inner)


def zero_mixture(y: TensorVariable) -> ZeroMixture | None:
    """Return the other variable and its probability, if y is a mixture of it and a point at zero."""
    if not isinstance(y.owner.op, pm.Mixture.rv_type | HurdleRV) or len(y.owner.inputs) != 4:
        return None
    _, weights, *components = y.owner.inputs
    for i, (inner, point) in enumerate((components, components[::-1])):
        if isinstance(point.owner.op, pm.DiracDelta.rv_type) and is_zero(dist_params(point)[0]):
            return ZeroMixture(inner, _column(freeze_with_shapes(weights), i))
    return None


def _column(weights: TensorVariable, i: int) -> TensorVariable:
    """Return weights[..., i], or what was stacked there."""
    joined, padding = weights, (*range(weights.ndim - 1), "x")
    if _order(weights) == (1, 0):  # As in stack([1 - psi, psi]).T
        joined, padding = weights.owner.inputs[0], ("x", 0)
    op, stacked = (joined.owner.op, joined.owner.inputs) if joined.owner else (None, [])
    if isinstance(op, MakeVector):
        return stacked[i]
    if isinstance(op, Join) and op.axis == padding.index("x") and [*map(_order, stacked)] == [padding] * 2:
        return stacked[i].owner.inputs[0]
    return weights[..., i]


def _order(x: TensorVariable) -> tuple[int | str, ...] | None:
    return x.owner.op.new_order if x.owner and isinstance(x.owner.op, DimShuffle) else None
