"""Find the variables that look like the scale of some effects, whether or not that can be proved.

A variable that is found wrongly costs a warning. One that is missed keeps its prior in silence.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pymc as pm
import pytensor.scalar as ps
from pymc.distributions import transforms
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.graph.traversal import ancestors, walk
from pytensor.scan.op import Scan
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import LogNormalRV

from predcp._backend import ops
from predcp._backend.graphs import has_named_axes, is_random_variable, parents, reader_of
from predcp._blocks.base import inner_graph
from predcp._blocks.independent import Independent
from predcp._priors.scale_kinds import LOG_POWERS, POWERS, log_kind
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.covariances import is_correlation
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.read.exponentials import exponent_of
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.hidden_scales import in_penalties, integrated_out
from predcp._pymc.read.splitting import splitter
from predcp._pymc.supports import has_transform, is_positive, is_proportion, is_unbounded

NEGATIVE = (
    "it can be negative, and is not the log of an sd, a variance or a precision (make the sd itself a "
    "variable, with a positive prior)"
)


class _Use(NamedTuple):
    """A variable is in some graphs that set the spread of some effects."""

    variable: TensorVariable
    graphs: list[TensorVariable]
    effects: frozenset[TensorVariable]
    is_product: bool


def scale_candidates(model: FrozenModel) -> list[str]:
    """Return their names in the model's order, without the residual sds."""
    free = {x for x in model.free.values() if x.dtype.startswith("float")}
    positive = {x for x in free if is_positive(x, model.transforms[x])}
    uses, found = model.once(_uses, model), set[TensorVariable]()
    for x, own in uses.items():
        effects = apparent_effects(x, model)
        # The product of two single numbers is a fixed effect.
        if len(effects) > 1 or any(map(_is_many, effects)) or not all(use.is_product for use in own):
            found.add(x)

    # Bounded variables, such as rates, may be hierarchical too.
    bounded = [x for x in free - found if not is_unbounded(x, model.transforms[x])]
    counts = Counter(y for x in bounded for y in hyperparameters(x, model) * (1 + _is_many(x)))
    found.update(y for y, count in counts.items() if count > 1)
    found.update(*(log_scale_sds(x, model) for x in found & free))
    if has_named_axes([*free, *model.observed.values()]):  # The products of pymc.dims cannot be seen.
        found |= positive
    # What makes up a positive parameter of a likelihood is noise, even if it scales effects too.
    noise = positive | {x for x in model.once(_exponents, model) if not _is_many(x)}
    by_parameter = (parents([x]) for y in model.observed.values() for x in y.owner.inputs)
    found -= {x for these in by_parameter if noise.issuperset(these) for x in these}
    found = {x for x in found & free if not is_correlation(x)}
    found -= _shape_parameters([use for x in found for use in uses.get(x, ())], model)
    scaled = {y for x in found for y in apparent_effects(x, model)}
    scaled |= {x for x in bounded if not found.isdisjoint(parents(x.owner.inputs))}
    found.update(
        _last_resorts(free - scaled - found, model), model.once(integrated_out, model), in_penalties(model)
    )
    return [name for name, x in model.free.items() if x in found]


def _last_resorts(unscaled: set[TensorVariable], model: FrozenModel) -> Iterator[TensorVariable]:
    """Yield whatever sets the size of an array of effects for which nothing has looked like a scale."""
    arrays = {x for x in unscaled if _is_many(x) and model.outcomes(x)}
    # The sd of a covariate's missing values is that of its observed ones.
    for x in (x for x in arrays if not x.name.endswith("_unobserved")):
        if prior := model.known_prior(x):
            yield from parents([prior.sd])
        elif is_positive(x, model.transforms[x]):
            yield from _spreads(x.owner.inputs[-1:], model)
    standard = {x for x in arrays if len(model.dependants(x)) == 2 and _is_standard(x, model)}
    graphs = [*model.free.values(), *model.observed.values()]
    for y in model.observed.values():
        if isinstance(y.owner.op, CustomDistRV | CustomSymbolicDistRV) and standard & model.sources(y):
            with suppress(Exception):  # It may multiply its parameters, and may be any code.
                is_graph = isinstance(y.owner.op, CustomSymbolicDistRV)
                graphs.append(inner_graph(y) if is_graph else pm.logp(y, y.type(), warn_rvs=False))
    for x in ancestors(graphs) if standard else ():
        if (ops.is_elemwise(x, ps.Mul) or isinstance(ops.core_op(x), Scan)) and any(
            _is_many(y) and _selects(y, standard) for y in x.owner.inputs
        ):
            yield from parents(y for y in x.owner.inputs if not _is_many(y))


