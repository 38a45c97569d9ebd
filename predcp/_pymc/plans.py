"""What each budget of a model is to hold: from the graph where that can be read, and else by simulation."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from scipy.cluster.hierarchy import DisjointSet

from predcp._backend import Array
from predcp._backend.graphs import parents
from predcp._backend.ops import Refusal, shape_of
from predcp._likelihood.links import IDENTITY
from predcp._priors.budget import DEFAULTS
from predcp._priors.kappa import KappaPrior
from predcp._pymc.reader.likelihood import Likelihood
from predcp._pymc.reader.predictor import Predictor
from predcp._pymc.reader.survey import Survey, Unproved
from predcp._pymc.simulated import Simulated, simulate
from predcp._reference.component import Component
from predcp._reference.pooled import STANDARD


class Member(NamedTuple):
    name: str
    """As the user knows it: a scale, or coefficients that were given one."""
    scale: str
    on: str
    method: str
    """"kl" or another divergence, "information" or "simulated"."""
    error: np.ndarray
    """For each element, the relative standard error of its information."""


class Plan(NamedTuple):
    label: str
    members: list[Member]
    reference: Component
    sizes: list[Array]
    kappa_prior: KappaPrior | None
    """The default, where the reference does not imply it."""
    divergence: str | None


def from_graph(
    predictor: Predictor, offsets: Mapping[str, Any], divergence: str | None, known_as: Mapping[str, str]
) -> Plan:
    reference, sizes = predictor.at(offsets, divergence)
    likelihoods = [part[0][0].likelihood for part in predictor.parts.values()]
    method = str(divergence or DEFAULTS[reference.family.link][0]).lower()
    families = [x.family for x in likelihoods]
    inexact = reference.family.uses_information or (
        reference is STANDARD and not all(x.quadratic for x in families)
    )
    method = "information" if method == "fisher" or inexact else method
    members = [
        Member(
            known_as[x.scale.name],
            x.scale.name,
            x.on,
            method,
            np.zeros(np.prod(shape_of(x.scale), dtype=int)),
        )
        for x in predictor.readings
    ]
    usual = _usual_prior(likelihoods) if reference is STANDARD else None
    return Plan(predictor.label, members, reference, sizes, usual, divergence)


def by_simulation(
    found: Survey, known_as: Mapping[str, str], seed: int = 0
) -> tuple[list[Plan], dict[str, str]]:
    """Also return the reason for each scale that is still left."""
    terms = [term for predictor in found.predictors for x in predictor.readings for term in x.terms]
    spoken_for = {
        x.name for x in parents(y for term in terms for y in (*term.factors, *term.block.parameters))
    }
    names = [
        name
        for name, reason in found.unread.items()
        if isinstance(reason, Unproved) and name not in spoken_for
    ]
    results, refused = simulate(found.model, names, seed=seed)
    left = {
        name: f"{reason}; nor can it be simulated, because {refused[name]}"
        if name in refused
        else str(reason)
        for name, reason in found.unread.items()
        if name not in results
    }
    return [_simulated(group, found.model, known_as) for group in _by_outcome(results)], left


def _by_outcome(results: dict[str, Simulated]) -> Iterator[dict[str, Simulated]]:
    linked = DisjointSet(y for x in results.values() for y in x.observed)
    for x in results.values():
        for y in x.observed:
            linked.merge(y, x.observed[0])
    for observed in linked.subsets():
        yield {name: x for name, x in results.items() if x.observed[0] in observed}


def _simulated(group: dict[str, Simulated], model: pm.Model, known_as: Mapping[str, str]) -> Plan:
    observed = list(dict.fromkeys(y for x in group.values() for y in x.observed))
    members = [
        Member(known_as[name], name, x.on, "simulated", x.error / x.information) for name, x in group.items()
    ]
    usual: KappaPrior = DEFAULTS[IDENTITY][1]
    with suppress(Refusal):
        usual = _usual_prior([Likelihood.of(model[y], model) for y in observed])
    rows = {y: np.prod(shape_of(model[y])) for y in observed}
    sizes = [
        2 * x.information * sum(rows[y] for y in x.observed) / sum(rows.values()) for x in group.values()
    ]
    return Plan(observed[0], members, STANDARD, sizes, usual, "fisher")


def _usual_prior(likelihoods: list[Likelihood]) -> KappaPrior:
    """That of their links, if they agree. The identity link's is the one that rules out least."""
    usual, *others = {DEFAULTS[x.family.link][1] for x in likelihoods}
    return DEFAULTS[IDENTITY][1] if others else usual
