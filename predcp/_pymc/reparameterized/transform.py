"""The change of coordinates, and a variable that carries what it reads.

Whatever the tables hold, the map is affine and triangular by parts, with a positive noise. So it is a
bijection, and `log_jac_det` is its Jacobian.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array, private_api
from predcp._backend.graphs import evaluate, freeze
from predcp._backend.tree import SymbolicTree
from predcp._pymc.reparameterized.update import mean_and_sd, updated
from predcp._storage import Stored


@dataclass(frozen=True, eq=False)
class Conditional(SymbolicTree):
    """Standard normals e, of which the data estimate spread · (e along the rotation) with some noise."""

    elements: np.ndarray
    spread: Array
    estimate: Array
    noise: Array
    rotation: np.ndarray | None
    slopes: tuple[tuple[int, sparse.csr_array], ...]
    """How the estimate falls with spread · e of earlier parts of the same variable."""
    wide: np.ndarray | None
    """A direction in which the residuals are stretched, by 1 plus its squared length."""

    def from_residuals(self, z: TensorVariable, earlier: list[TensorVariable]) -> tuple[Array, Array]:
        """Return e, and the log of the Jacobian."""
        constant = 0.0 if self.rotation is None else np.linalg.slogdet(self.rotation)[1]
        if self.wide is not None:
            z, constant = _stretched(z, self.wide), constant + np.log1p(self.wide @ self.wide)
        e, log_sd = updated(self.spread, self._estimate(earlier), self.noise, z)
        log_jacobian = log_sd.mean() * np.float64(len(self.elements)) + np.float64(constant)
        return e if self.rotation is None else _dot(self.rotation, e), log_jacobian

    def to_residuals(self, e: TensorVariable, earlier: list[TensorVariable]) -> TensorVariable:
        mean, sd = mean_and_sd(self.spread, self._estimate(earlier), self.noise)
        z = ((e if self.rotation is None else pt.dot(np.linalg.inv(self.rotation), e)) - mean) / sd
        return z if self.wide is None else _shrunk(z, self.wide)

    def _estimate(self, earlier: list[TensorVariable]) -> Array:
        return sum((times(-slope, earlier[position]) for position, slope in self.slopes), start=self.estimate)


@dataclass(frozen=True, eq=False)
class Residuals(SymbolicTree):
    """x = mean + lift(sd · e), where each part of e is its conditional mean + its sd · a residual z."""

    mean: Array
    sd: Array
    shape: tuple[int, ...]
    lift: Transform | None
    parts: tuple[Conditional, ...]

    def from_residuals(self, z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Return x, and the log of the Jacobian."""
        z, found, effects = pt.specify_shape(z, self.shape).ravel(), [], list[TensorVariable]()
        total = pt.log(self.sd).mean() * np.float64(np.prod(self.shape))
        for part in self.parts:
            e, log_jacobian = part.from_residuals(self._of(part, z), effects)
            found.append(e)
            effects.append(part.spread * e)
            total += log_jacobian
        x = self.sd * self._joined(found)
        return self.mean + (x if self.lift is None else self.lift.backward(x)), total

    def to_residuals(self, x: TensorVariable) -> TensorVariable:
        x = x - self.mean if self.lift is None else self.lift.forward(x - self.mean)
        e = (pt.specify_shape(x, self.shape) / self.sd).ravel()
        effects = [part.spread * self._of(part, e) for part in self.parts]
        return self._joined([part.to_residuals(self._of(part, e), effects) for part in self.parts])

    def _of(self, part: Conditional, whole: TensorVariable) -> TensorVariable:
        return whole if len(self.parts) == 1 else whole[part.elements]

    def _joined(self, found: list[TensorVariable]) -> TensorVariable:
        order = np.argsort(np.concatenate([part.elements for part in self.parts]))
        return (found[0] if len(found) == 1 else pt.concatenate(found)[order]).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class GroupResiduals(SymbolicTree):
    """For each group, x = mean + root @ e, and the data give a score and an information about loading @ e.

    Each element of e is taken given those before it. The small matrices are written out, entry by entry, as
    vectors over the groups: a call to LAPACK for each group would cost far more than the likelihood.
    """

    lift: ClassVar[None] = None

    mean: Array
    root: Array
    shape: tuple[int, ...]
    groups: np.ndarray
    loading: TensorVariable
    scores: tuple[Array, ...]
    information_root: np.ndarray
    noise: Array
    """It divides the scores and the information."""
    wide: tuple[np.ndarray, ...]

    def from_residuals(self, z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        z, order = pt.specify_shape(z, self.shape), np.argsort(self.groups.ravel())
        for direction in self.wide:
            z = _stretched(z, direction[order].reshape(self.shape))
        e, total = list[TensorVariable](), np.sum([np.log1p(x @ x) for x in self.wide])
        for residual, (mean, slopes, precision) in zip(self._columns(z), self._conditionals(), strict=True):
            e.append(_combined(slopes, e, mean + residual / pt.sqrt(precision)))
            total -= pt.log(precision).sum() / 2
        if np.ndim(self.root):
            x = [pt.add(*(self.root[c, d] * e[d] for d in range(c + 1))) for c in range(len(e))]
            log_size = pt.add(*(pt.log(abs(self.root[c, c])) for c in range(len(e))))
        else:
            x, log_size = [self.root * y for y in e], len(e) * pt.log(self.root)
        return self.mean + self._joined(x), total + np.float64(self.groups.shape[1]) * log_size

    def to_residuals(self, x: TensorVariable) -> TensorVariable:
        e = self._columns(pt.specify_shape(x - self.mean, self.shape))
        for c in range(len(e)):
            if np.ndim(self.root):
                e[c] = _combined([-self.root[c, d] for d in range(c)], e, e[c]) / self.root[c, c]
            else:
                e[c] = e[c] / self.root
        z = self._joined(
            [
                (value - _combined(slopes, e, mean)) * pt.sqrt(precision)
                for value, (mean, slopes, precision) in zip(e, self._conditionals(), strict=True)
            ]
        )
        for direction in reversed(self.wide):
            z = _shrunk(z, direction[np.argsort(self.groups.ravel())].reshape(self.shape))
        return z

    def _conditionals(self) -> list[tuple[Array, list[Array], Array]]:
        """By elimination: each e's mean at zero, its slopes on the earlier ones, and its precision."""
        k, R = len(self.groups), self.information_root
        M = {(c, d): self.loading[c, d] for c in range(k) for d in range(c + 1)}
        A = {(c, d): pt.add(*(R[:, c, i] * M[i, d] for i in range(d, c + 1))) for c, d in M}
        P = {(c, d): pt.add(*(A[i, c] * A[i, d] for i in range(c, k))) / self.noise for c, d in M}
        b = [pt.add(*(M[i, c] * self.scores[i] for i in range(c, k))) / self.noise for c in range(k)]
        found = []
        for c in reversed(range(k)):
            precision = 1 + abs(P[c, c])  # Only rounding could make that negative.
            slopes = [-P[c, d] / precision for d in range(c)]
            for d in range(c):
                b[d] = b[d] + slopes[d] * b[c]
                P |= {(d, i): P[d, i] + slopes[d] * P[c, i] for i in range(d + 1)}
            found.append((b[c] / precision, slopes, precision))
        return found[::-1]

    def _columns(self, whole: TensorVariable) -> list[TensorVariable]:
        return [whole.ravel()[elements] for elements in self.groups]

    def _joined(self, columns: list[TensorVariable]) -> TensorVariable:
        return pt.concatenate(columns)[np.argsort(self.groups.ravel())].reshape(self.shape)


def _combined(weights: list[Array], values: list[TensorVariable], start: Array) -> TensorVariable:
    return sum((w * x for w, x in zip(weights, values, strict=False)), start=start)


def _stretched(z: TensorVariable, direction: np.ndarray) -> TensorVariable:
    """By 1 plus the direction's squared length."""
    return z + direction * pt.sum(direction * z)


def _shrunk(z: TensorVariable, direction: np.ndarray) -> TensorVariable:
    return z - direction * pt.sum(direction * z) / (1 + np.sum(direction**2))


def times(matrix: sparse.csr_array, x: TensorVariable) -> TensorVariable:
    """A product with a fixed matrix, in the form that is cheapest, out of ops that every backend has."""
    (rows, columns), counts = matrix.shape, np.diff(matrix.indptr)
    if columns == 1:
        return matrix.toarray()[:, 0] * x[0]
    if counts.max() <= 1:
        weights, index = np.zeros(rows), np.zeros(rows, dtype=int)
        weights[counts > 0], index[counts > 0] = matrix.data, matrix.indices
        return weights * (x if rows == columns and (index == np.arange(rows)).all() else x[index])
    if rows * columns <= 4 * matrix.nnz + 1000:
        return _dot(matrix.toarray(), x)
    return pt.zeros(rows, dtype="float64")[np.repeat(np.arange(rows), counts)].inc(
        matrix.data * x[matrix.indices]
    )


def _dot(matrix: np.ndarray, x: TensorVariable) -> TensorVariable:
    """A small product is fused with its neighbours, which is cheaper than a call to BLAS."""
    return pt.sum(matrix * x, axis=1) if matrix.size <= 500 else pt.dot(matrix, x)


class Standardised(Stored, Transform):
    """Its last inputs are whether the shapes are still those of the tables, and the template's symbols.

    Once `pm.set_data` has changed a shape, the variable goes back to coordinates that need no table.
    """

    name = "standardised"

    def __init__(self, template: Residuals | GroupResiduals, dtype: str) -> None:
        self.template, self.dtype, self.ndim_supp = template, dtype, len(template.shape)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        value = pt.as_tensor(value)
        lowered = value if self.template.lift is None else self.template.lift.forward(value)
        if residuals := self.bound(inputs):
            z = residuals.to_residuals(value.astype("float64")).astype(self.dtype)
            # This type of value admits the other lengths too.
            return lowered[: z.type.shape[0]].set(z) if z.ndim else z
        return lowered.copy()

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if residuals := self.bound(inputs):
            return residuals.from_residuals(pt.as_tensor(value).astype("float64"))[0].astype(self.dtype)
        # A copy, because PyMC gives what is returned the variable's name.
        return value.copy() if self.template.lift is None else self.template.lift.backward(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if residuals := self.bound(inputs):
            return residuals.from_residuals(pt.as_tensor(value).astype("float64"))[1].astype(self.dtype)
        return pt.zeros((), dtype=self.dtype)

    def bound(self, inputs: Any) -> Residuals | GroupResiduals | None:
        fits, *symbols = inputs[-1 - len(self.template._symbols()) :]
        return self.template._bind(symbols) if evaluate(freeze(fits)) else None


class Carrier(Stored, SymbolicRandomVariable):
    """A variable as it was, with more inputs. A transform can read nothing but the inputs of its variable."""

    base: Any
    count: int
    """How many of the inputs are those of `base`."""
    before: Transform | None
    transform: Standardised

    @classmethod
    def of(
        cls, x: TensorVariable, before: Transform | None, residuals: Residuals | GroupResiduals, fits: Array
    ) -> TensorVariable:
        node, extra = x.owner, [pt.as_tensor(fits), *residuals._symbols()]
        inputs = [y.type() for y in (*node.inputs, *extra)]
        outputs = list(node.op.make_node(*inputs[: len(node.inputs)]).outputs)
        outputs[x.index] = x.type.filter_variable(outputs[x.index])
        op = cls(inputs=inputs, outputs=outputs, ndim_supp=node.op.ndim_supp, name=node.op.name)
        op.base, op.count, op.before, op.position = node.op, len(node.inputs), before, x.index
        op.transform = Standardised(residuals._template(), x.dtype)
        op._print_name = private_api.print_names(node.op)
        return op.make_node(*node.inputs, *extra).outputs[x.index]

    @property
    def default_output(self) -> int:
        return self.position

    def base_node(self, inputs: Any) -> Apply:
        return self.base.make_node(*inputs[: self.count])

    def dist_params(self, node: Apply) -> Any:
        return self.base.dist_params(self.base_node(node.inputs))


@private_api.logp_of.register(Carrier)
def _logp(op: Carrier, values: list[TensorVariable], *inputs: Any, **kwargs: Any) -> TensorVariable:
    return private_api.logp_of(op.base, values, *inputs[: op.count], **kwargs)


@private_api.logcdf_of.register(Carrier)
def _log_cdf(op: Carrier, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return private_api.logcdf_of(op.base, value, *inputs[: op.count], **kwargs)


@private_api.icdf_of.register(Carrier)
def _quantile(op: Carrier, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return private_api.icdf_of(op.base, value, *inputs[: op.count], **kwargs)


@private_api.support_point_of.register(Carrier)
def _start(op: Carrier, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    """Sampling starts where the residuals are zero, which is near the posterior."""
    if residuals := op.transform.bound(inputs):
        return residuals.from_residuals(pt.zeros(residuals.shape, dtype="float64"))[0]
    return private_api.support_point_of(op.base, rv, *inputs[: op.count])
