"""Pickles that name no private module but this one, so that the others can move.

A pickle holds the format's version, a class's bare name, and its attributes. To rename a class or an
attribute, raise `VERSION`, and enter in `CLASSES` what each older name opens as.
"""

from importlib import import_module
from typing import Any, SupportsIndex

VERSION = 2
"""Version 1 is Python's default, which names modules. `_migration` opens it."""

CLASSES: dict[tuple[int, str], type] = {}


class Stored:
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("predcp.") and cls.__module__ != "predcp._migration":
            CLASSES[VERSION, cls.__name__] = cls

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if CLASSES.get(key := (VERSION, type(self).__name__)) is not type(self):  # A user's subclass.
            return super().__reduce_ex__(protocol)
        return blank, key, self.__getstate__()


def blank(version: int, name: str) -> Any:
    if (version, name) not in CLASSES:
        import_module("predcp.exchangeability")  # The one part with stored classes that loads on first use.
    if (version, name) not in CLASSES:
        raise ValueError(f"This {name} was stored by a later predcp, in format {version}. Upgrade predcp.")
    return object.__new__(CLASSES[version, name])
