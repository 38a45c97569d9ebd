"""Read correlated effects: a few for each group, as an `MvNormal` or through a Cholesky factor."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from predcp._backend import ops
from predcp._backend.graphs import is_fixed
from predcp._backend.ops import Refusal, dist_params, shape_of
from predcp._backend.sparse_maps import positions
from predcp._blocks.base import ONE
from predcp._blocks.dense import times_its_transpose
from predcp._pymc.reader.terms import Term
from predcp._pymc.reparameterized.forms import Form
from predcp._pymc.reparameterized.probing import is_lower_triangular

MOST = 4
"""Effects for each group. The graph of their coordinates grows with the cube of this."""


@dataclass(frozen=True, eq=False)
class Mixing:
    """Each column of (x − mean)[groups] is root @ e, and adds `after` times that to the group's effects."""

    groups: np.ndarray
    root: TensorVariable
    """Lower triangular, or a number."""
    after: TensorVariable
    """Lower triangular."""
    source: TensorVariable
    """Where the effects are in the model's graph."""
    places: np.ndarray
    """For each element of the source, its place among the effects, which are in the shape of `groups`."""

    @property
    def loading(self) -> TensorVariable:
        """From e to the effects."""
        return product(self.after, self.root) if self.root.ndim else self.after * self.root

    def then(self, matrix: TensorVariable | np.ndarray) -> "Mixing":
        return replace(self, after=product(pt.as_tensor(matrix), self.after))


def product(left: TensorVariable, right: TensorVariable) -> TensorVariable:
    """Of small matrices, with no call to BLAS."""
    if is_fixed(left) and is_fixed(right):
        return ops.folded(left @ right)
    return pt.sum(left[:, :, None] * right, axis=1)


def centred(x: TensorVariable) -> tuple[Form, Mixing] | None:
    """If x is an `MvNormal` for each of several groups, which share a random covariance."""
    if not isinstance(x.owner.op, pm.MvNormal.rv_type) or (k := shape_of(x)[-1]) == np.prod(shape_of(x)):
        return None
    mean, covariance = dist_params(x)
    if k > MOST or np.prod(shape_of(covariance)) != k * k or is_fixed(covariance):
        return None
    covariance = _matrix(covariance)
    root = times_its_transpose(covariance)
    if root is None or shape_of(root) != (k, k) or not is_lower_triangular(root):
        root = pt.linalg.cholesky(covariance)
    groups = positions(shape_of(x)).reshape(-1, k).T
    mixing = Mixing(groups, root.astype("float64"), pt.constant(np.eye(k)), x, np.argsort(groups.ravel()))
    return Form(mean, ONE, shape_of(x)), mixing


def non_centred(
    x: TensorVariable, form: Form, predictor: TensorVariable, trace: Callable[..., list[Term]]
) -> Mixing | None:
    """If a random matrix multiplies x. `trace(y, x)` gives what is linear in x of y."""
    for y in ancestors([predictor]):
        if y.owner and ops.is_matrix_product(y.owner) and not any(map(is_fixed, y.owner.inputs)):
            for side, (operand, matrix) in enumerate([y.owner.inputs, y.owner.inputs[::-1]]):
                if x not in ancestors([matrix]) and (terms := trace(operand, x)):
                    return _through(x, form, y, side, terms)
    return None


def _through(x: TensorVariable, form: Form, y: TensorVariable, side: int, terms: list[Term]) -> Mixing:
    matrix, axis = y.owner.inputs[1 - side], -1 - side
    k, picks = shape_of(y)[axis], terms[0].on_block()
    if form.lift is not None or form.sd is None or np.prod(shape_of(form.sd)) > 1:
        raise Refusal(f"a random matrix multiplies {x.name!r}, whose elements are not independent and alike")
    if np.prod(shape_of(matrix)) != k * k or shape_of(y.owner.inputs[side]) != shape_of(y):
        raise Refusal(f"{x.name!r} is multiplied by a random matrix that is not square")
    if k > MOST:
        raise Refusal(f"more than {MOST} elements of {x.name!r} are correlated with each other")
    if not is_lower_triangular(root := _matrix(matrix) if side else _matrix(matrix).T):
        raise Refusal(f"{x.name!r} is multiplied by a random matrix that is not a lower Cholesky factor")
    if len(terms) == 1 and not terms[0].factors and (np.diff(picks.indptr) == 1).all():
        seen = np.moveaxis(picks.indices.reshape(shape_of(y)), axis, 0).reshape(k, -1)
        for along in np.flatnonzero(np.equal(form.shape, k)):
            groups = np.moveaxis(positions(form.shape), along, 0).reshape(k, -1)
            places = np.argsort(groups.ravel())
            if (picks.data == 1).all() and (groups[:, places[seen[0]] % groups.shape[1]] == seen).all():
                sd = form.sd.reshape(()).astype("float64")
                return Mixing(groups, sd, root.astype("float64"), y, places[picks.indices])
    raise Refusal(f"a random matrix multiplies more than the groups of {x.name!r}")


def _matrix(x: TensorVariable) -> TensorVariable:
    """Without the axes of length 1 before it."""
    while x.ndim > 2 and isinstance(op := ops.core_op(x), DimShuffle) and op.is_left_expand_dims:
        x = x.owner.inputs[0]
    return x[(0,) * (x.ndim - 2)] if x.ndim > 2 else x
