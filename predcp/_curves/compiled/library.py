"""Call the compiled sum over rows, and its tables, by name from a graph."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

from predcp._backend.compiling import source_hash, symbol_of
from predcp._curves.compiled import chebyshev, interpolation, points, surface, vectors
from predcp._curves.compiled.interpolation import (
    FEW_ROWS,
    MOST_NODES,
    POINT_SIZE,
    SCRATCH_FIXED,
    STATE_FIXED,
    STATE_PER_ROW,
)
from predcp._likelihood.row_kl import RowKL

_TABLES: dict[int, tuple[RowKL, np.ndarray, np.ndarray]] = {}
"""The key is the address of the surface. Compiled code reads these for as long as the process lives."""
_STEP = 1e-30
"""The step is imaginary, so that a slope needs no difference."""


def version() -> str:
    return source_hash(chebyshev, interpolation, points, surface, vectors, sys.modules[__name__])


def forward(shape: type[RowKL]) -> Callable[..., Any]:
    """Return a Numba function from log τ, the weights, log size, location and v to three logs and a state."""
    kernel = vectors.by_name(_compiled(interpolation.forward, interpolation.FORWARD), *_tables(shape))

    @numba_njit
    def sum_over_rows(log_tau: Any, weight: Any, log_size: Any, location: Any, v: Any) -> Any:
        given, count = _with_steps(weight, log_size, location, v), len(weight)
        results, room = (np.empty(()), np.empty(()), np.empty(())), count if count <= FEW_ROWS else MOST_NODES
        while True:
            state = np.empty(STATE_FIXED + STATE_PER_ROW * count + POINT_SIZE * room)
            kernel((log_tau.item(), *given, room, state, np.empty(SCRATCH_FIXED), *results))
            if room == count or results[0].item() != -np.inf:
                return (*results, state)
            room = count

    return sum_over_rows


def backward(wanted: tuple[int, ...]) -> Callable[..., Any]:
    """Return a Numba function from those inputs, the state and three cotangents to the wanted gradients."""
    names = ["log_tau", "weight", "log_size", "location", "v"]
    rooms = "".join(
        f"np.empty({x}.shape), " if k in wanted else "scratch[-1:], " for k, x in enumerate(names)
    )
    source = f"""
def gradient_over_rows({", ".join(names)}, state, a, b, c):
    if len(state) < {STATE_FIXED} + {STATE_PER_ROW} * len(weight):
        raise ValueError("A PredCP density and its gradient must be compiled by the same backend.")
    scratch = np.empty({SCRATCH_FIXED} + len(weight))
    rooms = {rooms}
    given = with_steps(weight, log_size, location, v)
    kernel((*given, state, a.item(), b.item(), c.item(), *rooms, scratch, {sum(1 << k for k in wanted)}))
    return {", ".join(f"rooms[{k}]" for k in wanted)}
"""
    kernel = vectors.by_name(_compiled(interpolation.backward, interpolation.BACKWARD))
    scope = {"np": np, "kernel": kernel, "with_steps": _with_steps}
    return numba_njit(compile_numba_function_src(source, "gradient_over_rows", scope))


@vectors.inner
def _with_steps(weight: Any, log_size: Any, location: Any, v: Any) -> tuple[Any, ...]:
    count, whole = len(weight), np.ascontiguousarray
    for size in (log_size.size, location.size, v.size):
        if size != 1 and size != count:
            raise ValueError("The parts of a reference have different numbers of rows.")
    steps = int(log_size.size > 1), int(location.size > 1), int(v.size > 1)
    return whole(weight), count, whole(log_size), steps[0], whole(location), steps[1], whole(v), steps[2]


def _compiled(function: Callable[..., None], signature: Any) -> str:
    add_symbol(points.BEYOND, ctypes.cast(_beyond_the_table, ctypes.c_void_p).value)
    return symbol_of(function, signature, version(), **vectors.OPTIONS)


@cache
def _tables(shape: type[RowKL]) -> tuple[str, ...]:
    arrays = surface.fitted(shape())
    _TABLES[arrays[0].ctypes.data] = shape(), *arrays
    symbols = tuple(f"predcp_{shape.__name__}_{part}" for part in ("surface", "coefficients"))
    for symbol, array in zip(symbols, arrays, strict=True):
        add_symbol(symbol, array.ctypes.data)
    return symbols


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t, ctypes.c_double)
@np.errstate(all="ignore")
def _beyond_the_table(table: int, address: Any, count: int, log_tau: float) -> None:
    shape, found, _ = _TABLES[table]
    every = np.ctypeslib.as_array(address, (count * POINT_SIZE,)).view(points.POINT)
    far = np.flatnonzero(every["location"] < found["location"]["low"])
    steps = 1j * _STEP * np.eye(2)[..., None]
    log_g, elasticity = shape.evaluate(
        every["location"][far] + steps[0], log_tau + np.log(every["v"][far]) + steps[1]
    )
    every["g"][far], every["h"][far] = log_g[0].real, np.log(elasticity[0].real)
    for name, values in [("g", log_g.imag), ("e", elasticity.imag / elasticity.real)]:
        every[f"{name}_by_location"][far], every[f"{name}_by_log_s"][far] = values / _STEP
