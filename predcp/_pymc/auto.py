"""Give the scales of a PyMC model one budget for each linear predictor."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from predcp._backend import xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, dist_params, shape_of, with_inputs
from predcp._backend.row_mask import ROW_MASK
from predcp._description import Description
from predcp._priors.budget import Budget, concentrations
from predcp._priors.kappa import KappaPrior
from predcp._pymc.budget import SUFFIXES, add_summaries, budgets_in, remove_summaries
from predcp._pymc.budget_rv import BudgetLayout, BudgetOutput, BudgetRV
from predcp._pymc.columns import flat_columns, why_flat
from predcp._pymc.covariances import prior_of, rejoin, with_sds_apart
from predcp._pymc.editing import Free, copy_of, moved, placeholder, redefine, refuse_foreign, rewire
from predcp._pymc.names import element_names, free_variables, listed, unused_name
from predcp._pymc.normalising import icars, warn_of_normalised, with_icars_normalised
from predcp._pymc.plans import Member, Plan, ScaleGroup, scale_groups
from predcp._pymc.read import possible_scales, read
from predcp._pymc.regression import Regression
from predcp._pymc.regression.renewal import coefficient_scales, forget, has_regression
from predcp._pymc.supports import is_positive
from predcp._storage import Stored


@dataclass(frozen=True)
class Choices(Stored):
    """These are the arguments of `auto_prior` that shape a budget."""

    kappa_prior: KappaPrior | None
    shares: Any
    divergence: str | None
    offset: Any

    def over(self, earlier: "Choices | None") -> "Choices":
        """Return these choices, with those of an earlier call where none was made."""
        return replace(earlier or self, **{key: x for key, x in vars(self).items() if x is not None})

    def moved(self, model: pm.Model) -> "Choices":
        """Return the same choices, with their graphs in the variables of a copy of the model."""
        if isinstance(offset := self.offset, Mapping):
            offset = {key: moved(x, model) for key, x in offset.items()}
        return replace(self, kappa_prior=moved(self.kappa_prior, model), offset=moved(offset, model))


class Outcome(NamedTuple):
    """This is the new model, with an account of what was done to it."""

    model: pm.Model
    before: pm.Model
    """This is the user's model, with the sds of each covariance in a budget as a variable of their own."""
    budgets: dict[str, list[Member]]
    unread: dict[str, str]
    """This says why each other scale keeps its prior."""
    description: Description | None = None
    """It describes the new model too, unless the priors of more than its scales have changed."""
    regression: Regression | None = None

    @property
    def priors(self) -> dict[str, TensorVariable]:
        """Return each variable outside the budgets that has a new prior."""
        return {name: self.model[name] for name in self.regression.names} if self.regression else {}

    @property
    def new_description(self) -> Description | None:
        return None if self.regression else self.description

    def node(self, budget: str) -> Apply:
        """Return the node that draws the variables of a budget."""
        return next(x for x in budgets_in(self.model) if x.op.layout.name == self.model.name_for(budget))


@dataclass(frozen=True)
class Kept:
    """These keep their priors, even if they are named."""

    reasons: Mapping[str, str] = field(default_factory=dict)
    """The keys are variables, or single coefficients by their labels."""
    elements: Mapping[str, list[int]] = field(default_factory=dict)
    """These are the positions of those coefficients, in variables whose others are in the budget."""


class Extent(NamedTuple):
    """This says how much of a model is read, and how much is set."""

    terms: bool
    whole: bool
    terms_are_variables: bool


