"""Inspect, copy and evaluate PyTensor graphs."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pymc.data import MinibatchOp
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import collect_default_updates, resolve_shapes
from pytensor.compile.mode import Mode
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.traversal import ancestors, graph_inputs, toposort, walk
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.type import TensorType
from pytensor.xtensor.basic import TensorFromXTensor
from pytensor.xtensor.type import XTensorType

from predcp._backend.interpreter import Program

INTERPRETED = Mode(linker="py", optimizer="fast_compile")
"""This mode is for graphs that PyMC itself compiles. `interpreted` runs ours with far less to prepare."""


def is_random_variable(variable: Any) -> bool:
    if not isinstance(variable, Variable) or variable.owner is None:
        return False
    return isinstance(variable.owner.op, MeasurableOp) and not isinstance(variable.owner.op, MinibatchOp)


def has_named_axes(outputs: Iterable[Variable]) -> bool:
    """Return whether the graphs compute with `pymc.dims`, beyond reading one of its data containers."""
    return any(x.owner and isinstance(x.type, XTensorType) for x in ancestors(outputs))


def freeze(output: Variable, stop: Callable[[Variable], bool] = is_random_variable) -> Variable:
    """Replace each data container by its present value, and each minibatch by all of its data.

    A prior that read live data would change under `pm.set_data`, and PyMC would then draw it afresh when
    predicting. The variables where `stop` holds are kept as they are, because they belong to the model.
    """

    def present_value(variable: Variable) -> Variable | None:
        if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType):
            return variable.type.make_constant(variable.get_value())
        unnamed = variable.owner and isinstance(variable.owner.op, TensorFromXTensor)
        if unnamed and isinstance(container := variable.owner.inputs[0], SharedVariable):
            return variable.type.make_constant(container.get_value())
        if variable.owner and isinstance(variable.owner.op, MinibatchOp):
            return freeze(variable.owner.inputs[variable.index], stop)
        return None

    return substitute(output, present_value, stop)


def substitute(
    output: Variable,
    stand_in: Callable[[Variable], Variable | None],
    stop: Callable[[Variable], bool] = is_random_variable,
) -> Variable:
    """Copy a graph with each variable that has a stand-in replaced, looking no further up than `stop`."""
    return substitute_all([output], stand_in, stop)[0]


def substitute_all(
    outputs: Sequence[Variable],
    stand_in: Callable[[Variable], Variable | None],
    stop: Callable[[Variable], bool] = is_random_variable,
) -> list[Variable]:
    """Do as `substitute` does to several graphs in one pass, so that the copies share what they shared."""
    new: dict[Variable, Variable] = {}

    def inputs_to_visit(variable: Variable) -> list[Variable]:
        if (replacement := stand_in(variable)) is not None:
            new[variable] = replacement
        elif variable.owner and not stop(variable):
            inner.add(variable.owner)
            return variable.owner.inputs
        return []

    inner: set[Apply] = set()
    edge = [x for x in list(walk(outputs, inputs_to_visit)) if x in new or x.owner not in inner]
    for node in toposort(outputs, blockers=edge):
        if any(x in new for x in node.inputs):
            copy = node.clone_with_new_inputs([new.get(x, x) for x in node.inputs], strict=False)
            for old, made in zip(node.outputs, copy.outputs, strict=True):
                new.setdefault(old, made)
    return [new.get(x, x) for x in outputs]


def is_fixed(variable: Variable) -> bool:
    """Return whether a frozen graph has one value."""
    return all(
        isinstance(x, Constant) or (x.owner is not None and not is_random_variable(x))
        for x in ancestors([variable])
    )


def reader_of(source: Variable) -> Callable[[Variable], bool]:
    """Return a test of whether a graph reads the source. It visits each node only once over all calls."""
    known = {source: True}

    def reads(x: Variable) -> bool:
        stack = [x]
        while stack:
            y = stack.pop()
            inputs = y.owner.inputs if y.owner and y not in known else []
            if unknown := [z for z in inputs if z not in known]:
                stack += [y, *unknown]
            else:
                known.setdefault(y, any(known[z] for z in inputs))
        return known[x]

    return reads


def evaluate(variable: Variable) -> Any:
    """Return the present value of a graph without inputs. Its random variables are drawn, with seed 0."""
    return variable.data if isinstance(variable, Constant) else interpreted([], [variable])()[0]


class interpreted:
    """This is a function from the values of `given` to a list of the outputs, with nothing compiled.

    Other random variables are drawn afresh at each call, starting from seed 0. The model's own generators
    are left as they were.
    """

    def __init__(self, given: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        symbols = {x: x.type() for x in given if x.owner or isinstance(x, Constant)}
        if symbols:
            outputs = substitute_all(outputs, symbols.get, stop=lambda _: False)
        if any(map(_needs_rewriting, ancestors(outputs))):
            graph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False, copy_orphans=False)
            with pytensor.config.change_flags(cxx=""):
                INTERPRETED.optimizer.rewrite(graph)
            outputs = graph.outputs
        self._inputs, self._count = [symbols.get(x, x) for x in given], len(outputs)
        self._shared = [x for x in graph_inputs(outputs) if isinstance(x, SharedVariable)]
        is_random = any(isinstance(x.type, RandomType) for x in self._shared)
        updates = collect_default_updates(outputs, inputs=self._inputs) if is_random else {}
        self._program = Program([*outputs, *updates.values()], as_compiled=True)
        self._generators: dict[Variable, Any] = dict.fromkeys(updates)
        self.seed(0)

    def seed(self, seed: Any) -> None:
        """Start the draws again from this seed."""
        if self._generators:
            fresh = np.random.default_rng(seed).spawn(len(self._generators))
            self._generators = dict(zip(self._generators, fresh, strict=True))

    def __call__(self, *values: Any) -> list[Any]:
        known = {x: x.get_value(borrow=True) for x in self._shared} | self._generators
        for x, value in zip(self._inputs, values, strict=True):
            known[x] = _copied(x.type.filter(value, allow_downcast=True))  # The caller may write over it.
        with np.errstate(all="ignore"):
            found = self._program(known)
        self._generators = dict(zip(self._generators, found[self._count :], strict=True))
        return [_copied(value) for value in found[: self._count]]


def _copied(value: Any) -> Any:
    return np.array(value, order="C") if isinstance(value, np.ndarray | np.generic) else value


def _needs_rewriting(x: Variable) -> bool:
    """Return whether x has named axes to lower, or is a sum of exponentials that could overflow."""
    if x.owner is None or isinstance(x.type, XTensorType):
        return isinstance(x.type, XTensorType)
    is_sum = isinstance(x.owner.op, Sum) or _scalar_op(x) == ps.add
    return is_sum and all(_scalar_op(y) == ps.exp for y in x.owner.inputs)


def _scalar_op(x: Variable) -> Any:
    return getattr(x.owner.op, "scalar_op", None) if x.owner else None


@contextmanager
def initial_values_aside(model: Any) -> Iterator[dict[Variable, Any]]:
    """Remove a model's initial values for a while, since PyMC will not copy a model that has any."""
    starts = {x: start for x, start in model.rvs_to_initial_values.items() if start is not None}
    try:
        for x in starts:
            model.set_initval(x, None)
        yield starts
    finally:
        model.rvs_to_initial_values.update(starts)


