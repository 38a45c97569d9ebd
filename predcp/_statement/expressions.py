"""Write graphs as plain data: a flat list of steps, each of which is a function of NumPy or SciPy.

An expression is a number, a nested list of them, `{"variable": name}`, `{"array": name}` or `{"step": i}`.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import FromFunctionOp, ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.sparse.math import StructuredDot
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import (
    Alloc,
    ExtractDiag,
    Join,
    MakeVector,
    ScalarFromTensor,
    Split,
    TensorFromScalar,
)
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat, SearchsortedOp
from pytensor.tensor.linalg import Cholesky, MatrixInverse
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    indices_from_subtensor,
)
from scipy import sparse

from predcp._backend.graphs import evaluate, freeze, interpreted, is_random_variable, known_shape, parents
from predcp._backend.ops import core_op, is_elemwise, shape_of
from predcp._curves.compiled.sum_op import SumOverRows
from predcp._kernel import Formula
from predcp._reference.one_pass import Squares

type Expression = Any

_MOST_INLINE = 12
_UNCHANGED = ViewOp, SpecifyShape, CheckAndRaise, ScalarFromTensor, TensorFromScalar
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_REDUCTIONS |= {"bitwise_and": "all", "bitwise_or": "any"}
_FUNCTIONS = {
    Cholesky: ("cholesky", "lower"),
    MatrixInverse: ("inv",),
    ExtractDiag: ("diagonal", "offset", "axis1", "axis2"),
    Repeat: ("repeat", "axis"),
    SearchsortedOp: ("searchsorted", "side"),
}
"""These are each op's name in NumPy or SciPy, and its settings."""
_BATCHED = {"cholesky", "inv"}