def with_budgets(
    model: pm.Model,
    var_names: str | Iterable[str] | None,
    choices: Choices,
    also: Iterable[str] = (),
    terms: bool = False,
    kept: Mapping[str, str] | None = None,
    whole: bool = False,
    terms_are_variables: bool = False,
) -> Outcome:
    """Give the named variables, or all the scales, one budget for each linear predictor, in a copy.

    The variables in `also` join them, and so do those of an earlier call, whose budgets are renewed. With
    `terms`, the description has all that new coordinates need. Those in `kept` stay out, for its reasons.
    With `whole`, or if an earlier call had it, the other priors of the regression are set too.
    """
    if ROW_MASK.get() is not None:
        raise ValueError('auto_prior reads all the rows, so it cannot be rebuilt on some. Use prior="once".')
    if has_regression(model):
        forget(model := copy_of(model), kept or {})
        whole = True
    earlier = [
        x.name for node, outputs in budgets_in(model).items() for x in outputs if node.op.layout.automatic
    ]
    earlier = [x for x in earlier if x not in coefficient_scales(model)]
    aliases = {x.removesuffix(end): x for end in ("_sd", "_stds") for x in earlier if x.endswith(end)}
    aliases = {
        key: x for name, x in aliases.items() if name not in earlier for key in (name, model.name_of(name))
    }
    names = None if var_names is None else [aliases.get(x, x) for x in listed(var_names)]
    to_part, kept = [*(names or possible_scales(model)), *earlier], dict(kept or {})
    while True:  # A covariance or an ICAR whose sds cannot be read stays as it was written.
        parted, renamed = with_sds_apart(model, to_part)
        parted = with_icars_normalised(parted, to_part)
        if isinstance(shares := choices.shares, Mapping):
            shares = {(aliases | renamed).get(key, key): value for key, value in shares.items()}
        chosen, joining = names and [renamed.get(x, x) for x in names], [x for x in earlier if x in to_part]
        chosen, wishes = (
            chosen and [x for x in chosen if model.name_for(x) not in kept],
            replace(choices, shares=shares),
        )
        extent = Extent(terms or whole, whole, terms_are_variables)
        outcome = _with_budgets(parted, chosen, [*also, *joining], wishes, extent, Kept(kept))
        left = {x: reason for x in to_part if (reason := outcome.unread.get(renamed.get(x, x)))}
        for name in filter(left.__contains__, earlier):
            raise ValueError(
                f"Cannot renew the budget of {name!r}, because {left[name]}. It has no other prior to keep, "
                "so make the same change to the original model, and call auto_prior on that."
            )
        if not left.keys() & set(renamed).union(*icars(model).values()):
            rejoin(outcome.model, model, renamed)
            warn_of_normalised(model, outcome.model)
            return outcome
        to_part = [x for x in to_part if x not in left]
        kept |= {model.name_for(x): reason for x, reason in left.items()}


def _with_budgets(
    before: pm.Model,
    var_names: list[str] | None,
    also: list[str],
    choices: Choices,
    extent: Extent,
    kept: Kept,
) -> Outcome:
    """Copy the model, read the copy, and write the budgets into it."""
    model, named = copy_of(before), [*(var_names or ()), *also]
    chosen = [x for x in (free_variables(model, named) if named else []) if x.name not in kept.reasons]
    stated = {
        x.name: f"it is in the budget {x.owner.op.layout.name or x.name!r} already"
        for x in (model.free_RVs if var_names is None else chosen)
        if isinstance(x.owner.op, BudgetRV) and not x.owner.op.layout.automatic
    }
    normal = [x for x in chosen if _is_coefficient(x, model)]
    logs = {x.name for x in normal} & {*(possible_scales(model) if normal else ())}
    if logs:  # A log sd is often normal too.
        logs = {*(tried := read(model, logs, terms=False)).scales, *flat_columns(model, tried)}
    known_as = _add_sds(model, [x for x in normal if x.name not in logs], kept.elements)
    names = {*known_as, *(x.name for x in chosen)} - {*known_as.values()}
    ignored = [*stated, *coefficient_scales(model), *kept.reasons]
    description = read(model, names, search=var_names is None, ignored=ignored, terms=extent.terms)
    if flat := flat_columns(model, description, known_as):
        return _with_budgets(before, var_names, also, choices, extent, _keep(flat, kept, known_as, model))
    unread = stated | {known_as.get(x, x): reason for x, reason in description.reasons("scale").items()}
    if unread and var_names is not None:
        name, reason = next(iter(unread.items()))
        is_coefficient = "can be negative" in reason
        raise ValueError(
            f"Cannot put {name!r} in a budget, because {reason}. Leave it out of var_names, or "
            + (
                "give it a normal prior with a fixed sd, if it is a coefficient."
                if is_coefficient
                else "state its reference yourself with predcp.budget."
            )
        )

    if isinstance(shares := choices.shares, Mapping):
        shares = {
            known_as.get(key, key): x for key, x in shares.items() if model.name_for(key) not in kept.reasons
        }
        choices = replace(choices, shares=shares)
    regression, planned = None, description
    if extent.whole:
        regression = Regression.of(model, description, {**unread, **kept.reasons}, extent.terms_are_variables)
        if not (regression.predictors or description.scales):
            raise ValueError(_nothing_linear(description, regression))
        is_on_kappa = bool(choices.kappa_prior or choices.divergence) or choices.offset is not None
        planned, unread = regression.with_scales(is_on_kappa), unread | regression.unread
    groups, choices, plans = scale_groups(planned), choices.moved(model), []
    offsets = _offsets(choices.offset, groups)
    for group in groups:
        with _explained(group.label):
            fixed = (
                {label: regression.offset(x) for label, x in group.predictors.items()} if regression else {}
            )
            given = {label: x for label, x in offsets.items() if x is not None}
            plan = group.plan(fixed | given, choices.divergence, known_as)
            if not (choices.kappa_prior or choices.divergence or group.reads_offset(offsets)):
                plan = group.with_spread(plan)
                plan = regression.default(plan) if regression and group.predictors else plan
            plans.append(plan)
        _check_given([*map(offsets.get, group.predictors)], choices.kappa_prior, group)
    renewed = [x.op.layout.name for x in budgets_in(model) if x.op.layout.automatic and plans]
    summaries = {name: x for budget in renewed for name, x in remove_summaries(model, budget).items()}
    budgets = _write(model, plans, choices)
    for x in (x for group in budgets.values() for x in group):  # A later call reads these.
        share = shares.get(x.name) if isinstance(shares, Mapping) else shares
        own = {x.scale: share} if isinstance(shares, Mapping) and share is not None else share
        model[x.scale].tag.choices, model[x.scale].tag.method = replace(choices, shares=own), x.method
    if regression:
        regression.write()
    # What the user computed from the old summaries follows the new ones.
    rewire(
        model,
        {x: model[name] for name, x in summaries.items() if name in model and x.type == model[name].type},
    )
    return Outcome(model, before, budgets, {**unread, **kept.reasons}, description, regression)


