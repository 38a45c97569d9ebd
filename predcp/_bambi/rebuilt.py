"""Make a Bambi model edit its PyMC model at every `build()`."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, SupportsIndex

import numpy as np
import pymc as pm

from predcp._backend.graphs import evaluate
from predcp._backend.ops import dist_params
from predcp._bambi.builder import SdBuilder
from predcp._bambi.conditional import with_own_priors
from predcp._bambi.fit import as_sampled
from predcp._bambi.kept import slope_warnings, why_kept
from predcp._bambi.marks import InBudget, collecting, copied
from predcp._bambi.scales import scaled_terms
from predcp._priors.budget import concentrations
from predcp._pymc.auto import Choices, Outcome, check_choices, with_budgets
from predcp._pymc.budget_table import say
from predcp._pymc.reparameterized import set_coordinates
from predcp._storage import Stored


@dataclass(frozen=True)
class Edits(Stored):
    choices: Choices | None = None
    reparameterize: bool = False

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

    def _build(self, outcome: Outcome | None) -> None:
        """Build and edit the graph. If `auto_prior` has just edited the same graph, its outcome serves."""
        with collecting() as marks:
            super().build()  # type: ignore[misc]
        self.built = False
        model = with_own_priors(built := self.backend.model, marks)
        if not (shares := _in_budget(marks)):
            outcome = None
        elif self._edits.choices is None:
            raise copied(next(iter(shares)))
        elif (
            outcome is None
            or model is not built
            or outcome.before.named_vars.keys() != model.named_vars.keys()
        ):
            choices = replace(self._edits.choices, shares=shares)
            outcome = with_budgets(model, shares, choices, terms=self._edits.reparameterize)
        model, description = (outcome.model, outcome.description) if outcome else (model, None)
        if self._edits.reparameterize:
            set_coordinates(model, description)
        self.backend.model, self.built = model, True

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


def with_budget(
    model: Any, var_names: str | Iterable[str] | None, choices: Choices, coordinates: bool
) -> Any:
    import bambi

    new = copy_of(model)
    (plain, marks), places = unedited(new), dict(_places_of_priors(new))
    check_choices(plain, choices)
    if (earlier := new._edits.choices) and _in_budget(marks):
        choices = choices.over(earlier).over(replace(earlier, shares=_in_budget(marks)))
    by_term = {key: name for name, (term, _, _) in places.items() for key in (term.name, term.alias) if key}
    names = [var_names] if isinstance(var_names, str) else var_names
    if names is not None:
        names = [by_term.get(x, x) if isinstance(x, str) else x for x in names]
    if isinstance(shares := choices.shares, Mapping):
        shares = {by_term.get(key, key): value for key, value in shares.items()}
    kept = {
        name: reason
        for scaled in scaled_terms(new)
        if (reason := why_kept(new, scaled, "var_names" if names is None else None))
        for name in map(scaled.variable, scaled.scales)
        if names is None or name in names
    }
    choices = replace(choices, shares=shares)
    outcome = with_budgets(plain, names, choices, _in_budget(marks), coordinates, kept)
    members = [member.name for group in outcome.budgets.values() for member in group]
    if others := [name for name in members if name not in places]:
        if names is not None:
            raise ValueError(f"{others[0]!r} is not the prior of a term. Name the others in var_names.")
        left = outcome.unread | dict.fromkeys(others, "Bambi gives it no prior that could be replaced")
        names = [name for name in members if name in places]
        outcome = (
            with_budgets(plain, names, choices, (), coordinates, left)
            if names
            else Outcome(plain, plain, {}, {})
        )
        outcome = outcome._replace(unread=left)

    in_budgets = [member.name for group in outcome.budgets.values() for member in group]
    if isinstance(shares, Mapping):
        shares = {key: x for key, x in shares.items() if key not in outcome.unread}
    old_priors, concentration = {}, concentrations(shares if in_budgets else None, in_budgets)
    for budget, group in outcome.budgets.items():
        prior = outcome.node(budget).op.template
        for member in group:
            term, holder, key = places[member.name]
            marker = InBudget(concentration[member.name], coefficient=holder is None)
            if holder is None:
                old_priors[member.name], mean = str(term.prior), term.prior.args.get("mu", 0.0)
                marker = replace(marker, sd=evaluate(dist_params(plain[member.name])[1]))
                # If the response has classes, Bambi asks each argument for its `ndim`. NumPy's text has one.
                shown = np.str_(f"Budget({prior.total.prior})")
                term.prior = bambi.Prior("Normal", False, marker, mu=mean, sigma=shown)
            else:
                old_priors[member.name] = str(holder[key])
                holder[key] = bambi.Prior("Budget", False, marker, total=str(prior.total.prior))
    on_slopes = slope_warnings(x for x in scaled_terms(new) if x.name in in_budgets)
    new.predcp_summary = say(outcome, old_priors, on_slopes)
    new._edits = Edits(replace(choices, shares=None if isinstance(shares, Mapping) else shares), coordinates)
    new._build(outcome)
    return new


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


def _in_budget(marks: dict[str, Any]) -> dict[str, float]:
    return {name: mark.concentration for name, mark in marks.items() if isinstance(mark, InBudget)}


def _places_of_priors(model: Any) -> Iterator[tuple[str, tuple[Any, Any, Any]]]:
    """Yield each variable that can be in a budget: its name, its term, and its prior's dict and key."""
    for parameter in model.conditional_parameters.values():
        for term in parameter.common_terms.values():
            yield term.alias or term.name, (term, None, None)
    for scaled in scaled_terms(model):
        for key in scaled.scales:
            yield scaled.variable(key), (scaled.term, scaled.arguments, key)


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
