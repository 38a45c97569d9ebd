"""Cut a PyTensor graph loose from the data containers that it reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import resolve_shapes
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable, clone
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.xtensor.basic import TensorFromXTensor
from pytensor.xtensor.type import XTensorType

INTERPRETED = Mode(linker="py", optimizer="fast_compile")
"""Runs a graph through NumPy, with nothing to compile."""

_PLAIN = Elemwise, DimShuffle, Alloc, MakeVector, Reshape, Shape, SpecifyShape, Subtensor, AdvancedSubtensor


def is_random_variable(variable: Any) -> bool:
    if not isinstance(variable, Variable) or variable.owner is None:
        return False
    return isinstance(variable.owner.op, MeasurableOp) and not isinstance(variable.owner.op, MinibatchOp)


def has_named_axes(outputs: Iterable[Variable]) -> bool:
    """Whether the graphs compute with `pymc.dims`. To read one of its data containers is not to."""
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
    new: dict[Variable, Variable] = {}

    def inputs_to_visit(variable: Variable) -> list[Variable]:
        if (replacement := stand_in(variable)) is not None:
            new[variable] = replacement
        elif variable.owner and not stop(variable):
            inner.add(variable.owner)
            return variable.owner.inputs
        return []

    inner: set[Apply] = set()
    edge = [x for x in list(walk([output], inputs_to_visit)) if x in new or x.owner not in inner]
    for node in toposort([output], blockers=edge):
        if any(x in new for x in node.inputs):
            copy = node.clone_with_new_inputs([new.get(x, x) for x in node.inputs], strict=False)
            new = dict(zip(node.outputs, copy.outputs, strict=True)) | new
    return new.get(output, output)


def is_fixed(variable: Variable) -> bool:
    """Whether a frozen graph has one value."""
    return all(
        isinstance(x, Constant) or (x.owner is not None and not is_random_variable(x))
        for x in ancestors([variable])
    )


def reader_of(source: Variable) -> Callable[[Variable], bool]:
    """A test of whether a graph reads the source, which visits each node only once over all calls."""
    known = {source: True}

    def reads(x: Variable) -> bool:
        if x not in known:
            for node in toposort([x], blockers=known):
                found = any(known.get(y, False) for y in node.inputs)
                known.update({y: found or y is source for y in node.outputs})
        return known.get(x, False)

    return reads


def evaluate(variable: Variable) -> Any:
    if isinstance(variable, Constant):
        return variable.data
    if variable.owner is None or not all(map(_is_plain, toposort([variable]))):
        return compile_graph([], variable, mode=INTERPRETED, random_seed=0)()
    # Compiling, even for the interpreter, takes far longer than running these few nodes does.
    (copy,) = clone([], [variable], copy_inputs=False)[1]
    cells = {x: [getattr(x, "data", None)] for x in ancestors([copy])}
    with np.errstate(all="ignore"):
        for node in toposort([copy]):
            node.op.make_thunk(node, cells, {x: [False] for x in node.outputs}, [], impl="py")()
    return np.array(cells[copy][0])


def _is_plain(node: Apply) -> bool:
    known = isinstance(node.op, _PLAIN) and len(node.outputs) == 1
    return known and all(x.owner or isinstance(x, Constant) for x in node.inputs)


@contextmanager
def initial_values_aside(model: Any) -> Iterator[dict[Variable, Any]]:
    """PyMC will not copy a model that has initial values. Its own transforms set them aside like this."""
    starts = {x: start for x, start in model.rvs_to_initial_values.items() if start is not None}
    try:
        for x in starts:
            model.set_initval(x, None)
        yield starts
    finally:
        model.rvs_to_initial_values.update(starts)


def known_shape(variable: Variable) -> tuple[int | None, ...]:
    """The shape as it is now, with None for a length that only a value could tell."""
    if None not in variable.type.shape:
        return variable.type.shape
    lengths = [freeze(length) for length in resolve_shapes(list(variable.shape))]
    return tuple(int(evaluate(length)) if is_fixed(length) else None for length in lengths)


def parents(outputs: Iterable[Variable]) -> list[Variable]:
    """The nearest random variables that some graphs read."""
    reached = walk(outputs, lambda x: x.owner.inputs if x.owner and not is_random_variable(x) else [])
    return list(dict.fromkeys(filter(is_random_variable, reached)))


def interpreted(given: Sequence[Variable], outputs: Sequence[Variable]) -> Any:
    """A function from the values of some random variables to the outputs. Any others are drawn."""
    inputs = [x.type() for x in given]
    # A copy, with generators of its own, so that drawing leaves the model's as they were.
    replacements = dict(zip(given, inputs, strict=True))
    for x in ancestors(outputs):
        if isinstance(x, SharedVariable) and isinstance(x.type, RandomType):
            replacements[x] = pt.random.shared_rng(seed=0)
    options = {"on_unused_input": "ignore", "allow_input_downcast": True, "random_seed": 0}
    copies = [substitute(x, replacements.get, stop=lambda _: False) for x in outputs]
    return compile_graph(inputs, copies, mode=INTERPRETED, **options)