def _nothing_linear(description: Description, regression: Regression) -> str:
    reasons = (
        description.reasons("likelihood") | description.reasons("scale") | regression.unread | regression.left
    )
    example = "".join(f" For {name!r}, {reason}." for name, reason in list(reasons.items())[:1])
    return (
        f"The model has no linear part whose priors could be set.{example} To see what the priors that it "
        "has claim, use predcp.audit(model)."
    )


def _keep(flat: dict[str, dict[int, str]], kept: Kept, known_as: dict[str, str], model: pm.Model) -> Kept:
    """Add the scales and the coefficients that have flat columns to what is kept."""
    reasons, elements = dict(kept.reasons), dict(kept.elements)
    for scale, flaws in flat.items():
        if (name := known_as.get(scale)) is None:
            reasons[scale] = why_flat(model, scale, flaws)
            continue
        labels = element_names(model, name)
        left = np.setdiff1d(range(len(labels)), elements.get(name, []))
        if len(flaws) == len(left):
            reasons[name] = f"{'its column' if len(labels) == 1 else 'each of its columns'} {flaws[0]}"
        else:
            elements[name] = [*elements.get(name, []), *left[list(flaws)]]
            reasons |= {labels[left[i]]: f"its column {flaw}" for i, flaw in flaws.items()}
    return Kept(reasons, elements)


def _write(model: pm.Model, plans: list[Plan], choices: Choices) -> dict[str, list[Member]]:
    """Put the budgets into the model, in place, and return their members by name."""
    concentration = concentrations(choices.shares, [x.name for plan in plans for x in plan.members])
    budgets, definitions = {}, dict[TensorVariable, Free]()
    for plan in plans:
        with _explained(plan.label):
            prior = moved(_prior(plan, concentration, choices.kappa_prior, model), model)
        stem = "budget" if len(plans) == 1 else f"{model.name_of(plan.label)}_budget"
        budgets[name := unused_name(model, stem, SUFFIXES)] = plan.members
        scales = [model[x.scale] for x in plan.members]
        outputs = (
            BudgetOutput(x.name, y.on, shape_of(x), x.dtype)
            for x, y in zip(scales, plan.members, strict=True)
        )
        layout = BudgetLayout(model.name_for(name), tuple(outputs), automatic=True)
        variables = BudgetRV.variables(replace(prior, measured=None), layout)
        definitions |= zip(scales, map(Free, variables), strict=True)
        add_summaries(model, variables[0].owner, prior)
    _check_order(definitions)
    redefine(model, definitions)
    return budgets