def known_shape(variable: Variable) -> tuple[int | None, ...]:
    """Return the shape as it is now, with None for a length that only a value could tell."""
    return tuple(_length(variable, axis) for axis in range(variable.type.ndim))


def _length(x: Variable, axis: int) -> int | None:
    """Follow the axis up through the commonest ops, since PyTensor's inference copies the whole graph."""
    while x.type.shape[axis] is None and x.owner and isinstance(x.type, TensorType):
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, Elemwise | ViewOp):
            x = next(y for y in reversed(inputs) if y.type.shape[axis] != 1)
        elif isinstance(op, DimShuffle):
            x, axis = inputs[0], op.new_order[axis]
        elif isinstance(op, AdvancedSubtensor) and tuple(op.idx_list) == (0,) and inputs[1].dtype != "bool":
            x, axis = (inputs[1], axis) if axis < inputs[1].ndim else (inputs[0], axis - inputs[1].ndim + 1)
        elif isinstance(op, RandomVariable) and getattr(inputs[1].type, "shape", None) == (x.ndim,):
            return int(evaluate(size)[axis]) if is_fixed(size := freeze(inputs[1])) else _inferred(x, axis)
        else:
            break
    if isinstance(x, SharedVariable):
        return int(x.get_value(borrow=True).shape[axis])
    return _inferred(x, axis) if x.type.shape[axis] is None else x.type.shape[axis]


def _inferred(x: Variable, axis: int) -> int | None:
    length = freeze(resolve_shapes([x.shape[axis]])[0])
    return int(evaluate(length)) if is_fixed(length) else None


def parents(outputs: Iterable[Variable]) -> list[Variable]:
    """Return the nearest random variables that some graphs read."""
    reached = walk(outputs, lambda x: x.owner.inputs if x.owner and not is_random_variable(x) else [])
    return list(dict.fromkeys(filter(is_random_variable, reached)))


@contextmanager
def quietly() -> Iterator[None]:
    """Let nothing compile or warn while a model is simulated."""
    flags = pytensor.config.change_flags(mode=INTERPRETED, cxx="")
    with flags, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield
