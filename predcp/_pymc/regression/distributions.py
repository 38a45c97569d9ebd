"""Define the distributions of a vector of coefficients that are not independent, and of ordered cutpoints."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param
from scipy import sparse, special

from predcp._backend import Array, private_api
from predcp._backend.ops import known, shape_of
from predcp._blocks.base import ONE, Basis, Block, Effects, effects_of
from predcp._priors.regression.standardising import KEPT, NU
from predcp._storage import Stored


class LinearLift(Stored, Transform):
    """Go from a vector e to M·e, in the shape of a variable. The determinant of M is ±1."""

    def __init__(self, M: np.ndarray, shape: tuple[int, ...]) -> None:
        rows = abs(M).max(axis=1)  # The coefficients may be in very different units.
        self.M, self.inverse, self.shape = M, np.linalg.inv(M / rows[:, None]) / rows, shape

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if len(self.shape) != 1:
            value = value.reshape((*value.shape[: value.ndim - len(self.shape)], len(self.M)))
        return pt.dot(value, self.inverse.T)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        x = pt.dot(value, self.M.T)
        return x if len(self.shape) == 1 else x.reshape((*x.shape[:-1], *self.shape))


class InShape(Stored, Transform):
    """This is a lift whose e has the variable's shape too, as the value that PyMC samples must."""

    def __init__(self, lift: LinearLift) -> None:
        self.lift = lift

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return (e := self.lift.forward(value)).reshape((*e.shape[:-1], *self.lift.shape))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        batch = value.shape[: value.ndim - len(self.lift.shape)]
        return self.lift.backward(value.reshape((*batch, len(self.lift.M))))


@dataclass(frozen=True, eq=False)
class Standardised(Stored):
    """The coefficients are mean + lift(unit · s · e), and each term's part of e is a multivariate t.

    The elements of e have variance 1. Those that keep their old priors are in no term, and are normal.
    """

    lift: LinearLift
    unit: float
    members: np.ndarray
    """This matrix has a 1 in each element's row, in the column of its term."""

    @classmethod
    def of(cls, M: np.ndarray, term: np.ndarray, shape: tuple[int, ...]) -> "Standardised":
        rows = abs(M).max(axis=1)
        unit = np.exp((np.linalg.slogdet(M / rows[:, None])[1] + np.log(rows).sum()) / len(M))
        return cls(LinearLift(M / unit, shape), unit, 1.0 * (term[:, None] == np.unique(term[term != KEPT])))

    @property
    def is_kept(self) -> np.ndarray:
        return ~self.members.any(axis=1)


class CoefficientsRV(Stored, SymbolicRandomVariable):
    """Its inputs are a generator, a size, the mean, and s: one number, or one for each element of e."""

    name = "Coefficients"
    _print_name = ("Coefficients", "\\operatorname{Coefficients}")
    template: Standardised

    @classmethod
    def of(cls, template: Standardised, mean: Any, s: Any, *, size: Any = None, rng: Any = None) -> Any:
        rng, size, shape = normalize_rng_param(rng), normalize_size_param(size), template.lift.shape
        params = [pt.as_tensor(mean), pt.atleast_1d(s)]
        first, inner_mean, inner_s = (x.type() for x in (rng, *params))
        batch, (elements, terms) = _batch(size, inner_s), template.members.shape
        second, z = pt.random.normal(size=(*batch, elements), rng=first, return_next_rng=True)
        third, chi2 = pt.random.gamma(
            NU / 2, scale=2.0, size=(*batch, terms), rng=second, return_next_rng=True
        )
        e = z * (pt.dot(pt.sqrt((NU - 2) / chi2), template.members.T) + template.is_kept)
        x = floatX(inner_mean + template.lift.backward(template.unit * inner_s * e))
        core = ",".join(f"k{i}" for i in range(len(shape)))
        op = cls(
            inputs=[first, size, inner_mean, inner_s],
            outputs=[third, pt.specify_shape(x, (*[None] * (x.ndim - len(shape)), *shape))],
            extended_signature=f"[rng],[size],({core}),(s)->[rng],({core})",
        )
        op.template = template
        return op(rng, size, *params)

    def rebuild_rv(self, *params: TensorVariable, **kwargs: Any) -> TensorVariable:
        return self.of(self.template, *params, **kwargs)


