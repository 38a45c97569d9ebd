"""Run a tape of vector instructions forwards for its values, and backwards for their gradient.

A tape works on numbered slots. An instruction is a row (operation, out, n, a, b, entries), which fills the n
slots from `out` on. A negative operand −1 − i is not a slot, but the tape's constant number i.

- An elementwise instruction is y = f(a, b), for n slots from `a` on and from `b` on. Going backwards, it is
  ā += ȳ·∂f/∂a and b̄ += ȳ·∂f/∂b. Unless it is a sum or a product, it stores those derivatives beside y.
- `REPEAT` copies slot `a` n times, and `TOTAL` adds up `entries` slots from `a` on.
- `DENSE` is y = W·x, where x is `entries` slots from `a` on, and W is the constants from `b` on, by column.
- `SPARSE` adds w·(slot j) to slot i, for `entries` pairs (i, j) from place `a` of the indices and weights w
  from constant `b` on. It takes the pairs in order, so j may be a slot that it has filled.
- `UPDATE` is `formula.NormalUpdate`. The indices from place `a` on say where its four operands start.
"""

import math
from enum import IntEnum, auto
from typing import Any

import numba
import numpy as np
from numba import types

OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
WIDTH = 6
"""An instruction is this many integers."""

_inner = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


class Operation(IntEnum):
    REPEAT = auto()
    DENSE = auto()
    SPARSE = auto()
    TOTAL = auto()
    UPDATE = auto()
    ADD = auto()
    MULTIPLY = auto()
    SUBTRACT = auto()
    DIVIDE = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    POWER = auto()
    TANH = auto()
    SOFTPLUS = auto()
    MAXIMUM = auto()
    LESS = auto()
    EQUAL = auto()
    IF = auto()
    """This is a where b is not zero, and otherwise 0, even if a is not finite."""
    HOLD = auto()
    """This is a, with a derivative of 0."""


@_inner
def _elementwise(operation: int, a: float, b: float) -> tuple[float, float, float]:
    """Return f(a, b), ∂f/∂a and ∂f/∂b."""
    if operation == Operation.SUBTRACT:
        return a - b, 1.0, -1.0
    if operation == Operation.DIVIDE:
        y, by_a = a / b, 1 / b
        return y, by_a, -y * by_a
    if operation == Operation.SQRT:
        y = math.sqrt(a)
        return y, 0.5 / y, 0.0
    if operation == Operation.EXP:
        y = math.exp(a)
        return y, y, 0.0
    if operation == Operation.EXPM1:
        return math.expm1(a), math.exp(a), 0.0
    if operation == Operation.LOG:
        return math.log(a), 1 / a, 0.0
    if operation == Operation.LOG1P:
        return math.log1p(a), 1 / (1 + a), 0.0
    if operation == Operation.POWER:
        y = a**b
        return y, b * a ** (b - 1), y * math.log(a) if y != 0 else 0.0
    if operation == Operation.TANH:
        y = math.tanh(a)
        return y, 1 - y * y, 0.0
    if operation == Operation.SOFTPLUS:
        small = math.exp(-abs(a))
        return (a if a > 0 else 0.0) + math.log1p(small), (1.0 if a > 0 else small) / (1 + small), 0.0
    if operation == Operation.MAXIMUM:
        return (a, 1.0, 0.0) if a >= b or a != a else (b, 0.0, 1.0)
    if operation == Operation.LESS:
        return 1.0 if a < b else 0.0, 0.0, 0.0
    if operation == Operation.EQUAL:
        return 1.0 if a == b else 0.0, 0.0, 0.0
    if operation == Operation.IF:
        return (a, 1.0, 0.0) if b != 0 else (0.0, 0.0, 0.0)
    return a, 0.0, 0.0


@_inner
def _update(operands: Any, at: int, values: Any, size: int, out: int, n: int) -> None:
    """Fill n slots with e = t·y·p + sd·z, where p = 1 / (v + t²) and sd = √(v·p), and one with Σ log sd."""
    t, y, v, z = operands[at], operands[at + 1], operands[at + 2], operands[at + 3]
    for i in range(n):
        values[size + out + i] = p = 1 / (values[v + i] + values[t + i] ** 2)
        values[2 * size + out + i] = math.sqrt(values[v + i] * p)
    total, product = 0.0, 1.0
    for i in range(n):
        p, sd = values[size + out + i], values[2 * size + out + i]
        values[out + i] = values[t + i] * p * values[y + i] + sd * values[z + i]
        product *= sd
        if product < 1e-100:  # An sd is at most 1, and at least 1e-162 unless it is 0.
            total, product = total + math.log(product), 1.0
    values[out + n] = total + math.log(product)


@_inner
def _update_backwards(operands: Any, at: int, values: Any, size: int, out: int, n: int, slopes: Any) -> None:
    t, y, v, z = operands[at], operands[at + 1], operands[at + 2], operands[at + 3]
    by_total = slopes[out + n]
    for i in range(n):
        p, sd, by_e = values[size + out + i], values[2 * size + out + i], slopes[out + i]
        spread, estimate = values[t + i], values[y + i]
        by_log_sd = by_total + by_e * sd * values[z + i]
        by_sum = -p * (by_e * spread * p * estimate + by_log_sd / 2)  # This is the slope in v + t².
        slopes[t + i] += by_e * p * estimate + 2 * spread * by_sum
        slopes[y + i] += by_e * p * spread
        slopes[v + i] += by_sum + by_log_sd / (2 * values[v + i])
        slopes[z + i] += by_e * sd