def _is_standard(x: TensorVariable, model: FrozenModel) -> bool:
    """Return whether its prior is fixed, and is centred at zero or is half of one that is."""
    if model.sources_of(x.owner.inputs):
        return False
    with suppress(Exception):  # Each distribution that has no centre says so in its own way.
        return isinstance(x.owner.op, pm.HalfNormal | pm.HalfCauchy | pm.HalfStudentT) or ops.is_zero(
            ops.at_centre(x)
        )
    return False


def _selects(x: TensorVariable, variables: set[TensorVariable]) -> bool:
    while x.owner and ops.rearranged_inputs(x.owner) == range(1):
        x = x.owner.inputs[0]
    return x in variables


def hyperparameters(x: TensorVariable, model: FrozenModel) -> list[TensorVariable]:
    """Return the variables in a prior that are positive, or are made so."""
    found = dict.fromkeys(y for y in _spreads(x.owner.inputs, model) if y in model.transforms)
    return [y for y in found if is_positive(y, model.transforms[y]) or is_unbounded(y, model.transforms[y])]


def apparent_effects(x: TensorVariable, model: FrozenModel) -> set[TensorVariable]:
    """Return the unbounded variables that x multiplies anywhere in the model, or sets the spread of."""
    return {y for use in model.once(_uses, model).get(x, ()) for y in use.effects}


def _uses(model: FrozenModel) -> dict[TensorVariable, list[_Use]]:
    effects = frozenset(x for x, y in model.transforms.items() if "float" in x.dtype and is_unbounded(x, y))
    places = [(_spread_parameters(x, model), frozenset([x]), False) for x in effects]
    for x in ancestors([*model.free.values(), *model.observed.values(), *model.potentials.values()]):
        for i, factor in enumerate(factors := x.owner.inputs if _is_product(x, model) else []):
            if these := effects & model.linear_sources(factor):
                places.append((factors[:i] + factors[i + 1 :], these, True))
    uses: dict[TensorVariable, list[_Use]] = {}
    for place in places:
        for x in _spreads(place[0], model):
            uses.setdefault(x, []).append(_Use(x, *place))
    return uses


def why_no_scale(x: TensorVariable, model: FrozenModel) -> str:
    """Return the reason, if the variable's own prior shows that it is no sd, variance or precision."""
    if not x.dtype.startswith("float"):
        return "it is not continuous"
    is_wishart = isinstance(x.owner.op, pm.Wishart.rv_type)
    if has_transform(x, given := model.transforms[x], transforms.CholeskyCovPacked) or is_wishart:
        return "it is a covariance matrix whose sds have a joint prior, or a transform of its own"
    if has_transform(x, given, transforms.Ordered):
        return "its elements are ordered"
    if not any(map(_is_many, apparent_effects(x, model))) and (
        reason := model.once(integrated_out, model).get(x)
    ):
        return reason
    if is_positive(x, given):
        return ""
    if is_proportion(x, given):
        return (
            "it is a proportion, and a budget would let it exceed 1 (give an sd a prior such as HalfNormal)"
        )
    if x not in model.once(_exponents, model):
        return NEGATIVE
    if _is_many(x) and not isinstance(x.owner.op, BudgetRV | PredCPRV):
        prior = model.known_prior(x)
        if model.sources_of(x.owner.inputs) or (prior and not isinstance(prior.block, Independent)):
            return "its elements have a joint prior of their own, as effects on the log of an sd do"
    return ""


