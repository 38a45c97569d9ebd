"""Give the scales of a PyMC model one budget for each linear predictor."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import zip_longest
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from predcp._backend import xp
from predcp._backend.graphs import is_fixed
from predcp._backend.ops import Refusal, dist_params, shape_of, with_inputs
from predcp._backend.row_mask import ROW_MASK
from predcp._priors.budget import Budget, concentrations
from predcp._priors.kappa import KappaPrior
from predcp._pymc.budget import SUFFIXES, add_summaries, budgets_in, remove_summaries
from predcp._pymc.budget_rv import BudgetLayout, BudgetOutput, BudgetRV
from predcp._pymc.covariances import rejoin, with_sds_apart
from predcp._pymc.editing import Free, copy_of, moved, redefine, refuse_foreign, rewire
from predcp._pymc.names import element_names, free_variables, listed, unused_name
from predcp._pymc.normalising import icars, warn_of_normalised, with_icars_normalised
from predcp._pymc.plans import Member, Plan, by_simulation, from_graph
from predcp._pymc.reader.candidates import is_positive, positive_parents, scale_names
from predcp._pymc.reader.scale import Reading
from predcp._pymc.reader.survey import Predictor, placeholder, survey
from predcp._reference.design import off_centre
from predcp._storage import Stored


@dataclass(frozen=True)
class Choices(Stored):
    """These are the arguments of `auto_prior` that shape a budget."""

    kappa_prior: KappaPrior | None
    shares: Any
    divergence: str | None
    offset: Any

    def moved(self, source: pm.Model, target: pm.Model) -> "Choices":
        """Return the choices with their graphs in the variables of a copy of the model."""
        offset = self.offset
        if isinstance(offset, Mapping):
            offset = {key: moved(x, source, target) for key, x in offset.items()}
        offset = moved(offset, source, target)
        return replace(self, kappa_prior=moved(self.kappa_prior, source, target), offset=offset)


class Outcome(NamedTuple):
    """This is the new model, with an account of what was done to it."""

    model: pm.Model
    before: pm.Model
    """This is the user's model, with the sds of each covariance in a budget as a variable of their own."""
    budgets: dict[str, list[Member]]
    unread: dict[str, str]
    """This says why each other scale keeps its prior."""
    off_centre: tuple[str, ...] = ()
    """These named coefficients have columns far from centred."""

    def node(self, budget: str) -> Apply:
        """Return the node that draws the variables of a budget."""
        return next(x for x in budgets_in(self.model) if x.op.layout.name == self.model.name_for(budget))


def with_budgets(
    model: pm.Model, var_names: str | Iterable[str] | None, choices: Choices, also: Iterable[str] = ()
) -> Outcome:
    """Give the named variables, or all the scales, one budget for each linear predictor, in a copy.

    The variables in `also` join them, and so do those of an earlier call, whose budgets are renewed.
    """
    _check(model, choices)
    earlier = [
        x.name for node, outputs in budgets_in(model).items() for x in outputs if node.op.layout.automatic
    ]
    aliases = {x.removesuffix(end): x for end in ("_sd", "_stds") for x in earlier if x.endswith(end)}
    aliases = {
        key: x for name, x in aliases.items() if name not in earlier for key in (name, model.name_of(name))
    }
    names = None if var_names is None else [aliases.get(x, x) for x in listed(var_names)]
    to_part, kept = [*(names or scale_names(model)), *earlier], dict[str, str]()
    while True:  # A covariance or an ICAR whose sds cannot be read stays as it was written.
        parted, renamed = with_sds_apart(model, to_part)
        parted = with_icars_normalised(parted, to_part)
        if isinstance(shares := choices.shares, Mapping):
            shares = {(aliases | renamed).get(key, key): value for key, value in shares.items()}
        outcome = _with_budgets(
            parted,
            names and [renamed.get(x, x) for x in names],
            [*also, *(x for x in earlier if x in to_part)],
            replace(choices.moved(model, parted), shares=shares),
        )
        left = {x: reason for x in to_part if (reason := outcome.unread.get(renamed.get(x, x)))}
        if not left.keys() & set(renamed).union(*icars(model).values()):
            rejoin(outcome.model, model, renamed)
            warn_of_normalised(model, outcome.model)
            return outcome._replace(unread=outcome.unread | kept)
        to_part, kept = [x for x in to_part if x not in left], kept | left


def _with_budgets(model: pm.Model, var_names: list[str] | None, also: list[str], choices: Choices) -> Outcome:
    named = [*(var_names or ()), *also]
    chosen = {x.name for x in free_variables(model, named)} if named else set()
    coefficients = [x.name for x in model.free_RVs if x.name in chosen and _is_coefficient(x, model)]
    chosen.update(scale_names(model) if var_names is None else ())
    names = [x.name for x in model.free_RVs if x.name in chosen]
    unread = {
        name: f"it is in the budget {op.layout.name or name!r} already"
        for name in names
        if isinstance(op := model[name].owner.op, BudgetRV) and not op.layout.automatic
    }
    known_as = {f"{name}_sd" if name in coefficients else name: name for name in names if name not in unread}
    found = survey(_with_scales(model, coefficients), known_as)
    if var_names is None:
        found = found.without_shapes()
    simulated, reasons = by_simulation(found, known_as)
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

    copy, choices = found.model, choices.moved(model, found.model)
    offsets, plans = _offsets(choices.offset, found.predictors, bool(simulated)), []
    for predictor in found.predictors:
        with _explained(predictor.label):
            plans.append(from_graph(predictor, offsets, choices.divergence, known_as))
    read = {known_as[x.scale.name]: x for predictor in found.predictors for x in predictor.readings}
    uncentred = tuple(
        label
        for name in coefficients
        if name in read
        for label in _off_centre(read[name], element_names(model, name))
    )
    renewed = (x.op.layout.name for x in budgets_in(model) if x.op.layout.automatic and (plans or simulated))
    summaries = {name: x for budget in renewed for name, x in remove_summaries(copy, budget).items()}
    budgets = _write(copy, [*plans, *simulated], found.predictors, choices)
    # What the user computed from the old summaries follows the new ones.
    rewire(
        copy, {x: copy[name] for name, x in summaries.items() if name in copy and x.type == copy[name].type}
    )
    return Outcome(copy, model, budgets, unread, uncentred)