class Expressions:
    """This collects the steps, the arrays and the deterministics that some expressions refer to."""

    def __init__(self, model: pm.Model, distribution: Callable[[Variable], Expression]) -> None:
        """`distribution` states a random variable that has no name in the model."""
        self.steps: list[dict[str, Any]] = []
        self.arrays: dict[str, dict[str, Any]] = {}
        self.deterministics: dict[str, Expression] = {}
        self.with_values = True
        """If it is false, a new array is given by its shape and its digest alone."""
        self._distribution, self._named = distribution, set(model.deterministics)
        self._random = {x.name for x in model.basic_RVs}
        self._data = {x: x.name for x in model.data_vars}
        self._written: dict[Variable, Expression] = {}
        self._fixed: dict[Variable, Variable] = {}
        """This holds a frozen copy of each graph that has one value."""
        self._same: dict[Variable, Variable] = {}
        self._seen: dict[str, Expression] = {}

    def __call__(self, x: Any, elementwise: bool = False) -> Expression:
        """Write a graph or an array. If it is used `elementwise`, what broadcasting restores is left out."""
        if not isinstance(x, Variable):
            return self._constant(x, None, elementwise)
        while elementwise and _only_adds_leading_axes(x) and x not in self._named:
            x = x.owner.inputs[0]
        self._visit(x)
        if x in self._fixed:
            return self._constant(evaluate(self._fixed[x]), self._data.get(x), elementwise)
        return self._written[x]

    def placeholder(self, like: Variable, name: str | None = None) -> tuple[Variable, str]:
        """Return a new variable of the same type, and the name by which expressions will call it."""
        name = name or f"value {len(self._written)}"
        self._written[x := like.type()] = {"variable": name}
        is_static = not isinstance(x, TensorVariable) or None not in x.type.shape
        return x if is_static else pt.specify_shape(x, known_shape(like)), name

    def step(self, function: str, *arguments: Expression, **options: Any) -> Expression:
        step = {"function": function, "arguments": list(arguments), **options}
        if (key := json.dumps(step)) not in self._seen:
            self._seen[key] = {"step": len(self.steps)}
            self.steps.append(step)
        return self._seen[key]

    def _visit(self, root: Variable) -> None:
        """Write what a graph reads first, without recursion, since a graph may be thousands of nodes deep."""
        stack = [root]
        while stack:
            if self._is_done(x := stack[-1]):
                stack.pop()
            elif waiting := [y for y in self._sources(x) if not self._is_done(y)]:
                stack += waiting[::-1]
            else:
                self._finish(x)
                if x in self._named:
                    self.deterministics[x.name] = self(x)
                    self._written[x] = {"variable": x.name}

    def _is_done(self, x: Variable) -> bool:
        return x in self._written or x in self._fixed

    def _sources(self, x: Variable) -> list[Variable]:
        if x.owner is None or is_random_variable(x):
            return []
        if x not in self._same and (same := _equivalents(x.owner)):
            self._same.update(zip(x.owner.outputs, same, strict=False))
        return [self._same[x]] if x in self._same else x.owner.inputs

    def _finish(self, x: Variable) -> None:
        sources = self._sources(x)
        if is_random_variable(x):
            self._written[x] = {"variable": x.name} if x.name in self._random else self._distribution(x)
        elif not all(y in self._fixed for y in sources):
            self._written[x] = self(self._same[x]) if x in self._same else self._of_node(x)
        elif x.owner is None:
            self._fixed[x] = freeze(x)
        elif x in self._same:
            self._fixed[x] = self._fixed[sources[0]]
        else:
            copy = x.owner.clone_with_new_inputs([self._fixed[y] for y in sources], strict=False)
            self._fixed[x] = copy.outputs[x.index]
        if sources and sources[0] in self._data and (x in self._same or _only_adds_leading_axes(x)):
            self._data[x] = self._data[sources[0]]

    def _of_node(self, x: Variable) -> Expression:
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, Elemwise):
            return self._elementwise(x)
        if isinstance(op, DimShuffle):
            found = self(inputs[0])
            if op.drop:
                found = self.step("squeeze", found, axis=list(op.drop))
            if (order := np.argsort(np.argsort(op.shuffle)).tolist()) != sorted(order):
                found = self.step("transpose", found, axes=order)
            return self.step("expand_dims", found, axis=list(op.augment)) if op.augment else found
        if isinstance(op, Reshape | Alloc) and None not in (shape := known_shape(x)):
            name = "reshape" if isinstance(op, Reshape) else "broadcast_to"
            same = known_shape(inputs[0]) == shape
            return self(inputs[0]) if same else self.step(name, self(inputs[0]), shape=list(shape))
        if isinstance(op, Subtensor | AdvancedSubtensor):
            return self.step("index", self(inputs[0]), *self._indices(op, inputs[1:]))
        if isinstance(op, IncSubtensor | AdvancedIncSubtensor):
            name = "set_at" if op.set_instead_of_inc else "add_at"
            return self.step(name, *map(self, inputs[:2]), *self._indices(op, inputs[2:]))
        arguments = [*map(self, inputs)]
        if isinstance(op, CAReduce) and not inputs[0].ndim:
            return arguments[0]
        if isinstance(core_op(x), Dot | StructuredDot):
            return self.step("matmul", *arguments)
        if isinstance(op, CAReduce) and (name := _REDUCTIONS.get(_ufunc(op.scalar_op), "")):
            return self.step(name, *arguments, axis=None if op.axis is None else list(op.axis))
        if isinstance(op, CumOp):
            return self.step("cumsum" if op.mode == "add" else "cumprod", *arguments, axis=op.axis)
        if isinstance(op, MakeVector):
            return self.step("stack", *arguments)
        if isinstance(op, Join):
            return self.step("concatenate", *arguments, axis=int(op.axis))
        if isinstance(op, Split) and inputs[-1] in self._fixed:
            ends = np.cumsum([0, *evaluate(self._fixed[inputs[-1]])])[x.index :][:2].tolist()
            before = [self.step("slice", None, None, None)] * (op.axis % x.ndim)
            return self.step("index", arguments[0], *before, self.step("slice", *ends, None))
        if type(core := core_op(x)) in _FUNCTIONS:
            name, *settings = _FUNCTIONS[type(core)]
            if core is op or name in _BATCHED:
                return self.step(name, *arguments, **{key: getattr(core, key) for key in settings})
        return self.step(f"pytensor.{type(core_op(x)).__name__}", *arguments, **_options(x))

    def _elementwise(self, x: Variable) -> Expression:
        op, inputs = x.owner.op.scalar_op, x.owner.inputs
        if isinstance(op, ps.Cast):
            return self.step("astype", self(inputs[0]), dtype=x.dtype)
        arguments, shape = [self(y, elementwise=True) for y in inputs], known_shape(x)
        neutral = {ps.Add: 0, ps.Mul: 1}.get(type(op))
        kept = [i for i, y in enumerate(arguments) if y != neutral] or [0]
        used = [arguments[i] for i in kept]
        used = self._gathered(used) if isinstance(op, ps.Mul) else used
        found = used[0] if neutral is not None and len(used) == 1 else self.step(_ufunc(op), *used)
        # What was left out of the arguments may have been all that gave the result its shape.
        if None in shape or not shape or any(self._spans(inputs[i], arguments[i], shape) for i in kept):
            return found
        return self.step("broadcast_to", found, shape=list(shape))

    def _gathered(self, factors: list[Expression]) -> list[Expression]:
        """Return the factors of a product, with a · (b · x) as ab · x if a and b are numbers."""
        match factors:
            case [float(a), {"step": i}] if self.steps[i]["function"] == "multiply":
                b, *rest = self.steps[i]["arguments"]
                return [plain(a * b), *rest] if isinstance(b, float) else factors
        return factors

    def _spans(self, x: Variable, written: Expression, shape: tuple[int | None, ...]) -> bool:
        is_whole = shape[0] != 1 or not (_only_adds_leading_axes(x) or x in self._fixed)
        return isinstance(written, dict | list) and is_whole and known_shape(x) == shape

    def _indices(self, op: Any, inputs: Sequence[Variable]) -> Iterable[Expression]:
        for x in indices_from_subtensor(inputs, op.idx_list):
            if isinstance(x, slice):
                yield self.step("slice", *(y if y is None else self(y) for y in (x.start, x.stop, x.step)))
            else:
                yield self(x)

    def _constant(self, value: Any, name: str | None, elementwise: bool) -> Expression:
        if value is None:
            return None
        if not sparse.issparse(value):
            value = np.asarray(value)
            while elementwise and value.shape[:1] == (1,):
                value = value[0]
            if elementwise and value.size and (value == value.flat[0]).all():
                return plain(value.flat[0])
            if value.size <= (_MOST_INLINE if name is None else 1):
                return plain(value)
        parts = _entries(value) if sparse.issparse(value) else {"values": value}
        key = digest(np.array(value.shape), *parts.values())
        if key not in self._seen:
            names = (name or "", *(f"array{i + 1}" for i in range(len(self.arrays) + len(self._data) + 1)))
            name = next(x for x in names if x and x not in self.arrays and x not in self._random)
            self._seen[key], self.arrays[name] = {"array": name}, {"shape": list(value.shape), "digest": key}
            if self.with_values:
                self.arrays[name] |= {what: plain(x) for what, x in parts.items()}
        return self._seen[key]