@private_api.logp_of.register(CoefficientsRV)
def _logp(op: CoefficientsRV, values: Any, rng: Any, size: Any, mean: Any, s: Any, **kwargs: Any) -> Any:
    """A term of k elements has the density c·(1 + |e|²/(ν − 2))^(−(ν + k)/2)."""
    template, k = op.template, op.template.members.sum(axis=0)
    squares = (template.lift.forward(values[0] - mean) / (template.unit * s)) ** 2
    constant = special.gammaln((NU + k) / 2) - special.gammaln(NU / 2) - k / 2 * np.log((NU - 2) * np.pi)
    by_term = (
        squares if (k == 1).all() and len(k) == len(template.members) else pt.dot(squares, template.members)
    )
    value = constant.sum() - pt.sum((NU + k) / 2 * pt.log1p(by_term / (NU - 2)), axis=-1)
    if template.is_kept.any():
        value -= pt.dot(squares + np.log(2 * np.pi), template.is_kept / 2)
    return floatX(value - len(template.members) * pt.log(template.unit * s).mean(axis=-1))


@private_api.support_point_of.register(CoefficientsRV)
def _centre(op: CoefficientsRV, rv: TensorVariable, rng: Any, size: Any, mean: Any, s: Any) -> Any:
    return floatX(pt.broadcast_to(mean, (*_batch(size, s), *op.template.lift.shape)))


@dataclass(frozen=True, eq=False)
class Lifted(Block):
    """These are lift(sds · e), where the elements of e are uncorrelated."""

    lift: LinearLift
    sds: TensorVariable

    def variances(self, A: sparse.csr_array) -> Array:
        return known(pt.dot((A @ self.lift.M) ** 2, pt.broadcast_to(self.sds**2, (self.size,))))

    def basis(self, scale: TensorVariable) -> Basis:
        if len(self.shape) == 1:
            return Basis(scale * self.sds, self.shape, self.lift)
        sds = self.sds.reshape(self.shape) if self.sds.ndim else self.sds
        return Basis(scale * sds, self.shape, InShape(self.lift))


@effects_of.register(CoefficientsRV)
def _read(op: CoefficientsRV, x: TensorVariable) -> Effects | None:
    (mean, s), template = x.owner.inputs[2:], op.template
    if shape_of(x) != template.lift.shape:
        return None
    if shape_of(s) == (1,):
        return Effects(mean, s[0], Lifted(shape_of(x), template.lift, pt.constant(template.unit)))
    return Effects(mean, ONE, Lifted(shape_of(x), template.lift, template.unit * s))


def _batch(size: Any, vector: TensorVariable) -> tuple[Any, ...]:
    """Return the shape of the draws' batch, which without a size is that of a parameter."""
    return tuple(size) if getattr(size, "ndim", 0) else tuple(vector.shape)[:-1]


class CutpointsRV(Stored, SymbolicRandomVariable):
    """These are sorted logistic draws. Its inputs are a generator, a size, their locations and their scale.

    Under the logit link, the classes' probabilities at that location are then uniform: a Dirichlet(1).
    """

    name = "Cutpoints"
    _print_name = ("Cutpoints", "\\operatorname{Cutpoints}")
    extended_signature = "[rng],[size],(k),()->[rng],(k)"

    @classmethod
    def rv_op(cls, location: Any, scale: Any, *, size: Any = None, rng: Any = None) -> TensorVariable:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        location, scale = pt.as_tensor(location), pt.as_tensor(scale).astype("float64")
        inner = [rng.type(), size, location.type(), scale.type()]
        shape = (*_batch(size, inner[2]), location.type.shape[-1])
        after, draws = pt.random.logistic(size=shape, rng=inner[0], return_next_rng=True)
        x = floatX(inner[2] + inner[3][..., None] * pt.sort(draws))
        x = pt.specify_shape(x, (*[None] * (x.ndim - 1), location.type.shape[-1]))
        return cls(inputs=inner, outputs=[after, x])(rng, size, location, scale)


@private_api.logp_of.register(CutpointsRV)
def _of_sorted(op: CutpointsRV, values: Any, rng: Any, size: Any, location: Any, scale: Any, **_: Any) -> Any:
    each = pm.logp(pm.Logistic.dist(location, scale[..., None]), x := values[0], warn_rvs=False)
    total = each.sum(axis=-1) + special.gammaln(location.type.shape[-1] + 1)
    return floatX(pt.where(pt.all(x[..., 1:] >= x[..., :-1], axis=-1), total, -np.inf))


@private_api.support_point_of.register(CutpointsRV)
def _even(op: CutpointsRV, rv: TensorVariable, rng: Any, size: Any, location: Any, scale: Any) -> Any:
    """Start where the classes are equally likely."""
    count = location.type.shape[-1]
    x = location + scale[..., None] * special.logit(np.arange(1, count + 1) / (count + 1))
    return floatX(pt.broadcast_to(x, (*_batch(size, location), count)))
