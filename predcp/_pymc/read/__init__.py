"""Read a PyMC model into a `Description`. No other part of the package walks a user's graph.

`frozen` copies the graph once, with the `potentials` that are likelihoods as observed variables. On that
copy, `likelihoods` finds each family and predictor, and `terms` traces the predictors back to the variables
(`tracing`). `candidates` finds what may be a scale. For each of those, `survey` has `proof` part the
predictor into rest + scale^power · unit (`splitting`), and trace the unit back to zero-mean effects. What
cannot be proved goes on to `simulated`.
"""

from collections.abc import Collection

import numpy as np
import pymc as pm

from predcp._backend.ops import Refusal
from predcp._description import Description, Unread
from predcp._pymc.read.candidates import apparent_effects, scale_candidates, why_no_scale
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.likelihoods import read_likelihoods
from predcp._pymc.read.proof import FinalRefusal, predictor_of
from predcp._pymc.read.simulated import reference_point
from predcp._pymc.read.survey import by_proof, by_simulation, local_to, without_shapes
from predcp._pymc.read.terms import read_terms


def read(
    model: pm.Model,
    scales: Collection[str] = (),
    *,
    search: bool = False,
    ignored: Collection[str] = (),
    jointly: bool = True,
    terms: bool = True,
    unsimulated: Collection[str] = (),
    seed: int = 0,
) -> Description:
    """Describe a model. The priors of its scales are ignored, since they are about to be replaced or judged.

    Parameters
    ----------
    scales : names of free variables
        Each ends up among the description's scales, or among what is unread.
    search : bool
        Whether to add every other variable that looks like a scale, unless it is among the `ignored`.
    jointly : bool
        Whether the scales are to share budgets. They must then be positive and have effects of their own,
        and one that cannot be proved is simulated, with this `seed`, unless it is among the `unsimulated`.
    terms : bool
        Whether to trace the terms, which takes a sparse copy of every design matrix.
    """
    whole = FrozenModel(model, weighted=True)
    wanted = {*scales, *(scale_candidates(whole) if search else ())}
    names = [name for name in whole.free if name in wanted and name not in ignored]
    reasons = {name: why_no_scale(whole.free[name], whole) for name in names if jointly}
    settled: dict[str, Refusal] = {name: FinalRefusal(reason) for name, reason in reasons.items() if reason}
    while True:
        left = [name for name in names if name not in settled]
        conditional = {name for name in left if whole.sources_of(whole.free[name].owner.inputs)}
        frozen = FrozenModel(model, conditional, weighted=True) if conditional else whole
        predictors, unknown = read_likelihoods(frozen)
        found, refused = by_proof(frozen, left, (predictors, unknown), jointly)
        if search:
            refused |= local_to(found, wanted.intersection(ignored), frozen)
            found = {name: x for name, x in found.items() if name not in refused}
        if conditional.isdisjoint(refused):
            break
        # Those keep their priors, which may be conditional on the others. So the others are read again.
        settled |= {name: refused[name] for name in conditional & refused.keys()}
    refused = {name: (refused | settled)[name] for name in names if name not in found}

    refused = without_shapes(refused, found, frozen) if search else refused
    reasons = {name: str(reason) for name, reason in refused.items()}
    likelihoods = {x.label: x for these in predictors.values() for x in these}
    if jointly:
        # Draws know nothing of weights, so a simulation takes every Potential as it was written.
        drawn = FrozenModel(model, conditional) if refused and frozen.weights else frozen
        simulated, reasons = by_simulation(drawn, refused, found, likelihoods.values(), unsimulated, seed)
        found |= simulated
    traced, unread = read_terms(frozen, likelihoods) if terms else ({}, [])
    unread += [Unread(name, "likelihood", reason, (name,)) for name, reason in unknown.items()]
    for name, reason in reasons.items():
        reaches = frozen.outcomes(x := frozen.free[name])
        labels = tuple(predictor_of(x, predictors[y], frozen).label for y in reaches if y in predictors)
        effects = frozenset(y.name for y in apparent_effects(x, frozen))
        unread.append(Unread(name, "scale", reason, reaches, labels, effects))
    return Description(likelihoods, traced, {x: found[x] for x in names if x in found}, tuple(unread))


def possible_scales(model: pm.Model) -> list[str]:
    """Name what `read` would search for, so that a covariance among them can first be parted into its sds."""
    return scale_candidates(FrozenModel(model, weighted=True))


def fit_without_effects(model: pm.Model, description: Description, seed: int) -> dict[str, np.ndarray]:
    """Return the mode of the model without its hierarchical effects, which is empty if none is found."""
    return reference_point(
        FrozenModel(model, [x.name for x in description.scales.values() if x.effects]), seed=seed
    )
