"""Say where the priors of a Bambi model came from."""

from typing import Any

from predcp._bambi.builder import SdBuilder
from predcp._bambi.defaults import is_users, is_users_fixed
from predcp._bambi.marks import Automatic, InBudget, OwnPrior
from predcp._bambi.places import places_of
from predcp._bambi.rebuilt import copy_of, unedited
from predcp._pymc.old_priors import OldPriors, old_priors, was_set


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


def replaced_priors(model: Any) -> OldPriors:
    """Return the priors that `auto_prior` replaced in a built model. Its marks hold them, as Bambi's."""
    marks = {name: x.prior.dist for name, x in places_of(model).items()}
    marks = {name: x for name, x in marks.items() if isinstance(x, Automatic | InBudget)}
    if not marks or any(x.original is None for x in marks.values()):  # An earlier release kept none.
        return {}
    for name, place in places_of(old := copy_of(model)).items():
        if name in marks:
            place.set(marks[name].original)
    before, new = unedited(old)[0], model.backend.model
    changed = [x.name for x in new.free_RVs if was_set(x, before)]
    lost = sorted({x.name for x in before.free_RVs} - {x.name for x in new.free_RVs})
    return old_priors(before, [*changed, *lost])
