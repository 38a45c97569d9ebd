"""Call the machine from a graph that Numba compiles.

The call is written in LLVM's own terms, which leaves Numba little to optimise.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.link.numba.dispatch.basic import numba_njit

from predcp._backend.compiling import source_hash, symbol_of
from predcp._kernel import machine
from predcp._kernel.tape import FinishedTape, Place

_RESIZED = "A variable has changed its shape since the model was compiled. Compile or sample it again."
_MIXED = "A density and its gradient must be compiled by the same backend."


def version() -> str:
    return source_hash(machine, sys.modules[__name__])


def forwards(program: FinishedTape) -> Callable[..., Any]:
    """Return a Numba function from the inputs to the outputs and the slots."""
    code, indices, constants, size = program[:4]
    call = _caller(program, program.inputs, [*program.outputs, Place(0, (3 * size,))], False)

    @numba_njit
    def kernel(*inputs: Any) -> Any:
        values = np.empty(3 * size)
        return call(code, indices, constants, values, values, inputs)

    return kernel


def backwards(program: FinishedTape, used: Sequence[int]) -> Callable[..., Any]:
    """Return a Numba function from the slots and some cotangents to the gradient."""
    code, indices, constants, size = program[:4]
    call = _caller(program, [program.outputs[k] for k in used], program.inputs, True)

    @numba_njit
    def kernel_gradient(*arguments: Any) -> Any:
        return call(code, indices, constants, arguments[0], np.empty(size), arguments)

    return kernel_gradient


def _caller(program: FinishedTape, given: Sequence[Place], wanted: Sequence[Place], is_gradient: bool) -> Any:
    """Make f(code, indices, constants, values, results, arrays), which returns views of the results.

    The last few arrays are those that are `given`. A single number, given or wanted, is a scalar.
    """
    symbol = symbol_of(machine.run, machine.SIGNATURE, version(), **machine.OPTIONS)
    kinds = [types.float64 if x.is_single else types.Array(types.float64, len(x.shape), "C") for x in wanted]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def opened(kind: Any, array: Any) -> Any:
            return context.make_array(kind)(context, builder, array)

        def require(length: Any, expected: int, message: str) -> None:
            with cgutils.if_unlikely(builder, builder.icmp_signed("!=", length, number(expected))):
                context.call_conv.return_user_exc(builder, ValueError, (message,))

        def table(entries: list[Any]) -> Any:
            place = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, entries))
            return builder.bitcast(place, entries[0].type.as_pointer())

        number = context.get_value_type(types.intp)
        code, indices, constants, values, results = map(opened, signature.args[:5], arguments[:5])
        require(values.nitems, 3 * program.size, _MIXED)
        layout, addresses = list[Any](), []
        arrays = [*zip(signature.args[5], cgutils.unpack_tuple(builder, arguments[5]), strict=True)]
        for (kind, x), place in zip(arrays[-len(given) :], given, strict=True):
            shape = () if place.is_single else place.shape
            layout += map(number, (place.first, math.prod(shape), len(shape)))
            addresses.append(opened(kind, x).data if shape else cgutils.alloca_once_value(builder, x))
            for axis, expected in enumerate(shape):
                require(length := builder.extract_value(opened(kind, x).shape, axis), expected, _RESIZED)
                layout += [
                    length,
                    builder.sdiv(builder.extract_value(opened(kind, x).strides, axis), number(8)),
                ]
        passed = [code.data, number(len(program.code)), indices.data, constants.data, values.data]
        passed += [number(program.size), results.data, number(int(is_gradient))]
        passed += [table(layout), table(addresses), number(len(given))]
        function = ir.FunctionType(ir.VoidType(), [x.type for x in passed])
        builder.call(cgutils.get_or_insert_function(builder.module, function, symbol), passed)

        def result(kind: Any, first: int, shape: tuple[int, ...]) -> Any:
            start = builder.gep(results.data, [number(first)])
            if kind == types.float64:
                return builder.load(start)
            view = context.make_array(kind)(context, builder)
            strides = [number(8 * math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
            form = {"shape": [*map(number, shape)], "strides": strides, "itemsize": number(8)}
            context.populate_array(view, data=start, meminfo=results.meminfo, **form)
            context.nrt.incref(builder, kind, value := view._getvalue())
            return value

        found = [result(kind, *place) for kind, place in zip(kinds, wanted, strict=True)]
        return context.make_tuple(builder, signature.return_type, found) if len(found) > 1 else found[0]

    @intrinsic
    def call(
        typing: Any, code: Any, indices: Any, constants: Any, values: Any, results: Any, arrays: Any
    ) -> Any:
        returned = types.Tuple(kinds) if len(kinds) > 1 else kinds[0]
        return returned(code, indices, constants, values, results, arrays), generate

    return call