def kinds_of(x: TensorVariable, model: FrozenModel) -> list[str]:
    """Return what a variable may stand for, or raise a `Refusal` if it is no scale."""
    if reason := why_no_scale(x, model):
        raise ops.Refusal(reason)
    return list(POWERS) if is_positive(x, model.transforms[x]) else [*LOG_POWERS, log_kind(-1)]


def _exponents(model: FrozenModel) -> set[TensorVariable]:
    """Return the variables that are in an exponent which multiplies effects, or shapes their prior."""
    graphs = [x for uses in model.once(_uses, model).values() for use in uses for x in use.graphs]
    graphs += [
        y for x, given in model.transforms.items() if not is_unbounded(x, given) for y in x.owner.inputs
    ]
    exponents = filter(None, map(exponent_of, ancestors(graphs, model.free.values())))
    return {x for exponent, _ in exponents for x in model.linear_sources(exponent)}


def log_scale_sds(x: TensorVariable, model: FrozenModel) -> list[TensorVariable]:
    """Return what sets the spread of x, if that is an array of log-normal effects, as discriminations are."""
    is_log_normal = isinstance(x.owner.op, LogNormalRV) and _is_many(x)
    return (
        [y for y in hyperparameters(x, model) if y in parents(x.owner.inputs[-1:])] if is_log_normal else []
    )


def _is_many(x: TensorVariable) -> bool:
    return any(length != 1 for length in x.type.shape)


def _is_product(x: TensorVariable, model: FrozenModel) -> bool:
    """Return whether x is a product of its inputs, or an op such as an einsum that may hide one."""
    if x.owner is None or is_random_variable(x) or not model.sources(x):
        return False
    return bool(ops.multiplied_inputs(x.owner)) or model.definition(x) is not None


def _spread_parameters(x: TensorVariable, model: FrozenModel) -> list[TensorVariable]:
    with suppress(ops.Refusal):
        if effects := model.effects(x):
            return [effects.sd, *(getattr(effects.block, name) for name in effects.block.spreads)]
    return list(x.owner.inputs)


def _spreads(graphs: Iterable[TensorVariable], model: FrozenModel) -> Iterator[TensorVariable]:
    """Yield the variables that can keep these graphs positive: by their bounds, or through an exponential."""
    for x in walk(graphs, lambda y: y.owner.inputs if y.owner and y not in model.transforms else []):
        if x in model.transforms:
            if not is_unbounded(x, model.transforms[x]):
                yield x
        elif ops.is_elemwise(x, ps.Exp, ps.Exp2, ps.Softplus, ps.Abs, ps.Sqrt, ps.Pow):
            yield from model.linear_sources(x.owner.inputs[-1])


def _shape_parameters(uses: list[_Use], model: FrozenModel) -> set[TensorVariable]:
    """Return those, like length scales, that do more than multiply effects which another only multiplies."""
    users: dict[TensorVariable, set[TensorVariable]] = {}
    for use in uses:
        for x in use.effects:
            users.setdefault(x, set()).add(use.variable)
    shared = [use for use in uses if any(len(users[x]) > 1 for x in use.effects)]
    suspects = {
        use.variable for use in shared if not all(_multiplies(use.variable, x, model) for x in use.graphs)
    }
    scales = {
        use.variable for use in shared if not is_proportion(use.variable, model.transforms[use.variable])
    }
    scaled = {x for use in shared if use.variable in scales - suspects for x in use.effects}
    return suspects - {use.variable for use in uses if not use.effects <= scaled}


def _multiplies(variable: TensorVariable, graph: TensorVariable, model: FrozenModel) -> bool:
    """Return whether it does so as a power of itself, of its exponential or of its softplus."""

    def summed(x: TensorVariable) -> list[TensorVariable]:
        return [x.owner.inputs[i] for i in ops.summed_inputs(x.owner)] if x.owner else []

    soft = (x for x in ancestors([graph], parents([graph])) if ops.is_elemwise(x, ps.Softplus))
    scale = next((x for x in soft if variable in walk(x.owner.inputs, summed)), variable)
    for in_logs in False, True:
        with suppress(ops.Refusal):
            splitter(model, scale, reads=reader_of(scale), in_logs=in_logs)(graph)
            return True
    return False
