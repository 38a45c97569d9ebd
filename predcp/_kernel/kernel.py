"""The ops of a tape and of its gradient.

They are never in a model's own graph, so no stored model holds a tape. For batches and for second
derivatives, each turns back into the graph that the tape was recorded from.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable

from predcp._kernel.formula import Formula, used_cotangents
from predcp._kernel.tape import FinishedTape


class Kernel(Formula):
    """Its last output is the tape's slots, which only the gradient reads, and only under Numba."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], program: FinishedTape
    ) -> None:
        super().__init__(inputs, [*outputs, pt.dvector().type.make_constant(np.zeros(0))])
        self.program, self._gradients = program, dict[tuple[int, ...], KernelGradient]()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(
            self, [*map(pt.as_tensor, inputs)], [*(x.type() for x in self.outputs[:-1]), pt.dvector()]
        )

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if (used := used_cotangents(cotangents[:-1])) not in self._gradients:
            self._gradients[used] = KernelGradient(self, used)
        given = (cotangents[k].astype("float64") for k in used)
        return self._gradients[used](outputs[-1], *inputs, *given, return_list=True)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[*[True] * (len(self.outputs) - 1), False] for _ in self.inputs]


class KernelGradient(Formula):
    """This maps a kernel's slots, its inputs and the cotangents of its `used` outputs to its gradient."""

    def __init__(self, kernel: Kernel, used: tuple[int, ...]) -> None:
        self.kernel, self.used = kernel, used
        self.inputs = [
            pt.dvector(),
            *kernel.inputs,
            *(pt.tensor(shape=(None,) * kernel.outputs[k].ndim, dtype="float64") for k in used),
        ]

    @cached_property
    def outputs(self) -> list[Variable]:  # type: ignore[override]
        """Under Numba this graph is never needed."""
        return self.kernel.slopes(self.used, self.inputs[1 + len(self.kernel.inputs) :])

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [*map(pt.as_tensor, inputs)], [x.type() for x in self.kernel.inputs])

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False
