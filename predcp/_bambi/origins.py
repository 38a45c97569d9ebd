"""Say where the priors of a Bambi model came from."""

from typing import Any

from predcp._bambi.builder import SdBuilder
from predcp._bambi.defaults import is_users, is_users_fixed
from predcp._bambi.marks import Automatic, InBudget, OwnPrior
from predcp._bambi.places import places_of


def origins(model: Any) -> dict[str, Any]:
    """Return the formula, the variables that have Bambi's defaults, and the intercepts that it centres."""
    places = places_of(model)
    defaults = [
        name
        for name, x in places.items()
        if not isinstance(x.prior.dist, Automatic | InBudget | OwnPrior | SdBuilder)
        and not (is_users(model, x.scaled) if x.scaled else is_users_fixed(model, x))
    ]
    built = model.backend.distributional_components.values()
    intercepts = (x.component.intercept_term for x in built if x.design_matrix_without_intercept is not None)
    centred = [x.alias or x.name for x in intercepts]
    return {
        "formulas": list(model.formula.get_all_formulas()),
        "defaults": defaults,
        "has_only_defaults": len(defaults) == len(places),
        "centred_intercepts": centred,
    }
