"""Have Numba run each formula as a tape, and every other backend as the graph that it stands for."""

import hashlib
from collections.abc import Sequence
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from predcp._kernel import linking
from predcp._kernel.formula import Formula
from predcp._kernel.fusing import fused
from predcp._kernel.kernel import Kernel, KernelGradient
from predcp._kernel.tape import FinishedTape


class TapeCall(Op):
    """This is a kernel or its gradient as Numba runs it: single numbers go in and out without an array.

    It runs the tape forwards if `used` is None, and otherwise backwards from those outputs.
    """

    def __init__(self, program: FinishedTape, used: tuple[int, ...] | None) -> None:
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


@node_rewriter([Formula])
def _to_kernel(fgraph: Any, node: Apply) -> list[Variable] | None:
    if isinstance(node.op, Kernel | KernelGradient):
        return None
    return _as_outputs(node, fused(node.op.written_out(node.inputs), node.inputs))


@node_rewriter([Formula])
def _to_graph(fgraph: Any, node: Apply) -> list[Variable]:
    return _as_outputs(node, node.op.written_out(node.inputs))


def _as_outputs(node: Apply, graphs: Sequence[Variable]) -> list[Variable]:
    return [old.type.filter_variable(x) for old, x in zip(node.outputs, graphs, strict=True)]


for _name, _rewrite, _tags, _position in [
    ("kernels", _to_kernel, ["numba"], 0.05),
    ("tape_calls", _to_call, ["numba"], 10.5),  # By then shapes are known, and nothing has been fused.
    ("graphs_in_c", _to_graph, ["fast_run", "cxx_only"], 0.05),  # The others exclude whatever is for C.
    ("graphs", _to_graph, ["jax", "pytorch", "mlx"], 0.05),
]:
    optdb.register(
        f"predcp_{_name}", dfs_rewriter(_rewrite), *_tags, position=_position, overwrite_existing=True
    )


@register_funcify_and_cache_key(TapeCall)
def _in_numba(op: TapeCall, **kwargs: Any) -> tuple[Any, str]:
    key = hashlib.sha256(f"{op.program.digest()}{op.used}{linking.version()}".encode()).hexdigest()
    return linking.forwards(op.program) if op.used is None else linking.backwards(op.program, op.used), key
