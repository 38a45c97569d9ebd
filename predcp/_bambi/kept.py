"""Say which terms of a Bambi model keep their priors, and which have columns far from centred."""

from collections.abc import Iterable, Iterator
from typing import Any

from predcp._bambi.defaults import is_users
from predcp._bambi.scales import Scaled
from predcp._pymc.columns import CONSTANT, ZERO, is_far_from_centred, slope_warning
from predcp._reference.design import is_constant, is_zero


def why_kept(model: Any, scaled: Scaled, argument: str | None) -> str:
    """Return the reason, if there is one. `argument` could have named the term, and is None if it did."""
    for name, x in scaled.columns.items():
        if not x.any() and scaled.term.categorical:
            return f"no row has the level {name!r} (drop it with .cat.remove_unused_categories())"
        if is_zero(x) or is_constant(x):
            return f"its column {name!r} {ZERO if is_zero(x) else CONSTANT}"
    if argument and is_users(model, scaled):
        term = scaled.term.alias or scaled.term.name
        return f"you set the prior of {term!r} yourself (to replace it, name it in {argument})"
    return ""


def slope_warnings(terms: Iterable[Scaled]) -> Iterator[str]:
    for scaled in terms:
        for name, x in scaled.columns.items():
            if is_far_from_centred(x, len(x)):
                yield slope_warning(scaled.name, name, x, ", as center() does in a formula")