def plain(value: Any) -> Any:
    """Return numbers as JSON holds them, in which those that are not finite are "inf", "-inf" and "nan"."""
    if (value := np.asarray(value)).dtype.kind != "f" or (is_finite := np.isfinite(value)).all():
        return value.tolist()
    return np.where(is_finite, value.astype(object), value.astype(str).astype(object)).tolist()


def digest(*arrays: Any) -> str:
    """Return a hash of the first 12 digits or so, which another machine's rounding seldom changes."""
    found = hashlib.sha256()
    for x in arrays:
        fraction, exponent = np.frexp(np.asarray(x, float))
        found.update(np.ldexp(np.round(fraction * 2**40) + 0.0, exponent - 40).astype("<f8").tobytes())
    return found.hexdigest()[:16]


def _entries(matrix: Any) -> dict[str, np.ndarray]:
    entries = sparse.coo_array(matrix)
    return {"rows": entries.row, "columns": entries.col, "values": entries.data}


def _equivalents(node: Apply) -> Sequence[Variable]:
    """Return simpler graphs for the outputs of a node that is a check, a shape, or a graph of its own."""
    op, inputs, x = node.op, node.inputs, node.outputs[0]
    is_widened = is_elemwise(x, ps.Cast) and inputs[0].dtype != "bool" and x.dtype.startswith("float")
    if isinstance(op, _UNCHANGED) or is_elemwise(x, ps.Identity) or is_widened:
        return inputs[:1]
    if isinstance(op, MinibatchOp):
        return inputs[: len(node.outputs)]
    if isinstance(op, Shape | Shape_i) and None not in (shape := known_shape(inputs[0])):
        return [pt.constant(np.array(shape if isinstance(op, Shape) else shape[op.i], "int64"))]
    if is_elemwise(x, ps.Second) and None not in (shape := known_shape(x)):
        return [pt.broadcast_to(inputs[1], shape)]
    if isinstance(op, OpFromGraph):
        return op.fgraph.bind(inputs)
    if isinstance(op, Formula):
        return op.written_out(inputs)
    if isinstance(op, SumOverRows):
        return [*map(pt.as_tensor, op.formula(*inputs))]
    return [pt.sqr(inputs[0])] if isinstance(op, Squares) else []


def _only_adds_leading_axes(x: Variable) -> bool:
    return x.owner is not None and isinstance(x.owner.op, DimShuffle) and x.owner.op.is_left_expand_dims


def _ufunc(op: Any) -> str:
    """Return what NumPy or scipy.special calls a scalar op. A few, such as softplus, keep their own names."""
    name = (getattr(op, "nfunc_spec", None) or [type(op).__name__.lower()])[0]
    return name.rpartition(".")[2]


def _options(x: Variable) -> dict[str, Any]:
    """Return an op's settings. Code that cannot be written out is known by what it gives at one point."""
    op = core_op(x)
    options = {name: getattr(op, name) for name in getattr(op, "__props__", ())}
    options = {key: y for key, y in options.items() if isinstance(y, int | float | str | None)}
    options |= {"output": x.index} if len(x.owner.outputs) > 1 else {}
    if isinstance(op, HasInnerGraph | FromFunctionOp) or not type(op).__module__.startswith("pytensor."):
        options["digest"] = None
        with suppress(Exception):  # It may be any code, and the point may be outside its domain.
            given, rng = [*parents([x]), *explicit_graph_inputs([x])], np.random.default_rng(0)
            point = [rng.uniform(0.1, 0.9, shape_of(y)) for y in given]
            options["digest"] = digest(interpreted(given, [x])(*point)[0])
    return options
