"""Find the intercepts, coefficients and effects of the linear predictors."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import is_random_variable, parents
from predcp._blocks.base import ONE, ZERO
from predcp._blocks.independent import Independent
from predcp._blocks.zero_sum import ZeroSum
from predcp._description import Likelihood, LinearMap, Term, Unread
from predcp._description.linear_map import MOST_SUMMED
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.tracing import Expansion, Origin, tracer
from predcp._pymc.supports import sign_of

_MOST_FACTORS = 16
"""A recursion that is written out in a loop has a map for each step, with a factor for each later one."""


def read_terms(
    model: FrozenModel, likelihoods: Mapping[str, Likelihood]
) -> tuple[dict[str, Term], list[Unread]]:
    """Return the terms, and why each other variable is none. One that only multiplies terms is in neither."""
    place = {x: i for i, x in enumerate(model.free.values()) if x.dtype.startswith("float")}

    def origin(x: TensorVariable) -> Origin | None:
        """Of two variables in a product, the term is the one of a known kind, or else the larger."""
        if x not in place:
            return None
        prior, shape = model.known_prior(x), ops.shape_of(x)
        rank = prior is not None, math.prod(shape), -place[x]
        return Origin(prior.mean if prior else ZERO, ONE, Independent(shape), rank)

    expand, unread = tracer(model, origin, MOST_SUMMED, _MOST_FACTORS), list[Unread]()
    maps: dict[TensorVariable, dict[str, tuple[LinearMap, ...]]] = {x: {} for x in place}
    for label, likelihood in likelihoods.items():
        expansion = expand(likelihood.predictor, likelihood.shape)
        reasons = dict(_not_linear(expansion, likelihood, model))
        for x in expansion.maps:
            if x.origin not in reasons:
                maps[x.origin][label] = (*maps[x.origin].get(label, ()), x)
        # Undoing a link leaves traces of the family's own parameters, such as a negative binomial's α.
        siblings = (x.family for x in likelihoods.values() if x.name == likelihood.name)
        parameters = parents(x for family in siblings for x in family._symbols())
        for y in parameters:
            if reasons.get(y) == likelihood.other_link:
                reasons[y] = "it is a parameter of the likelihood's family"
        unread += [
            Unread(y.name, "term", reasons[y], (likelihood.name,), (label,))
            for y in model.free.values()
            if y in reasons
        ]

    terms = {}
    for x, own in maps.items():
        if own:
            reaches = frozenset(name for name in model.dependants(x) if name not in model.free)
            term = Term(x, "coefficient", sign_of(x, model.transforms[x]), model.known_prior(x), own, reaches)
            terms[x.name] = replace(term, role=_role(term, model, likelihoods))
    return terms, unread


def _not_linear(
    expansion: Expansion, likelihood: Likelihood, model: FrozenModel
) -> Iterator[tuple[TensorVariable, str]]:
    """Yield the variables of which a predictor holds more than its maps say, each with a reason."""

    def inputs(x: TensorVariable) -> list[TensorVariable]:
        if x in model.transforms:
            return [prior.mean] if (prior := model.known_prior(x)) else []
        return x.owner.inputs if model.sources(x) else []

    for x in expansion.maps:
        if x.origin in parents(x.factors):
            yield x.origin, "it multiplies a function of itself"
    for node, reason in reversed(expansion.remainder.items()):
        if not model.sources(node):
            continue
        if reason:
            reason = f"it passes through {ops.describe(node)}, where {reason}"
        elif is_random_variable(node) and not node.dtype.startswith("float"):
            reason = f"it reaches the predictor through a discrete variable, {node}"
        elif is_random_variable(node) or ops.summed_inputs(node.owner) or ops.multiplied_inputs(node.owner):
            reason = "it is in a factor or a divisor of more than zero-mean effects"
        elif model.has(node):
            reason = f"it passes through {ops.describe(node)}, which is not linear"
        else:
            reason = likelihood.other_link
        yield from ((x, reason) for x in walk([node], inputs) if x in model.transforms)


def _role(term: Term, model: FrozenModel, likelihoods: Mapping[str, Likelihood]) -> Any:
    maps, prior = [x for these in term.maps.values() for x in these], term.prior
    sizes: Iterable[TensorVariable] = (
        [prior.sd, *prior.block.parameters] if prior else term.variable.owner.inputs
    )
    varies = any(map(model.sources, sizes)) or any(x.factors or x.mixing or x.steps for x in maps)
    is_correlated = prior is not None and not isinstance(prior.block, Independent | ZeroSum)
    if math.prod(term.variable.type.shape) > 1 and (varies or is_correlated):
        return "effects"
    widths = {label: likelihoods[label].family.rows_per_observation for label in term.maps}
    return "intercept" if all(_is_intercept(term, *x) for x in widths.items()) else "coefficient"


def _is_intercept(term: Term, label: str, width: int) -> bool:
    """Return whether each row gets one of its elements, or each class the same in all observations."""
    if any(x.steps for x in term.maps[label]) or (design := term.design(label)) is None:
        return False
    if width == 1:
        return bool(((design != 0).sum(axis=1) == 1).all() and not np.ptp(design.data[design.data != 0]))
    return not (design != design[np.arange(design.shape[0]) % width]).nnz