def _write(
    model: pm.Model, plans: list[Plan], predictors: list[Predictor], choices: Choices
) -> dict[str, list[Member]]:
    """Put the budgets into the survey's copy of the model, in place, and return their members by name."""
    concentration = concentrations(choices.shares, [x.name for plan in plans for x in plan.members])
    budgets, definitions = {}, dict[TensorVariable, Free]()
    for plan, predictor in zip_longest(plans, predictors):
        with _explained(plan.label):
            prior = _prior(plan, concentration, choices.kappa_prior, model)
        readings = [x for part in predictor.parts.values() for x, _ in part] if predictor else []
        if any(reading.reads_own_block(x) for reading in readings for x in prior.total._symbols()):
            raise ValueError(
                "offset or kappa_prior depends on a component of the budget. Give one that does not."
            )
        stem = "budget" if len(plans) == 1 else f"{model.name_of(plan.label)}_budget"
        budgets[name := unused_name(model, stem, SUFFIXES)] = plan.members
        scales = [model[x.scale] for x in plan.members]
        outputs = (
            BudgetOutput(x.name, y.on, shape_of(x), x.dtype)
            for x, y in zip(scales, plan.members, strict=True)
        )
        variables = BudgetRV.variables(
            prior, BudgetLayout(model.name_for(name), tuple(outputs), automatic=True)
        )
        definitions |= zip(scales, map(Free, variables), strict=True)
        add_summaries(model, variables[0].owner)
    _check_order(definitions)
    redefine(model, definitions)
    return budgets


def _check(model: pm.Model, choices: Choices) -> None:
    offsets = choices.offset.values() if isinstance(choices.offset, Mapping) else [choices.offset]
    refuse_foreign([*offsets, *(choices.kappa_prior._symbols() if choices.kappa_prior else [])], model)
    if ROW_MASK.get() is not None:
        raise ValueError('auto_prior reads all the rows, so it cannot be rebuilt on some. Use prior="once".')


def _check_order(definitions: dict[TensorVariable, Free]) -> None:
    """Raise an error if a budget is conditional on itself. One may be conditional on another."""
    owner = {scale: x.variable.owner for scale, x in definitions.items()}
    reads = {node: {owner[x] for x in ancestors(node.inputs) if x in owner} for node in set(owner.values())}
    try:
        TopologicalSorter(reads).prepare()
    except CycleError:
        raise ValueError(
            "offset or kappa_prior depends on a scale in the budget. Give one that does not."
        ) from None


def _prior(plan: Plan, concentration: dict[str, float], kappa_prior: Any, model: pm.Model) -> Budget:
    labels = {label: x.name for x in plan.members for label in element_names(model, x.scale)}
    sizes = (pt if xp.is_symbolic(*plan.sizes) else np).concatenate(plan.sizes)
    by_label = np.array([concentration[name] for name in labels.values()])
    return Budget.of(
        plan.reference, sizes, by_label, labels, kappa_prior or plan.kappa_prior, plan.divergence
    )


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (Refusal, ValueError) as error:
        raise ValueError(f"Cannot give the scales of {label!r} a budget: {error}") from error


def _is_coefficient(x: TensorVariable, model: pm.Model) -> bool:
    """Say whether it has a normal prior with a fixed sd."""
    is_normal = isinstance(x.owner.op, NormalRV) and not is_positive(x, model)
    return is_normal and is_fixed(dist_params(x)[1])


def _off_centre(reading: Reading, labels: list[str]) -> list[str]:
    return [labels[i] for i in off_centre(reduce(add, (term.on_block() for term in reading.terms)))]


def _with_scales(model: pm.Model, coefficients: list[str]) -> pm.Model:
    """Give each coefficient an sd of its own, called `{name}_sd`. Its mean stays."""
    if not coefficients:
        return model
    copy, new = copy_of(model), {}
    for name in coefficients:
        if f"{name}_sd" in copy.named_vars:
            raise ValueError(f"The sds of {name!r} need the name {name + '_sd'!r}. Rename that variable.")
        x, dims = copy[name], copy.named_vars_to_dims.get(name)
        sd = copy.register_rv(placeholder(x), f"{name}_sd", dims=dims)
        new[x] = Free(with_inputs(x, [*x.owner.inputs[:-1], sd]), copy.rvs_to_transforms[x])
    redefine(copy, new)
    return copy


def _offsets(offset: Any, predictors: list[Predictor], any_simulated: bool) -> dict[str, Any]:
    labels = [label for x in predictors for label in x.parts]
    if offset is not None and any_simulated and not labels:
        raise ValueError(
            "offset cannot be used, because the information is simulated at a fit. Leave it out."
        )
    if not isinstance(offset, Mapping):
        main = [x[0][0].likelihood for predictor in predictors for x in predictor.parts.values()]
        return dict.fromkeys([x.label for x in main if not x.family.predicts] or labels, offset)
    for key in offset.keys() - set(labels):
        raise ValueError(f"offset has the key {key!r}, but its keys are linear predictors. Use {labels}.")
    return dict(offset)
