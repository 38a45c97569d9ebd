"""Write in LLVM's own terms the few steps that Numba would not vectorise, or cannot spell."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
"""Dividing by zero raises nothing, and a NaN stays one."""

inner = partial(numba.njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
"""This compiles a function that only compiled code calls."""

_ROUNDER, _LOG_2 = 1.5 * 2**52, math.log(2)
_TAYLOR = tuple(1 / math.factorial(k) for k in reversed(range(12)))


@inner
def exp(x: float) -> float:
    """Return exp(x), to 1e-13 for |x| ≤ 700. Unlike the library's, it can be vectorised."""
    rounded = np.float64(x * (1 / _LOG_2) + _ROUNDER)  # Its last bits are the nearest power of 2.
    rest, value = x - (rounded - _ROUNDER) * _LOG_2, 0.0
    for term in _TAYLOR:
        value = value * rest + term
    return value * np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)


LANES = 4
"""`accumulate` adds to so many numbers."""


class _Pack(types.Type):
    """A pack is several numbers, which the processor handles at once."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"predcp.Pack({width})")


@register_model(_Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: _Pack) -> None:
        super().__init__(manager, pack, ir.VectorType(ir.DoubleType(), pack.width))


def _address(builder: Any, numbers: Any, start: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(numbers, [start]), kind.as_pointer())


def _lanes(builder: Any, pack: Any, which: Iterable[int]) -> Any:
    lanes = list(which)
    return builder.shuffle_vector(pack, pack, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def loader(width: int) -> Any:
    """Make f(numbers, start), which reads a pack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(builder, arguments[0], arguments[1], kind), align=8)

    @intrinsic
    def load(typing: Any, numbers: Any, start: Any) -> Any:
        return _Pack(width)(numbers, types.intp), generate

    return load


@intrinsic
def store(typing: Any, numbers: Any, start: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        numbers, start, pack = arguments
        builder.store(pack, _address(builder, numbers, start, pack.type), align=8)

    return types.void(numbers, types.intp, pack), generate


@intrinsic
def accumulate(typing: Any, numbers: Any, start: Any, pack: Any) -> Any:
    """Add all of a pack to `LANES` numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        numbers, start, pack = arguments
        while (half := pack.type.count // 2) >= LANES:
            pack = builder.fadd(*(_lanes(builder, pack, range(k, k + half)) for k in (0, half)))
        address = _address(builder, numbers, start, pack.type)
        builder.store(builder.fadd(builder.load(address, align=8), pack), address, align=8)

    return types.void(numbers, types.intp, pack), generate


def _fused(operation: str) -> Any:
    """Make f(a, b, c), which is a·b and then the operation with c. Each is a pack or a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        a, b, c = (
            x
            if x.type == kind
            else _lanes(builder, builder.insert_element(kind(None), x, _FIRST), [0] * kind.count)
            for x in arguments
        )
        return getattr(builder, operation)(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    @intrinsic
    def function(typing: Any, a: Any, b: Any, c: Any) -> Any:
        packs = [x for x in (a, b, c) if isinstance(x, _Pack)]
        return (packs[0](a, b, c), generate) if packs else None

    return function


_FIRST = ir.IntType(32)(0)
times_plus, times_minus = _fused("fadd"), _fused("fsub")


def view(record: np.dtype | None = None) -> Any:
    """Make f(numbers, n), which gives record n of those that the memory holds, or the numbers from n on."""
    kind = types.CPointer(types.float64) if record is None else numba.from_dtype(record)
    size = 1 if record is None else record.itemsize // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, n = arguments
        start = builder.gep(numbers, [builder.mul(n, n.type(size))])
        return builder.bitcast(start, context.get_value_type(kind))

    @intrinsic
    def function(typing: Any, numbers: Any, n: Any) -> Any:
        return kind(numbers, types.intp), generate

    return function


def by_name(symbol: str, *data: str) -> Any:
    """Make f(arguments), which calls a C function with the addresses of some `data` and then the arguments.

    An array goes as the address of its numbers. Symbols are looked up when the code is loaded, so it can
    be cached.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        known = builder.module.globals
        values = [known.get(name) or ir.GlobalVariable(builder.module, ir.IntType(8), name) for name in data]
        for kind, x in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True):
            is_array = isinstance(kind, types.Array)
            values.append(context.make_array(kind)(context, builder, x).data if is_array else x)
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in values])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), values)

    @intrinsic
    def function(typing: Any, arguments: Any) -> Any:
        return types.void(arguments), generate

    return function
