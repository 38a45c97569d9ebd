"""Give the scales of a PyMC model one budget for each linear predictor."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import count
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from predcp._backend import xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, at_centre, dist_params, freeze_with_shapes, shape_of, with_inputs
from predcp._backend.row_mask import ROW_MASK
from predcp._priors.budget import Budget, concentrations
from predcp._priors.kappa import KappaPrior
from predcp._pymc.budget import SUFFIXES, BudgetRV, add_sds, add_summaries, from_sd, to_sd
from predcp._pymc.editing import Free, moved, redefined, refuse_foreign
from predcp._pymc.names import element_names, free_variables
from predcp._pymc.reader.candidates import is_positive, positive_parents, scale_names
from predcp._pymc.reader.scale import Reading
from predcp._pymc.reader.survey import Predictor, placeholder, survey
from predcp._reference.design import off_centre
from predcp._storage import Stored


@dataclass(frozen=True)
class Choices(Stored):
    """The arguments of `auto_prior` that shape a budget."""

    kappa_prior: KappaPrior | None
    shares: Any
    divergence: str | None
    offset: Any


class Member(NamedTuple):
    name: str
    """As the user knows it: a scale, or coefficients that were given one."""
    scale: str
    on: str


class Outcome(NamedTuple):
    model: pm.Model
    budgets: dict[str, list[Member]]
    unread: dict[str, str]
    """Why each other scale keeps its prior."""
    off_centre: tuple[str, ...] = ()
    """The named coefficients whose columns are far from centred."""


def with_budgets(model: pm.Model, var_names: str | Iterable[str] | None, choices: Choices) -> Outcome:
    _check(model, choices)
    if var_names is None:
        names, coefficients = scale_names(model), []
    else:
        names = [x.name for x in free_variables(model, var_names)]
        coefficients = [name for name in names if _is_coefficient(model[name], model)]
    unread = {name: "it is a budget already" for name in names if isinstance(model[name].owner.op, BudgetRV)}
    known_as = {f"{name}_sd" if name in coefficients else name: name for name in names if name not in unread}
    copy, predictors, reasons = survey(_with_scales(model, coefficients), known_as)
    unread |= {known_as[name]: reason for name, reason in reasons.items()}
    if unread and var_names is not None:
        name, reason = next(iter(unread.items()))
        raise ValueError(
            f"Cannot put {name!r} in a budget, because {reason}. Leave it out of var_names, or state its "
            "reference yourself with predcp.budget."
        )
    for name in reasons:
        for x in positive_parents(model[name], model) if model[name].ndim else ():
            if x.name not in names:
                unread.setdefault(x.name, f"it shapes the prior of {name!r}, which cannot be read")

    members = {
        predictor.observed: [Member(known_as[x.scale.name], x.scale.name, x.on) for x in predictor.readings]
        for predictor in predictors
    }
    concentration = concentrations(choices.shares, [x.name for group in members.values() for x in group])
    offsets, budgets, definitions = _offsets(choices.offset, predictors), {}, dict[Any, Any]()
    for predictor in predictors:
        group = members[predictor.observed]
        offset = moved(offsets.get(predictor.observed), model, copy)
        prior = _prior(predictor, group, concentration, offset, choices, model, copy)
        stem = "budget" if len(predictors) == 1 else f"{copy.name_of(predictor.observed)}_budget"
        budgets[name := _free_name(copy, stem)] = group
        definitions |= _from_vector(add_sds(copy, name, prior), group, copy)
    if set(definitions) & set(ancestors([copy[name] for name in budgets])):
        raise ValueError("offset or kappa_prior depends on a scale in the budget. Give one that does not.")

    result = redefined(copy, definitions)
    for name, group in budgets.items():
        add_summaries(result, name, [to_sd(result[x.scale], x.on) for x in group])
        _carry_initial_values(copy, result, name, group)
    named = {known_as[x.scale.name]: x for predictor in predictors for x in predictor.readings}
    uncentred = (
        label for name in coefficients for label in _off_centre(named[name], element_names(model, name))
    )
    return Outcome(result, budgets, unread, tuple(uncentred))


def _check(model: pm.Model, choices: Choices) -> None:
    offsets = choices.offset.values() if isinstance(choices.offset, Mapping) else [choices.offset]
    refuse_foreign([*offsets, *(choices.kappa_prior._symbols() if choices.kappa_prior else [])], model)
    if ROW_MASK.get() is not None:
        raise ValueError('auto_prior reads all the rows, so it cannot be rebuilt on some. Use prior="once".')


def _prior(
    predictor: Predictor,
    group: list[Member],
    concentration: dict[str, float],
    offset: Any,
    choices: Choices,
    model: pm.Model,
    copy: pm.Model,
) -> Budget:
    labels = {label: x.name for x in group for label in element_names(copy, x.scale)}
    sizes = (pt if xp.is_symbolic(*predictor.sizes) else np).concatenate(predictor.sizes)
    kappa_prior = moved(choices.kappa_prior, model, copy)
    by_label = np.array([concentration[name] for name in labels.values()])
    try:
        prior = Budget.of(
            predictor.reference(offset), sizes, by_label, labels, kappa_prior, choices.divergence
        )
    except (Refusal, ValueError) as error:
        raise ValueError(f"Cannot give the scales of {predictor.observed!r} a budget: {error}") from error
    if any(reading.reads_own_block(x) for reading in predictor.readings for x in prior.total._symbols()):
        raise ValueError(
            "offset or kappa_prior depends on a component of the budget. Give one that does not."
        )
    return prior


def _is_coefficient(x: TensorVariable, model: pm.Model) -> bool:
    """Whether it has a normal prior with a fixed sd."""
    is_normal = isinstance(x.owner.op, NormalRV) and not is_positive(x, model)
    return is_normal and is_fixed(dist_params(x)[1])


def _off_centre(reading: Reading, labels: list[str]) -> list[str]:
    return [labels[i] for i in off_centre(reduce(add, (term.on_block() for term in reading.terms)))]


def _with_scales(model: pm.Model, coefficients: list[str]) -> pm.Model:
    """Give each coefficient an sd of its own, called `{name}_sd`. Its mean stays."""
    if not coefficients:
        return model
    copy, new = redefined(model, {}), {}
    for name in coefficients:
        if f"{name}_sd" in copy.named_vars:
            raise ValueError(f"The sds of {name!r} need the name {name + '_sd'!r}. Rename that variable.")
        x, dims = copy[name], copy.named_vars_to_dims.get(name)
        sd = copy.register_rv(placeholder(x), f"{name}_sd", dims=dims)
        new[x] = Free(with_inputs(x, [*x.owner.inputs[:-1], sd]), copy.rvs_to_transforms[x])
    return redefined(copy, new)


def _offsets(offset: Any, predictors: list[Predictor]) -> dict[str, Any]:
    names = [x.observed for x in predictors]
    if not isinstance(offset, Mapping):
        return dict.fromkeys(names, offset)
    for key in offset.keys() - set(names):
        raise ValueError(f"offset has the key {key!r}, but its keys are observed variables. Use {names}.")
    return dict(offset)


def _free_name(model: pm.Model, stem: str) -> str:
    names = (f"{stem}{i if i > 1 else ''}" for i in count(1))
    taken = {*model.named_vars, *model.coords}
    return next(x for x in names if taken.isdisjoint(model.name_for(x + y) for y in SUFFIXES))


def _from_vector(sds: TensorVariable, group: list[Member], model: pm.Model) -> dict[TensorVariable, Any]:
    definitions, start = {}, 0
    for member in group:
        size = int(np.prod(shape := shape_of(scale := model[member.scale])))
        value = sds[start : start + size].reshape(shape) if shape else sds[start]
        definitions[scale], start = from_sd(value, member.on).astype(scale.dtype), start + size
    return definitions


def _carry_initial_values(old: pm.Model, new: pm.Model, name: str, group: list[Member]) -> None:
    """Numbers that were given for the scales become the start of the vector that is sampled."""
    given = {x: old.rvs_to_initial_values[old[x.scale]] for x in group}
    given = {x: pt.as_tensor(value) for x, value in given.items() if not isinstance(value, str | None)}
    if given:
        starts = (evaluate(at_centre(freeze_with_shapes(given.get(x, new[x.scale])))) for x in group)
        sds = (
            np.broadcast_to(to_sd(1.0 * y, x.on), shape_of(old[x.scale]))
            for x, y in zip(group, starts, strict=True)
        )
        new.set_initval(new[name], np.concatenate([*map(np.ravel, sds)]))
