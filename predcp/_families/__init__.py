"""The likelihood families. Each file that defines one enrols it: nothing else lists them."""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from predcp._backend import inputs
from predcp._families.base import FAMILIES, Family

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["FAMILIES", "Family", "family_class", "named"]


def family_class(name: Any, *, by_class: bool = False) -> type[Family]:
    """`by_class` admits the families whose predictor has a value for each class."""
    known = [key for key, family in FAMILIES.items() if by_class or not family.by_class]
    return FAMILIES[inputs.choice(name, "family", sorted(known, key=lambda key: (key != "normal", key)))]


def named(name: Any, keywords: Mapping[str, Any], *, by_class: bool = False) -> Family:
    """The family that a user asks for, by its name and its parameters as keywords."""
    for keyword in keywords:
        if not any(keyword in family.parameter_names() for family in FAMILIES.values()):
            raise TypeError(f"Got an unexpected keyword argument {keyword!r}. Check its spelling.")
    return family_class(name, by_class=by_class).of(keywords)
