"""Cut a PyTensor graph loose from the data containers that it reads."""

from collections.abc import Callable
from typing import Any

from pymc.data import MinibatchOp
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import resolve_shapes
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

INTERPRETED = Mode(linker="py", optimizer="fast_compile")
"""Runs a graph through NumPy, with nothing to compile."""


def is_random_variable(variable: Any) -> bool:
    if not isinstance(variable, Variable) or variable.owner is None:
        return False
    return isinstance(variable.owner.op, MeasurableOp) and not isinstance(variable.owner.op, MinibatchOp)


def freeze(output: Variable, stop: Callable[[Variable], bool] = is_random_variable) -> Variable:
    """Replace each data container by its present value, and each minibatch by all of its data.

    A prior that read live data would change under `pm.set_data`, and PyMC would then draw it afresh when
    predicting. The variables where `stop` holds are kept as they are, because they belong to the model.
    """
    kept = {variable for variable in ancestors([output]) if stop(variable)}
    new: dict[Variable, Variable] = {}
    if isinstance(output, SharedVariable):
        return _snapshot(output)
    for node in toposort([output], blockers=kept):
        inputs = [new[x] if x in new else new.setdefault(x, _snapshot(x)) for x in node.inputs]
        if isinstance(node.op, MinibatchOp):
            new.update(zip(node.outputs, inputs, strict=True))
        elif any(x is not old for x, old in zip(inputs, node.inputs, strict=True)):
            new.update(
                zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True)
            )
    return new.get(output, output)


def is_fixed(variable: Variable) -> bool:
    """Whether a frozen graph has one value."""
    return all(
        isinstance(x, Constant) or (x.owner is not None and not is_random_variable(x))
        for x in ancestors([variable])
    )


def evaluate(variable: Variable) -> Any:
    return compile_graph([], variable, mode=INTERPRETED, random_seed=0)()


def known_shape(variable: Variable) -> tuple[int | None, ...]:
    """The shape as it is now, with None for a length that only a value could tell."""
    if None not in variable.type.shape:
        return variable.type.shape
    lengths = [freeze(length) for length in resolve_shapes(list(variable.shape))]
    return tuple(int(evaluate(length)) if is_fixed(length) else None for length in lengths)


def _snapshot(variable: Variable) -> Variable:
    if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType):
        return variable.type.make_constant(variable.get_value())
    return variable
