"""Define frozen dataclasses whose PyTensor variables can be listed and swapped."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import Any, Self

from pytensor.graph.basic import Variable

from predcp._backend import Array
from predcp._storage import Stored


class SymbolicTree(Stored):
    """PyMC clones and rewires graphs, so a distribution must read its random inputs from its node.

    `_symbols` gives those inputs, and `_bind` puts their stand-ins, or their values, back.
    """

    def _symbols(self) -> list[Variable]:
        return [symbol for value in _fields(self).values() for symbol in _find(value)]

    def _bind(self, values: Iterable[Array]) -> Self:
        return _swap(self, iter(values))

    def _template(self) -> Self:
        """Return a copy with placeholders for its variables, which keeps no model's graph alive."""
        return self._bind(symbol.type() for symbol in self._symbols())


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def _find(value: Any) -> list[Variable]:
    if isinstance(value, SymbolicTree):
        return value._symbols()
    if isinstance(value, tuple):
        return [symbol for item in value for symbol in _find(item)]
    return [value] if isinstance(value, Variable) else []


def _swap(value: Any, values: Iterator[Array]) -> Any:
    if not _find(value):
        return value
    if isinstance(value, Variable):
        return next(values)
    if isinstance(value, tuple):
        return tuple(_swap(item, values) for item in value)
    return replace(value, **{name: _swap(item, values) for name, item in _fields(value).items()})
