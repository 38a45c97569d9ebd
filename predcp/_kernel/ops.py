"""The ops of a tape and of its gradient.

Numba runs the tape. For other backends, for batches and for second derivatives, each op turns back into the
graph that the tape was recorded from.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from predcp._kernel import linking
from predcp._kernel.formula import Formula, used_cotangents, write_out
from predcp._kernel.tape import Program


class Kernel(Formula):
    """Its last output is the tape's slots, which only the gradient reads, and only under Numba."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], program: Program) -> None:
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


class TapeCall(Op):
    """This is a kernel or its gradient as Numba runs it: single numbers go in and out without an array.

    It runs the tape forwards if `used` is None, and otherwise backwards from those outputs.
    """

    def __init__(self, program: Program, used: tuple[int, ...] | None) -> None:
        self.program, self.used = program, used

    def __str__(self) -> str:
        return "Kernel" if self.used is None else "KernelGradient"

    def make_node(self, *inputs: Variable) -> Apply:
        places = self.program.outputs if self.used is None else self.program.inputs
        outputs = [ps.float64() if x.is_single else pt.tensor(shape=x.shape, dtype="float64") for x in places]
        return Apply(self, inputs, [*outputs, pt.dvector()] if self.used is None else outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        raise NotImplementedError("Only Numba runs a tape.")

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False


@node_rewriter([Kernel, KernelGradient])
def _to_call(fgraph: Any, node: Apply) -> list[Variable]:
    if isinstance(op := node.op, Kernel):
        call, slots, given, places = TapeCall(op.program, None), [], node.inputs, list(op.program.inputs)
    else:
        call, slots, given = (
            TapeCall(op.kernel.program, op.used),
            node.inputs[:1],
            node.inputs[-len(op.used) :],
        )
        places = [call.program.outputs[k] for k in op.used]
    given = [
        pt.scalar_from_tensor(pt.specify_shape(x, place.shape).squeeze()) if place.is_single else x
        for x, place in zip(given, places, strict=True)
    ]
    return [
        pt.atleast_Nd(pt.tensor_from_scalar(x), n=old.ndim) if x.type == ps.float64 else x
        for x, old in zip(call.make_node(*slots, *given).outputs, node.outputs, strict=True)
    ]


write_out("kernel_in_numba", lambda op: isinstance(op, Kernel | KernelGradient), "numba")
optdb.register("predcp_tape_calls", dfs_rewriter(_to_call), "numba", position=10.5, overwrite_existing=True)
# These are two entries, because the other backends exclude whatever is for C.
write_out("kernel_in_c", lambda op: False, "fast_run", "cxx_only")
write_out("kernel_in_others", lambda op: False, "jax", "pytorch", "mlx")


@register_funcify_and_cache_key(TapeCall)
def _in_numba(op: TapeCall, **kwargs: Any) -> tuple[Any, str]:
    key = hashlib.sha256(f"{op.program.digest()}{op.used}{linking.version()}".encode()).hexdigest()
    return linking.forwards(op.program) if op.used is None else linking.backwards(op.program, op.used), key
