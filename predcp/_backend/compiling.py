"""Compile a function once with Numba, so that any graph can call it by name.

Numba optimises a function again inside each one that calls it, and a sampler wraps a graph several times. A
call by name keeps the function out of all that.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite.binding import add_symbol
from pytensor import config
from pytensor.link.numba.cache import compile_numba_function_src

_COMPILED: dict[str, Any] = {}
"""This keeps the compiled code alive for as long as the process lives."""


@cache
def source_hash(*modules: Any) -> str:
    """Return a hash that changes with the code, and so keeps Numba's caches from going stale."""
    return hashlib.sha256("".join(map(inspect.getsource, modules)).encode()).hexdigest()[:16]


def symbol_of(function: Callable[..., None], signature: Any, version: str, **options: Any) -> str:
    """Return the name of the compiled function, which is cached where PyTensor caches its own."""
    if (symbol := f"predcp_{function.__name__}_{version}") not in _COMPILED:
        source, scope = inspect.getsource(function), function.__globals__
        copy = compile_numba_function_src(source, function.__name__, scope, cache_key=symbol)
        _COMPILED[symbol] = numba.cfunc(signature, cache=config.numba__cache, **options)(copy)
        add_symbol(symbol, _COMPILED[symbol].address)
    return symbol
