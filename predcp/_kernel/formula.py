"""An op that stands for a graph, so that PyTensor has one node to copy and to rewrite, and not dozens."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import private_api
from predcp._backend.graphs import interpreted
from predcp._storage import Stored


class Formula(Stored, Op):
    """This computes `outputs` from `inputs`, which have no owners. A compiler writes it out in full.

    Unlike PyTensor's `OpFromGraph`, it neither copies its graph nor compiles it to be interpreted.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)

    def __str__(self) -> str:
        return type(self).__name__

    def __getstate__(self) -> dict[str, Any]:
        """List the nodes first, in order, so that pickling a deep graph does not recurse."""
        state = {name: x for name, x in vars(self).items() if name != "_interpreter"}
        return {"_nodes": list(toposort(state.get("outputs", [])))} | state

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [*map(pt.as_tensor, inputs)], [x.type() for x in self.outputs])

    def written_out(self, inputs: Sequence[Variable]) -> list[Variable]:
        given = {x: x.type.filter_variable(y) for x, y in zip(self.inputs, inputs, strict=True)}
        return copied(self.outputs, given)

    @cached_property
    def _interpreter(self) -> Callable[..., list[Any]]:
        return interpreted(self.inputs, self.outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        with np.errstate(all="ignore"):
            for output, x, value in zip(outputs, self.outputs, self._interpreter(*inputs), strict=True):
                output[0] = np.array(value, x.dtype)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        used = used_cotangents(cotangents)
        given = [self.outputs[k].type() for k in used]
        gradient = Formula([*self.inputs, *given], self.slopes(used, given))
        return gradient.written_out([*inputs, *(cotangents[k] for k in used)])

    def slopes(self, used: Sequence[int], cotangents: Sequence[Variable]) -> list[Variable]:
        """Return the gradient in each input of Σ cotangent · output, over the outputs that are used."""
        total = pt.add(*(pt.sum(g * self.outputs[k]) for k, g in zip(used, cotangents, strict=True)), 0.0)
        slopes = grad(total, self.inputs, disconnected_inputs="ignore", consider_constant=list(cotangents))
        return [
            x.type.filter_variable(g) if x.dtype == g.dtype else g
            for x, g in zip(self.inputs, slopes, strict=True)
        ]


class Product(Formula):
    """This multiplies a vector by a fixed sparse matrix, with ops that every backend has."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        x, entries = pt.tensor(shape=matrix.shape[1:], dtype="float64"), matrix.tocoo()
        if 4 * matrix.nnz > np.prod(matrix.shape):
            y = pt.dot(matrix.toarray(), x)
        else:
            y = pt.constant(np.zeros(matrix.shape[0]))[entries.row].inc(entries.data * x[entries.col])
        super().__init__([x], [y])
        self.matrix = matrix


class NormalUpdate(Formula):
    """This updates standard normals e by an estimate y of t·e, whose noise has variance v.

    From t, y, v and a vector z it gives e = t·y / (v + t²) + sd·z, where sd = √(v / (v + t²)), and then
    Σ log sd as a last element. It is most of the work of the coordinates, so the machine has it whole.
    """

    def __init__(self, *like: TensorVariable) -> None:
        t, y, v, z = inputs = [x.type() for x in like]
        sd = pt.broadcast_to(pt.sqrt(v / (v + t * t)), z.type.shape)
        super().__init__(inputs, [pt.concatenate([t * y / (v + t * t) + sd * z, pt.log(sd).sum()[None]])])


def updated(*operands: Any) -> tuple[TensorVariable, TensorVariable]:
    """Return e and Σ log sd of a `NormalUpdate`."""
    inputs = [pt.as_tensor(x).astype("float64") for x in operands]
    both = NormalUpdate(*inputs)(*inputs)
    return both[:-1], both[-1]


def times(matrix: sparse.csr_array | np.ndarray, x: TensorVariable) -> TensorVariable:
    """Return matrix @ x."""
    return Product(sparse.csr_array(matrix))(x)


def used_cotangents(cotangents: Sequence[Variable]) -> tuple[int, ...]:
    return tuple(k for k, g in enumerate(cotangents) if not isinstance(g.type, DisconnectedType))


def copied(outputs: Sequence[Variable], new: dict[Variable, Variable]) -> list[Variable]:
    """Copy graphs with some variables replaced. `new` gains each copy, so a later call can share them."""
    for node in toposort(outputs, blockers=new):
        copy = node.clone_with_new_inputs([new.get(x, x) for x in node.inputs], strict=False)
        new.update({x: y for x, y in zip(node.outputs, copy.outputs, strict=True) if x not in new})
    return [new.get(x, x) for x in outputs]


@private_api.vectorize_node.register(Formula)
def _batched(op: Formula, node: Apply, *batches: Variable) -> list[Variable]:
    if all(new.ndim == old.ndim for new, old in zip(batches, node.inputs, strict=True)):
        return op.make_node(*batches).outputs
    free = [x.type() for x in node.inputs]
    # PyMC's `constrain_values` passes xarray's arrays unchecked. An empty formula makes them NumPy's.
    plain = Formula(same := [x.type() for x in batches], same)(*batches, return_list=True)
    return vectorize_graph(op.written_out(free), dict(zip(free, plain, strict=True)))
