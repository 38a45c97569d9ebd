"""Find a likelihood family by name. Each file that defines one enrols it: nothing else lists them."""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from predcp._backend import inputs
from predcp._likelihood.family import FAMILIES, Family
from predcp._likelihood.wrapper import PREFIXES, Wrapper

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["FAMILIES", "Family", "family_class", "named"]


def family_class(name: Any, *, by_class: bool = False) -> type[Family]:
    """Return the class of a name. `by_class` admits those whose predictor has a value for each class."""
    if wrapper := _wrapper_in(name):
        return wrapper
    known = [key for key, family in FAMILIES.items() if by_class or not family.by_class]
    try:
        return FAMILIES[inputs.choice(name, "family", sorted(known, key=lambda key: (key != "normal", key)))]
    except ValueError as error:
        prefixes = ", ".join(f"'{prefix}_'" for prefix in sorted(PREFIXES))
        raise ValueError(f"{error} A name may have one of these before it: {prefixes}.") from None


def named(name: Any, keywords: Mapping[str, Any], *, by_class: bool = False) -> Family:
    """Return the family that a user asks for, by its name and its parameters as keywords."""
    if wrapper := _wrapper_in(name):
        base = name.lower().removeprefix(f"{wrapper.prefix}_")
        own = {key: value for key, value in keywords.items() if key in wrapper.parameter_names()}
        # Where two wrappers have the same keyword, the inner one's starts with its prefix.
        stem = f"{inner.prefix}_" if (inner := _wrapper_in(base)) else ""
        rest = {key.removeprefix(stem): value for key, value in keywords.items() if key not in own}
        return wrapper.around(named(base, rest), own)
    for keyword in keywords:
        if not any(keyword in x.parameter_names() for x in (*FAMILIES.values(), *PREFIXES.values())):
            raise TypeError(f"Got an unexpected keyword argument {keyword!r}. Check its spelling.")
    return family_class(name, by_class=by_class).of(keywords)


def _wrapper_in(name: Any) -> type[Wrapper] | None:
    found = (x for key, x in PREFIXES.items() if isinstance(name, str) and name.lower().startswith(f"{key}_"))
    return next(found, None)
