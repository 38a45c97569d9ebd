"""Replace a graph by as few kernels as will hold it."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorType, TensorVariable
from pytensor.tensor.shape import Shape, Shape_i

from predcp._backend.sparse_maps import positions
from predcp._kernel.formula import copied
from predcp._kernel.kernel import Kernel
from predcp._kernel.recording import Recorder, performed
from predcp._kernel.tape import Slots, Tape


def fused(
    outputs: Sequence[TensorVariable], inputs: Collection[Variable], largest: float = 2000
) -> list[TensorVariable]:
    """Return the same outputs, with the nodes between them and the inputs made into one kernel.

    A node stays as it is if no tape can hold it, or if it reads an input whose type does not fix its shape.
    So does one that reads an array of more than `largest` elements, for which a compiled loop is quicker.
    What follows such a node goes into a further kernel.
    """
    graph = _Recording(largest)
    for node in toposort(outputs, blockers=inputs):
        graph.add(node)
    for x in outputs:
        graph.export(x)
    new = {x: x for x in inputs} | graph.constants
    for _, stage in sorted(graph.stages.items()):
        if stage.outputs:
            new |= zip(
                stage.outputs, stage.applied(copied(list(stage.inputs), new), graph.constants), strict=True
            )
    return copied(outputs, new)


class _Stage:
    """This holds one kernel while it is being recorded."""

    def __init__(self) -> None:
        self.tape = Tape()
        self.slots: dict[Variable, Slots] = {}
        self.inputs: dict[Variable, tuple[int, ...]] = {}
        self.outputs: dict[Variable, None] = {}

    def read(self, x: Variable, shape: tuple[int, ...]) -> Slots:
        if x not in self.slots:
            self.slots[x], self.inputs[x] = self.tape.input(shape), shape
        return self.slots[x]

    def applied(
        self, inputs: Sequence[TensorVariable], constants: dict[Variable, Any]
    ) -> list[TensorVariable]:
        """Return the outputs, from a kernel that takes and gives double precision."""
        free = {x: pt.tensor(shape=shape, dtype="float64") for x, shape in self.inputs.items()}
        inner = copied(list(self.outputs), constants | {x: y.astype(x.dtype) for x, y in free.items()})
        inner = [
            pt.specify_shape(y, self.slots[x].shape).astype("float64")
            for x, y in zip(self.outputs, inner, strict=True)
        ]
        op = Kernel(list(free.values()), inner, self.tape.finished([self.slots[x] for x in self.outputs]))
        found = op(
            *(
                pt.specify_shape(x, y.type.shape).astype("float64")
                for x, y in zip(inputs, free.values(), strict=True)
            )
        )
        return [y.astype(x.dtype) for x, y in zip(self.outputs, found, strict=False)]


class _Recording:
    """This gives each node to the first stage that has its inputs."""

    def __init__(self, largest: float) -> None:
        self.largest = largest
        self.stages: dict[int, _Stage] = defaultdict(_Stage)
        self.constants: dict[Variable, Constant] = {}
        self._first_stage: dict[Variable, int] = {}
        self._recorded: dict[Variable, _Stage] = {}

    def add(self, node: Apply) -> None:
        inputs = [self.constants.get(x, x) for x in node.inputs]
        shapes = {x: self._shape(x) for x in inputs if not isinstance(x, Constant)}
        number = max((self._first_stage.get(x, 0) for x in shapes), default=0)
        if None not in shapes.values() and (not shapes or isinstance(node.op, Shape | Shape_i)):
            values = performed(node, [positions(shapes[x]) if x in shapes else x.data for x in inputs])
            self.constants |= {x: x.type.make_constant(y) for x, y in zip(node.outputs, values, strict=True)}
            return
        stage, output = self.stages[number], node.outputs[0]
        fits = None not in shapes.values() and len(node.outputs) == 1 and isinstance(output.type, TensorType)
        fits = fits and all(
            math.prod(shapes[x] if x in shapes else np.shape(x.data)) <= self.largest for x in inputs
        )
        rule = fits and Recorder(stage.tape).rule(node, [shapes.get(x) for x in inputs])
        for x in shapes:
            if not rule or self._recorded.get(x) is not stage:
                self.export(x)
        if rule:
            stage.slots[output] = rule(*(stage.read(x, shapes[x]) if x in shapes else x.data for x in inputs))
            self._recorded[output] = stage
        elif any(self._recorded.get(x) is stage for x in shapes):
            number += 1
        self._first_stage |= dict.fromkeys(node.outputs, number)

    def export(self, x: Variable) -> None:
        if x in self._recorded:
            self._recorded[x].outputs[x] = None

    def _shape(self, x: Variable) -> Any:
        """Return None if it is not known."""
        if x in self._recorded:
            return self._recorded[x].slots[x].shape
        return x.type.shape if isinstance(x.type, TensorType) and None not in x.type.shape else None
