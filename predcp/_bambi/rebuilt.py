"""Make a Bambi model edit its PyMC model at every `build()`."""

import copy
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, SupportsIndex

import numpy as np
import pymc as pm

from predcp._bambi.builder import SdBuilder
from predcp._bambi.conditional import with_own_priors
from predcp._bambi.fit import as_sampled
from predcp._bambi.marks import Automatic, InBudget, collecting, copied
from predcp._bambi.places import places_of
from predcp._bambi.scales import scaled_terms
from predcp._pymc.auto import Choices, Outcome
from predcp._pymc.budget_table import prior_text
from predcp._pymc.reparameterized import set_coordinates
from predcp._pymc.wishes import Wishes, with_priors
from predcp._storage import Stored


@dataclass(frozen=True)
class Edits(Stored):
    choices: Choices | None = None
    reparameterize: bool = False
    whole: bool = False
    keep: tuple[str, ...] = ()
    """These terms were named in `keep`. They go by Bambi's own names, which no alias changes."""

    def __call__(self, base: type) -> Any:
        """Return an empty model of the right class, for a pickle to fill."""
        return object.__new__(_subclass(base))


class Rebuilt:
    """This is mixed into the class of the user's model."""

    _edits: Edits
    backend: Any
    built: bool

    def build(self) -> None:
        self._build(None)

    def _build(self, outcome: Outcome | None, names: Set[str] = frozenset()) -> None:
        """Build and edit the graph. If `auto_prior` has just edited one with the same names, that serves."""
        with collecting() as marks:
            super().build()  # type: ignore[misc]
        self.built = False
        model = with_own_priors(built := self.backend.model, marks)
        if not (marked := [name for name, x in marks.items() if isinstance(x, InBudget | Automatic)]):
            outcome = None
        elif self._edits.choices is None:
            raise copied(marked[0])
        elif outcome is None or model is not built or names != model.named_vars.keys():
            outcome = self._edited(model, marks)
        model, description = (outcome.model, outcome.new_description) if outcome else (model, None)
        for name, place in places_of(self).items():
            if outcome and name in outcome.priors:
                place.prior.update(prior=np.str_(prior_text(model[name])))
        if self._edits.reparameterize:
            set_coordinates(model, description)
        self.backend.model, self.built = model, True

    def _edited(self, model: pm.Model, marks: dict[str, Any]) -> Outcome:
        """Set the priors of the marked variables, and of no others."""
        edits, shares, beliefs = self._edits, in_budget(marks), beliefs_in(marks)
        assert edits.choices
        automatic = [name for name, x in marks.items() if isinstance(x, Automatic) and x.is_in_regression]
        effects = [x.term.alias or x.term.name for x in scaled_terms(self)]
        ours = {x + end for x in effects for end in ("", "_offset", "_weights", "_weights_raw")}
        ours |= {name for name, x in marks.items() if isinstance(x, InBudget | Automatic)}
        kept = {x.name: "its prior is not one of auto_prior's" for x in model.free_RVs if x.name not in ours}
        wishes = Wishes(None if automatic else list(shares) or None, bool(automatic), [], beliefs)
        terms = [x.term for name, x in places_of(self).items() if name in automatic and x.parameter]
        given = edits.choices.shares if any(x.kind != "intercept" for x in terms) else None
        if isinstance(
            given or {}, Mapping
        ):  # A dict holds the share of the coefficients, which no mark does.
            given = {**(given or {}), **shares}
        choices = replace(edits.choices, shares=given)
        return with_priors(model, wishes, choices, shares, edits.reparameterize, kept, True).outcome

    def compute_log_prior(self, idata: Any, inplace: bool = True) -> Any:
        """Evaluate the priors at the centred intercept, which they read, and not at the un-centred one."""
        if not self.built:
            self.build()
        posterior, centred = idata["posterior"].to_dataset(), idata.copy()
        centred["posterior"] = as_sampled(self, posterior, can_check=False)[1][0][list(posterior)]
        super().compute_log_prior(centred)  # type: ignore[misc]
        result = idata if inplace else idata.copy(deep=True)
        result["log_prior"] = centred["log_prior"].to_dataset()
        return None if inplace else result

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return Edits(), (type(self).__bases__[1],), vars(self)


def with_coordinates(model: Any) -> Any:
    new = copy_of(model)
    new._edits = replace(new._edits, reparameterize=True)
    new.build()
    return new


def adopt(model: Any) -> None:
    """Make the user's own model one that edits its graph."""
    kind: type = type(model)
    model.__class__ = _subclass(kind)
    vars(model).setdefault("_edits", Edits())


def unedited(model: Any) -> tuple[pm.Model, dict[str, Any]]:
    """Return the PyMC model that Bambi alone would build, and its marks. The argument is not changed."""
    trial = copy.copy(model)
    with collecting() as marks:
        super(Rebuilt, trial).build()
    return trial.backend.model, marks


def in_budget(marks: dict[str, Any]) -> dict[str, float]:
    return {name: mark.concentration for name, mark in marks.items() if isinstance(mark, InBudget)}


def beliefs_in(marks: dict[str, Any]) -> dict[str, Any]:
    found = {name: x.beliefs for name, x in marks.items() if isinstance(x, Automatic)}
    return {name + element: belief for name, each in found.items() for element, belief in each.items()}


@cache
def _subclass(base: type) -> type:
    return (
        base
        if issubclass(base, Rebuilt)
        else type(base.__name__, (Rebuilt, base), {"__module__": base.__module__})
    )


def copy_of(model: Any) -> Any:
    """Copy all that Bambi's methods change. The data and the parsed formula are shared."""
    kind: type = type(model)
    new: Any = object.__new__(_subclass(kind))
    vars(new).update({"_edits": Edits()} | vars(model) | {"built": False, "backend": None})

    def own(part: Any) -> Any:
        part = copy.copy(part)
        for key, value in vars(part).items():
            if value is model:
                vars(part)[key] = new
            elif key.lstrip("_") in ("prior", "hyperprior_alias"):
                vars(part)[key] = copy.deepcopy(value)
            elif key == "terms":
                vars(part)[key] = {k: own(x) for k, x in value.items()}
        return part

    new._components = {name: own(component) for name, component in model._components.items()}
    new._response_component, new._added_priors = own(model._response_component), dict(model._added_priors)
    new._response_component.term = own(model.response_term)
    for scaled in scaled_terms(new):
        sd: Any = scaled.arguments.get("sigma")
        if isinstance(builder := getattr(sd, "dist", None), SdBuilder):
            sd.dist = replace(builder, sources={key: new.parameters[key] for key in builder.sources})
    return new
