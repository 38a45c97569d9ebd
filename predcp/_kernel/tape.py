"""Write a tape for the `machine`, by computing on arrays of slot numbers."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import sparse

from predcp._kernel.machine import WIDTH, Operation

_LONG = 8
"""A run of at least this many slots is worth an instruction of its own."""


class Slots(NamedTuple):
    """This stands for an array that the tape computes, by the slot of each element."""

    numbers: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape


type Operand = Slots | np.ndarray | float


class Place(NamedTuple):
    """An input or an output lies in consecutive slots."""

    first: int
    shape: tuple[int, ...]

    @property
    def is_single(self) -> bool:
        return all(length == 1 for length in self.shape)


class FinishedTape(NamedTuple):
    """This is a finished tape."""

    code: np.ndarray
    indices: np.ndarray
    constants: np.ndarray
    size: int
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]

    def digest(self) -> str:
        tables = (hashlib.sha256(x.tobytes()).hexdigest() for x in self[:3])
        return hashlib.sha256(str([*tables, *self[3:]]).encode()).hexdigest()


class Tape:
    def __init__(self) -> None:
        self._code: list[tuple[int, ...]] = []
        self._indices, self._constants = _Table(np.int32), _Table(np.float64)
        self._size, self._inputs = 0, list[Place]()
        self._runs: dict[tuple[bool, bytes], int] = {}

    def input(self, shape: tuple[int, ...]) -> Slots:
        self._inputs.append(Place(self._size, shape))
        return self._new(shape)

    def finished(self, outputs: list[Slots]) -> FinishedTape:
        """Copy each output to slots of its own, since the graph may overwrite it."""
        places = []
        for x in outputs:
            copy = self.apply(Operation.ADD, x)
            places.append(Place(self._size - copy.numbers.size, x.shape))
        code = np.array(self._code, np.int32).reshape(-1, WIDTH)
        tables = self._indices.joined(), self._constants.joined()
        return FinishedTape(code, *tables, self._size, tuple(self._inputs), tuple(places))

    def apply(self, operation: Operation, a: Operand, b: Operand = 0.0) -> Slots:
        """Record an elementwise operation, with broadcasting."""
        operands = a, b
        arrays = np.broadcast_arrays(*(x.numbers if isinstance(x, Slots) else x for x in operands))
        shape, size = arrays[0].shape, arrays[0].size
        # Where the last axis is long, each line along it is taken alone, since it is usually a run already.
        n = shape[-1] if shape and shape[-1] >= max(_LONG, np.sqrt(size)) else size
        starts = [
            [self._run(line, isinstance(x, Slots)) for line in array.reshape(size // max(n, 1), n)]
            for x, array in zip(operands, arrays, strict=True)
        ]
        first, result = self._size, self._new(shape)
        for i, (left, right) in enumerate(zip(*starts, strict=True)):
            self._code.append((operation, first + i * n, n, left, right, 0))
        return result

    def slots(self, x: Operand) -> Slots:
        return x if isinstance(x, Slots) else self.apply(Operation.HOLD, x)

    def sums(
        self, shape: tuple[int, ...], rows: np.ndarray, terms: np.ndarray, weights: Operand = 1.0
    ) -> Slots:
        """Add each slot of `terms`, times its weight, to the element of a new array that `rows` names."""
        pairs = np.column_stack([self._size + np.ravel(rows), np.ravel(terms)])
        tables = self._indices.add(pairs), self._constants.add(np.broadcast_to(weights, len(pairs)))
        self._code.append((Operation.SPARSE, self._size, int(np.prod(shape)), *tables, len(pairs)))
        return self._new(shape)

    def total(self, x: Slots) -> Slots:
        start = self._run(x.numbers.ravel(), True)
        self._code.append((Operation.TOTAL, self._size, 1, start, 0, x.numbers.size))
        return self._new(())

    def update(self, *operands: Operand) -> Slots:
        """Record a `NormalUpdate`."""
        lines = np.broadcast_arrays(*(self.slots(x).numbers for x in operands))
        starts = self._indices.add(np.array([self._run(line, True) for line in lines]))
        self._code.append((Operation.UPDATE, self._size, len(lines[0]) + 1, starts, 0, 0))
        return self._new((len(lines[0]) + 1,))

    def cumulative_sums(self, x: Slots, axis: int) -> Slots:
        """Each element is its term plus the element before it."""
        rows = np.moveaxis(np.arange(x.numbers.size).reshape(x.shape), axis, -1)
        terms = np.stack([np.moveaxis(x.numbers, axis, -1), self._size + np.roll(rows, 1, axis=-1)], axis=-1)
        kept = np.ones(terms.shape, bool)
        kept[..., 0, 1] = False
        return self.sums(x.shape, np.stack([rows, rows], axis=-1)[kept], terms[kept])

    def product(self, matrix: sparse.csr_array, x: np.ndarray) -> Slots:
        """Multiply the slots x by a fixed matrix, whose full columns are taken as dense."""
        count, by_column = matrix.shape[0], matrix.tocsc()
        full = (np.diff(by_column.indptr) > count / 6) & (count >= _LONG)
        rest = by_column[:, ~full].tocoo()

        def of_rest() -> Slots:
            # Along a diagonal no two entries share a row or a column, so none waits for the one before.
            order = np.argsort(rest.row - rest.col, kind="stable")
            return self.sums((count,), rest.row[order], x[~full][rest.col[order]], rest.data[order])

        if not full.any():
            return of_rest()
        operands = self._run(x[full], True), self._constants.add(by_column[:, full].toarray().T)
        self._code.append((Operation.DENSE, self._size, count, *operands, full.sum()))
        result = self._new((count,))
        return self.apply(Operation.ADD, result, of_rest()) if rest.nnz else result

    def _new(self, shape: tuple[int, ...]) -> Slots:
        first, self._size = self._size, self._size + int(np.prod(shape))
        return Slots(np.arange(first, self._size).reshape(shape))

    def _run(self, line: np.ndarray, is_slots: bool) -> int:
        """Return the operand from which a line of slots, or of constants, lies in order."""
        if is_slots and (np.diff(line) == 1).all():
            return int(line[0]) if len(line) else 0
        line = line.astype(int if is_slots else float)
        if (key := (is_slots, line.tobytes())) not in self._runs:
            self._runs[key] = self._size if is_slots else -1 - self._constants.add(line)
            if is_slots and np.ptp(line):
                self.sums(line.shape, np.arange(len(line)), line)
            elif is_slots:
                self._code.append((Operation.REPEAT, self._size, len(line), line[0], 0, 0))
                self._new(line.shape)
        return self._runs[key]


class _Table:
    """This is a vector that grows at its end."""

    def __init__(self, dtype: type) -> None:
        self._pieces: list[np.ndarray] = [np.zeros(1, dtype)]
        self._length = 1

    def add(self, values: np.ndarray) -> int:
        self._pieces.append(np.ravel(values).astype(self._pieces[0].dtype))
        start, self._length = self._length, self._length + values.size
        return start

    def joined(self) -> np.ndarray:
        return np.concatenate(self._pieces)