def _check_given(offsets: list[Any], kappa_prior: KappaPrior | None, group: ScaleGroup) -> None:
    graphs = [*filter(xp.is_symbolic, offsets), *(kappa_prior._symbols() if kappa_prior else [])]
    if not {x.name for x in ancestors(graphs)}.isdisjoint(name for x in group.scales for name in x.variables):
        raise ValueError(
            "offset or kappa_prior depends on a component of the budget. Give one that does not."
        )


def earlier_choices(model: pm.Model) -> Choices | None:
    """Return the arguments of the call that made the model's budgets, for the scales that are still free."""
    tags = [prior_of(x).tag for outputs in budgets_in(model).values() for x in outputs.values()]
    if not (each := [tag.choices for tag in tags if hasattr(tag, "choices")]):
        return None
    shares = {name: a for x in each if isinstance(x.shares, Mapping) for name, a in x.shares.items()}
    return replace(each[0], shares=shares or each[0].shares)


def check_choices(model: pm.Model, choices: Choices) -> None:
    """Raise an error if they read the variables of another model."""
    offsets = choices.offset.values() if isinstance(choices.offset, Mapping) else [choices.offset]
    refuse_foreign([*offsets, *(choices.kappa_prior._symbols() if choices.kappa_prior else [])], model)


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
    return plan.prior(np.array([concentration[name] for name in labels.values()]), labels, kappa_prior)


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (Refusal, ValueError) as error:
        raise ValueError(f"Cannot give the scales of {label!r} a budget: {error}") from error


def _is_coefficient(x: TensorVariable, model: pm.Model) -> bool:
    """Say whether it has a normal prior with a fixed sd."""
    is_normal = isinstance(x.owner.op, NormalRV) and not is_positive(x, model.rvs_to_transforms[x])
    return is_normal and is_fixed(dist_params(x)[1])


def _add_sds(
    model: pm.Model, coefficients: list[TensorVariable], kept: Mapping[str, list[int]]
) -> dict[str, str]:
    """Give each variable's elements sds in `{name}_sd`, in place, but for the positions that are kept.

    Return each variable's name by that of its sds.
    """
    new = {}
    for x in coefficients:
        if f"{x.name}_sd" in model.named_vars:
            raise ValueError(f"The sds of {x.name!r} need the name {x.name + '_sd'!r}. Rename that variable.")
        if x.name in kept:
            labels, old = (
                element_names(model, x.name),
                np.broadcast_to(evaluate(dist_params(x)[1]), shape_of(x)),
            )
            at = np.setdiff1d(range(len(labels)), kept[x.name])
            dim = unused_name(model, f"{x.name}_sd_dim".replace("::", "_"))
            model.add_coord(dim, [labels[i][len(x.name) + 1 : -1] for i in at])
            sd = model.register_rv(placeholder(x.ravel()[at]), f"{x.name}_sd", dims=(dim,))
            joins = np.isin(range(len(labels)), at).reshape(old.shape)
            sd = sd[joins.cumsum().reshape(old.shape) - 1] * joins.astype(x.dtype) + (old * ~joins).astype(
                x.dtype
            )
        else:
            sd = model.register_rv(placeholder(x), f"{x.name}_sd", dims=model.named_vars_to_dims.get(x.name))
        new[x] = Free(with_inputs(x, [*x.owner.inputs[:-1], sd]), model.rvs_to_transforms[x])
    redefine(model, new)
    for x in new.values():
        x.variable.tag.given_sds = True
    return {f"{x.name}_sd": x.name for x in coefficients}


def _offsets(offset: Any, groups: list[ScaleGroup]) -> dict[str, Any]:
    likelihoods = {label: x for group in groups for label, x in group.predictors.items()}
    if offset is not None and groups and not likelihoods:
        raise ValueError(
            "offset cannot be used, because the information is simulated at a fit. Leave it out."
        )
    labels = list(likelihoods)
    if not isinstance(offset, Mapping):
        return dict.fromkeys([x for x in labels if not likelihoods[x].family.predicts] or labels, offset)
    for key in offset.keys() - set(labels):
        raise ValueError(f"offset has the key {key!r}, but its keys are linear predictors. Use {labels}.")
    return dict(offset)
