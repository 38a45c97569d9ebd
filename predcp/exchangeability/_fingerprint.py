"""Digest a rule's code and all the state that it can reach, in the same way in every process.

Pickles will not do: they hold importable functions by name, so they miss an edit. Here the user's own code
counts by value, and installed code by name and version. When in doubt, two rules differ.
"""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from predcp._backend.private_api import GLOBAL_RANDOM_STATE
from predcp._storage import FIRST_HOMES, Stored

_FIRST_NAMES = {("predcp.exchangeability._rules.row_matcher", "RowMatcher"): "Slots"}
_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
_DESCRIPTORS = (property, staticmethod, classmethod, functools.cached_property)


def fingerprint(value: Any) -> str:
    try:
        return _Walk().digest(value).hex()
    except Exception as error:
        raise TypeError(
            f"cache: cannot tell this rule from others, because part of it cannot be read ({error}). "
            "Set rule.cache_key to a string, and change it whenever the rule changes; or leave out cache."
        ) from error


class _Walk:
    def __init__(self) -> None:
        # Each object is kept beside its digest, so that its id cannot be used again.
        self._seen: dict[int, tuple[Any, bytes]] = {}
        self._depth = 0

    def digest(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _ATOMS:
            return _hash(kind.__name__, value if kind is bytes else repr(value).encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, _hash("cycle", str(self._depth).encode())
            self._depth += 1
            digests = [self.digest(part) for part in _parts(value)]
            self._depth -= 1
            ordered = sorted(digests) if kind in (set, frozenset) else digests
            label = _FIRST_NAMES.get((kind.__module__, kind.__name__), kind.__name__)
            self._seen[id(value)] = value, _hash(label, b"".join(ordered))
        return self._seen[id(value)][1]


def _hash(label: str, content: bytes) -> bytes:
    return hashlib.sha256(label.encode() + b":" + content).digest()


def _parts(value: Any) -> Any:
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return value
    if kind in (dict, MappingProxyType):
        return value.items()
    if kind is np.ndarray and not value.dtype.hasobject:
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, ModuleType):
        return _library(value.__name__) or _own_attributes(vars(value))
    if kind is MethodType:
        return value.__func__, value.__self__
    if callable(value) and (key := getattr(value, "cache_key", None)) is not None:
        return "cache_key", key
    if kind is FunctionType:
        return _function_parts(value)
    if kind is CodeType:
        names = value.co_names, value.co_varnames, value.co_argcount, value.co_kwonlyargcount
        return value.co_code, value.co_consts, value.co_exceptiontable, names
    if isinstance(value, _DESCRIPTORS):
        return [getattr(value, name, None) for name in ("fget", "__func__", "func")]
    if callable(value) and hasattr(value, "__wrapped__"):  # A memoised function pickles as its name alone.
        return value.__wrapped__, _pickled_parts(value)
    if value is GLOBAL_RANDOM_STATE:  # Every frozen SciPy distribution holds it.
        return ("global random state",)
    return _pickled_parts(value)


def _pickled_parts(value: Any) -> Any:
    plain = super(Stored, value) if isinstance(value, Stored) else value
    reduce = copyreg.dispatch_table.get(type(value))
    reduced: Any = reduce(value) if reduce else plain.__reduce_ex__(4)
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _class_parts(cls: type) -> Any:
    if library := _library(cls.__module__):
        return library, _FIRST_NAMES.get((cls.__module__, cls.__name__), cls.__qualname__)
    return cls.__qualname__, cls.__bases__, _own_attributes(vars(cls))


def _own_attributes(namespace: Any) -> list[tuple[str, Any]]:
    """Leave out what Python adds for its own use, some of it only once an object has been pickled."""
    return [
        (name, item)
        for name, item in namespace.items()
        if isinstance(item, (FunctionType, *_DESCRIPTORS)) or not name.startswith(("__", "_abc_"))
    ]


def _function_parts(function: FunctionType) -> Any:
    library = _library(function.__globals__.get("__name__"))
    # A library's wrapper around the user's function takes on that function's module.
    home = sys.modules.get(function.__module__) if _library(function.__module__) else None
    if library and getattr(home, function.__name__, None) is function:
        return library, _first_home(function.__module__), function.__name__
    codes = list(_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    reached = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            reached.append(cell.cell_contents)
    if not library:
        loaded = sorted({name for code in codes for name in _arguments_of(code, "LOAD_GLOBAL", "LOAD_NAME")})
        reached += [function.__globals__[name] for name in loaded if name in function.__globals__]
        reached += [_own_source(name) for code in codes for name in _arguments_of(code, "IMPORT_NAME")]
    state = function.__defaults__, function.__kwdefaults__, vars(function)
    return library, function.__code__, state, [_named_parts(item, names) for item in reached]


def _named_parts(value: Any, names: list[str], within: tuple[ModuleType, ...] = ()) -> Any:
    """Return, of one of the user's own modules, only the attributes that the function names."""
    if not isinstance(value, ModuleType) or _library(value.__name__):
        return value
    if value in within:
        return value.__name__
    found = vars(value)
    return {name: _named_parts(found[name], names, (*within, value)) for name in names if name in found}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _arguments_of(code: CodeType, *operations: str) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname in operations]


def _own_source(module: str) -> bytes | None:
    """Return the text of a module of the user's that a function imports only when it runs."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module)
        if spec and spec.has_location and spec.origin and not _installed(spec.origin):
            return Path(spec.origin).read_bytes()
    return None


def _first_home(module: str) -> str:
    """Return the name that a module had when it was first released."""
    inner = module.removeprefix("predcp.")
    return f"predcp.{FIRST_HOMES[inner]}" if inner != module and inner in FIRST_HOMES else module


def _library(name: str | None) -> tuple[str, str] | None:
    """Return the name and version of an installed module; None if it is the user's own."""
    if name is None or name == "__main__":
        return None
    package = name.partition(".")[0]
    top = sys.modules.get(package)
    location = getattr(top, "__file__", None) or next(iter(getattr(top, "__path__", ())), None)
    if package == "predcp":  # As first released, so that an upgrade keeps the fits that pass their audit.
        return _first_home(name), "0.1.0"
    if package in sys.builtin_module_names or (location and _installed(location)):
        return name, str(getattr(top, "__version__", sys.version_info[:2]))
    return None


@functools.cache
def _installed(location: str) -> bool:
    path = Path(location).resolve()
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return path.is_relative_to(standard) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
