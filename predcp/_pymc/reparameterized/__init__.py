"""Give a model coordinates in which its effects are nearly independent normals. The posterior stays.

`linearised` stacks the predictors, `pilot` fits them, and `assembly` makes of that fit a map for each
variable. The maps form a `system`, which each model reads through a `binding` and a `transform`.
"""

from contextlib import suppress

import numpy as np
import pymc as pm
from pymc.distributions.transforms import CholeskyCovPacked
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy.cluster.hierarchy import DisjointSet

from predcp._backend.graphs import has_named_axes, parents
from predcp._backend.ops import Refusal, describe, shape_of
from predcp._coordinates.maps import CholeskyMap, GroupMap, Map
from predcp._description import Description, Likelihood
from predcp._pymc.editing import redefined
from predcp._pymc.lowering import lowered
from predcp._pymc.read import read
from predcp._pymc.reparameterized.assembly import maps_of
from predcp._pymc.reparameterized.linearised import Effect, linearise
from predcp._pymc.reparameterized.transform import attach, detach, has_map
from predcp._reference.component import log

_KEPT = "The effects on %r keep their coordinates, because %s."


def reparameterized(model: pm.Model) -> pm.Model:
    """Return a copy, and log what was done and what was left."""
    copy = readable(model)
    set_coordinates(copy := redefined(model, {}) if copy is model else copy)
    return copy


def set_coordinates(model: pm.Model, description: Description | None = None) -> None:
    """Give a `readable` model new coordinates, in place, and log what was done and what was left."""
    description, maps = description or read(model), dict[TensorVariable, Map]()
    for name, reason in description.reasons("likelihood").items():
        log.info(_KEPT, name, reason)
    for likelihoods in _related(description):
        _add(description, maps, model, likelihoods)
    if not model.observed_RVs and not description.likelihoods:
        log.info("The model keeps its coordinates, because it has no observed variable.")
    # The covariance of correlated effects that have new coordinates gets them too.
    for x in parents(y for found in maps.values() if isinstance(found, GroupMap) for y in found._symbols()):
        if isinstance(model.rvs_to_transforms.get(x), CholeskyCovPacked) and x.ndim == 1:
            maps[x] = CholeskyMap(shape_of(x))
    if not attach(model, maps):
        detach(model)
        log.info("After all, the model keeps its coordinates, because a variable's bounds read an effect.")


def _related(description: Description) -> list[list[Likelihood]]:
    """Return the predictors in sets that share no variable, less second parameters that are one number."""
    likelihoods = [
        x
        for x in description.likelihoods.values()
        if not x.family.predicts or sum(np.prod(shape_of(y)) for y in parents([x.predictor])) > 1
    ]
    linked = DisjointSet(name for x in likelihoods for name in (x.name, *x.variables))
    for x in likelihoods:
        for name in x.variables:
            linked.merge(x.name, name)
    return [[x for x in likelihoods if x.name in names] for names in linked.subsets()]


def _add(
    description: Description, maps: dict[TensorVariable, Map], model: pm.Model, likelihoods: list[Likelihood]
) -> None:
    """Add maps for the predictors together. Failing that, try the main ones, and then each of those alone."""
    try:
        with np.errstate(all="ignore"):
            linearised = linearise(description, likelihoods, model)
            if not any(effect.moves for effect in linearised.effects):
                raise Refusal(_why_kept(linearised.effects, model) or "its predictor has no coefficients")
            found = dict(maps_of(linearised))
        if not found.keys().isdisjoint(ancestors([*maps, *(x for y in maps.values() for x in y._symbols())])):
            raise Refusal("the coordinates of another predictor read them")
    except (Refusal, ValueError, ArithmeticError, NotImplementedError) as error:
        reason = error if isinstance(error, Refusal) else f"the pilot fit failed ({error})"
        mains = [x for x in likelihoods if not x.family.predicts]
        if len(likelihoods) == 1 or not mains:
            log.info(_KEPT, likelihoods[0].label, reason)
        elif len(mains) == len(likelihoods):
            for likelihood in mains:
                _add(description, maps, model, [likelihood])
        else:
            log.info(_KEPT, ", ".join(x.label for x in likelihoods if x.family.predicts), reason)
            _add(description, maps, model, mains)
    else:
        left = _why_kept(linearised.effects, model)
        left = left and f" Not for the rest, because {left}."
        log.info("New coordinates for %s.%s", ", ".join(x.name for x in found), left)
        maps |= found


def _why_kept(effects: list[Effect], model: pm.Model) -> str:
    """Say why each of the variables that keep their coordinates does so."""
    kept = [x.variable for x in effects if not x.moves and x.variable in model.rvs_to_transforms]
    return ", and ".join(
        f"{describe(x)} is constrained" if model.rvs_to_transforms[x] else f"none are known for {describe(x)}"
        for x in kept
    )


def is_reparameterized(model: pm.Model) -> bool:
    return any(has_map(model, x) for x in model.free_RVs)


def readable(model: pm.Model) -> pm.Model:
    """Return the `plain` model, without the named axes of `pymc.dims`."""
    if has_named_axes(model.basic_RVs):
        with suppress(Refusal):  # The reader then says so of each scale.
            return lowered(plain(model))
    return plain(model)


def plain(model: pm.Model) -> pm.Model:
    """Return the model in its author's coordinates. It is a copy if it had others."""
    if is_reparameterized(model):
        detach(model := redefined(model, {}))
    return model
