"""Write pickles that name no private module but this one, so that the others can move.

A pickle holds the format's version, a class's bare name, and its attributes. An older pickle opens as today's
class of the same name. If the name or the attributes have changed, `_migration` registers a class for it with
`opens`, whose `__setstate__` converts the attributes and calls `become`.
"""

from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar

T = TypeVar("T")

VERSION = 3
"""Version 1 is Python's default, which names modules. `_migration.format_1` opens it."""

CLASSES: dict[tuple[int, str], type] = {}

FIRST_HOMES = {
    "_backend.arrays": "_math",
    "_bambi.priors": "_bambi",
    "_curves.compiled.sum_op": "_curves.compiled.ops",
    "_likelihood.family": "_families.base",
    "_likelihood.wrapper": "_families.wrapper",
    **{f"_priors.{x}": f"_{x}" for x in ("density", "prior", "transfer")},
    **{f"_priors.kappa.{x}": f"_kappa.{x}" for x in ("from_draws", "log_cauchy", "pymc_dist", "r2", "tail")},
    "_priors.layerwise.joint": "_networks.prior",
    "_priors.layerwise.network": "_networks.network",
    "_pymc.replace": "_replace.replace",
    **{f"_reference.{x}": f"_{x}" for x in ("design", "glm")},
    **{f"_reference.{x}": f"_simulated.{x}" for x in ("black_box", "estimate")},
    "exchangeability._rules.row_matcher": "exchangeability._rules.slots",
}
"""Pickles of format 1 and the keys of the checker's cache know a module by the name that it had first."""


class Stored:
    """A subclass in this package is pickled by its bare name and its attributes."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("predcp.") and not cls.__module__.startswith("predcp._migration"):
            CLASSES[VERSION, cls.__name__] = cls

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if CLASSES.get(key := (VERSION, type(self).__name__)) is not type(self):  # A user's subclass.
            return super().__reduce_ex__(protocol)
        return blank, key, self.__getstate__()


def blank(version: int, name: str) -> Any:
    """Return an instance without attributes, of the class that opens `name` in that format."""
    if version > VERSION:
        raise ValueError(f"This {name} was stored by a later predcp, in format {version}. Upgrade predcp.")
    for later in range(version, VERSION + 1):
        if (later, name) in CLASSES:
            return object.__new__(CLASSES[later, name])
    raise ValueError(f"This predcp has no {name}, which the pickle holds. Upgrade predcp.")


def opens(version: int, *names: str) -> Callable[[type[T]], type[T]]:
    """Return a class decorator: pickles of format `version` or earlier open `names` as that class."""

    def register(cls: type[T]) -> type[T]:
        CLASSES.update({(version, name): cls for name in names})
        return cls

    return register


def become(old: Any, attributes: dict[str, Any], cls: type | None = None) -> None:
    """Make `old` an instance of `cls` with these attributes. By default, `cls` is its class's base."""
    object.__setattr__(old, "__class__", cls or type(old).__base__)
    vars(old).update(attributes)
