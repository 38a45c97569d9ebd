"""Let a recursive function follow a graph of any depth."""

from collections.abc import Callable
from typing import Any

_MOST_DEPTH = 25


class _TooDeep(Exception):
    """Its arguments are the nodes that were being visited."""


def memoised[T](function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache a function of a graph's nodes that calls itself on their inputs.

    When the calls get too deep they are abandoned, and made again from the deepest one up. So Python's
    limit on recursion is never met, and each node is visited at most twice.
    """
    known: dict[Any, T] = {}
    path: list[Any] = []

    def visit(x: Any) -> None:
        if len(path) == _MOST_DEPTH:
            raise _TooDeep(*path[1:], x)
        path.append(x)
        try:
            known[x] = function(x)
        finally:
            path.pop()

    def call(x: Any) -> T:
        waiting = [x]
        while waiting:
            try:
                if waiting[-1] not in known:
                    visit(waiting[-1])
                waiting.pop()
            except _TooDeep as abandoned:
                if path:
                    raise
                waiting += abandoned.args
        return known[x]

    return call
