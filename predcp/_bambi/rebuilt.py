"""A Bambi model that edits its PyMC model at every `build()`."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, SupportsIndex

import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._bambi.fit import as_sampled
from predcp._pymc.auto import Choices, with_budgets
from predcp._pymc.budget_table import say
from predcp._pymc.reparameterized import reparameterized
from predcp._storage import Stored


@dataclass(frozen=True)
class Edits(Stored):
    choices: Choices | None = None
    reparameterize: bool = False

    def __call__(self, base: type) -> Any:
        """An empty model of the right class, for a pickle to fill."""
        return object.__new__(_subclass(base))


@dataclass(frozen=True)
class InBudget(Stored):
    """The `dist` of a prior that only marks its variable, so that `set_priors` can take it out again."""

    concentration: Any
    coefficient: bool

    def __call__(self, name: str, dims: Any = None, mu: Any = 0.0, **shown: Any) -> TensorVariable:
        x = (
            pm.Normal(name, mu, dims=dims or None)
            if self.coefficient
            else pm.HalfNormal(name, dims=dims or None)
        )
        x.tag.concentration = self.concentration
        return x


class Rebuilt:
    """Mixed into the class of the user's model."""

    _edits: Edits
    backend: Any
    built: bool

    def build(self) -> None:
        super().build()  # type: ignore[misc]
        self.built, model = False, self.backend.model
        if (marked := _marked(model)) and self._edits.choices:
            model = with_budgets(model, marked, replace(self._edits.choices, shares=marked)).model
        self.backend.model = reparameterized(model) if self._edits.reparameterize else model
        self.built = True

    def compute_log_prior(self, idata: Any, inplace: bool = True) -> Any:
        """Bambi would evaluate the priors at the un-centred intercept, and they read the centred one."""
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

    new = _copy(model)
    plain, slots = unedited(new), dict(_slots(new))
    by_term = {key: name for name, (term, _, _) in slots.items() for key in (term.name, term.alias) if key}
    names = [var_names] if isinstance(var_names, str) else var_names
    if names is not None:
        names = [*(by_term.get(x, x) if isinstance(x, str) else x for x in names), *_marked(plain)]
    if isinstance(shares := choices.shares, Mapping):
        shares = {by_term.get(key, key): value for key, value in shares.items()}
    outcome = with_budgets(plain, names, replace(choices, shares=shares))

    old_priors = {}
    for budget, group in outcome.budgets.items():
        prior = outcome.model[budget].owner.op.template
        for member in group:
            if member.name not in slots:
                raise ValueError(f"{member.name!r} is not the prior of a term. Name the others in var_names.")
            term, holder, key = slots[member.name]
            share = shares.get(member.name, 1) if isinstance(shares, Mapping) else shares or 1
            marker = InBudget(share, coefficient=holder is None)
            if holder is None:
                old_priors[member.name], mean = str(term.prior), term.prior.args.get("mu", 0.0)
                term.prior = bambi.Prior(
                    "Normal", False, marker, mu=mean, sigma=f"Budget({prior.total.prior})"
                )
            else:
                old_priors[member.name] = str(holder[key])
                holder[key] = bambi.Prior("Budget", False, marker, total=str(prior.total.prior))
    new.predcp_summary = say(outcome, old_priors)
    new._edits = Edits(replace(choices, shares=None), coordinates)
    new.build()
    return new


def with_coordinates(model: Any) -> Any:
    new = _copy(model)
    new._edits = replace(new._edits, reparameterize=True)
    new.build()
    return new


def unedited(model: Any) -> pm.Model:
    """The PyMC model that Bambi alone would build. The argument is left as it was."""
    trial = copy.copy(model)
    (super(Rebuilt, trial) if isinstance(trial, Rebuilt) else trial).build()  # type: ignore[union-attr]
    return trial.backend.model


def _marked(model: pm.Model) -> dict[str, float]:
    return {x.name: x.tag.concentration for x in model.free_RVs if hasattr(x.tag, "concentration")}


def _slots(model: Any) -> Iterator[tuple[str, tuple[Any, Any, Any]]]:
    """By the name of each variable that can be in a budget: its term, and the dict and key of its prior."""
    for component in model.conditional_parameters.values():
        for term in component.common_terms.values():
            yield term.alias or term.name, (term, None, None)
        for term in component.group_specific_terms.values():
            for key in term.prior.args.keys() & {"sigma", "tau"}:
                name = f"{term.alias or term.name}_{term.hyperprior_alias.get(key, key)}"
                yield name, (term, term.prior.args, key)
        for term in component.hsgp_terms.values():
            if "sigma" in term.prior:
                yield f"{term.alias or term.name}_sigma", (term, term.prior, "sigma")


@cache
def _subclass(base: type) -> type:
    return (
        base
        if issubclass(base, Rebuilt)
        else type(base.__name__, (Rebuilt, base), {"__module__": base.__module__})
    )


def _copy(model: Any) -> Any:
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
    new._response_component, new._added_priors = own(model._response_component), {}
    new._response_component.term = own(model.response_term)
    return new