@_inner
def _forwards(code: Any, count: int, indices: Any, constants: Any, values: Any, size: int) -> None:
    """`values` holds the slots, then their derivatives in a, and then those in b."""
    for row in range(0, count * WIDTH, WIDTH):
        operation, out, n = code[row], code[row + 1], code[row + 2]
        a, b, entries = code[row + 3], code[row + 4], code[row + 5]
        x, a = (values, a) if a >= 0 else (constants, -1 - a)
        y, b = (values, b) if b >= 0 else (constants, -1 - b)
        if operation == Operation.ADD:
            for i in range(n):
                values[out + i] = x[a + i] + y[b + i]
        elif operation == Operation.MULTIPLY:
            for i in range(n):
                values[out + i] = x[a + i] * y[b + i]
        elif operation > Operation.MULTIPLY:
            for i in range(n):
                value, by_a, by_b = _elementwise(operation, x[a + i], y[b + i])
                values[out + i], values[size + out + i], values[2 * size + out + i] = value, by_a, by_b
        elif operation == Operation.UPDATE:
            _update(indices, a, values, size, out, n - 1)
        elif operation == Operation.TOTAL:
            total = 0.0
            for j in range(entries):
                total += values[a + j]
            values[out] = total
        else:
            start = values[a] if operation == Operation.REPEAT else 0.0
            for i in range(n):
                values[out + i] = start
            for j in range(entries if operation == Operation.DENSE else 0):
                element = values[a + j]
                for i in range(n):
                    values[out + i] += constants[b + j * n + i] * element
            for j in range(entries if operation == Operation.SPARSE else 0):
                values[indices[a + 2 * j]] += constants[b + j] * values[indices[a + 2 * j + 1]]


@_inner
def _pass_back(slopes: Any, operand: int, out: int, n: int, partials: Any, start: int) -> None:
    """Zero times anything counts as zero, so that a branch which is not taken cannot spoil the gradient."""
    for i in range(n if operand >= 0 else 0):
        slope, partial = slopes[out + i], partials[start + i]
        slopes[operand + i] += slope * partial if (slope != 0) & (partial != 0) else 0.0


@_inner
def _backwards(
    code: Any, count: int, indices: Any, constants: Any, values: Any, size: int, slopes: Any
) -> None:
    """`slopes` holds the derivative in each slot."""
    for row in range((count - 1) * WIDTH, -1, -WIDTH):
        operation, out, n = code[row], code[row + 1], code[row + 2]
        a, b, entries = code[row + 3], code[row + 4], code[row + 5]
        if operation == Operation.ADD:
            for i in range(n if a >= 0 else 0):
                slopes[a + i] += slopes[out + i]
            for i in range(n if b >= 0 else 0):
                slopes[b + i] += slopes[out + i]
        elif operation >= Operation.MULTIPLY:
            by_a, by_b = (values, size + out), (values, 2 * size + out)
            if operation == Operation.MULTIPLY:
                by_a = (values, np.intp(b)) if b >= 0 else (constants, -1 - b)
                by_b = (values, np.intp(a)) if a >= 0 else (constants, -1 - a)
            _pass_back(slopes, a, out, n, *by_a)
            _pass_back(slopes, b, out, n, *by_b)
        elif operation == Operation.UPDATE:
            _update_backwards(indices, a, values, size, out, n - 1, slopes)
        elif operation == Operation.TOTAL:
            total = slopes[out]
            for j in range(entries):
                slopes[a + j] += total
        elif operation == Operation.SPARSE:
            for j in range(entries - 1, -1, -1):
                slopes[indices[a + 2 * j + 1]] += constants[b + j] * slopes[indices[a + 2 * j]]
        elif operation == Operation.REPEAT:
            total = 0.0
            for i in range(n):
                total += slopes[out + i]
            slopes[a] += total
        else:
            for j in range(entries):
                total = 0.0
                for i in range(n):
                    total += constants[b + j * n + i] * slopes[out + i]
                slopes[a + j] += total


@_inner
def _load(layout: Any, addresses: Any, count: int, slots: Any) -> None:
    """Copy arrays into slots. Each has a first slot, size and dimensions, and lengths with strides."""
    at = 0
    for k in range(count):
        first, n, dimensions, source = layout[at], layout[at + 1], layout[at + 2], addresses[k]
        for i in range(n):
            rest, place = i, 0
            for axis in range(at + 1 + 2 * dimensions, at + 3, -2):
                place, rest = place + rest % layout[axis] * layout[axis + 1], rest // layout[axis]
            slots[first + i] = source[place + rest * layout[at + 4] if dimensions else 0]
        at += 3 + 2 * dimensions


def run(
    code: Any,
    count: int,
    indices: Any,
    constants: Any,
    values: Any,
    size: int,
    slopes: Any,
    backwards: int,
    layout: Any,
    addresses: Any,
    given: int,
) -> None:
    """Fill the `values` from the `given` inputs, or the `slopes` from the `given` derivatives in outputs."""
    if backwards:
        for i in range(size):
            slopes[i] = 0.0
        _load(layout, addresses, given, slopes)
        _backwards(code, count, indices, constants, values, size, slopes)
    else:
        _load(layout, addresses, given, values)
        _forwards(code, count, indices, constants, values, size)


_INTEGERS, _NUMBERS, _N = types.CPointer(types.int32), types.CPointer(types.float64), types.intp
SIGNATURE = types.void(
    _INTEGERS,
    _N,
    _INTEGERS,
    _NUMBERS,
    _NUMBERS,
    _N,
    _NUMBERS,
    _N,
    types.CPointer(_N),
    types.CPointer(_NUMBERS),
    _N,
)
