"""Coordinates in which a model's effects are nearly independent standard normals. The posterior stays.

`reading` linearises a predictor, `pilot` fits it, `tables` sums over its rows once, and `assembly` makes
of those a `transform` for each variable.
"""

from contextlib import suppress

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import has_named_axes
from predcp._backend.ops import Refusal
from predcp._pymc.editing import Free, redefined
from predcp._pymc.lowering import lowered
from predcp._pymc.reparameterized.assembly import definitions
from predcp._pymc.reparameterized.reading import linearise
from predcp._pymc.reparameterized.transform import Carrier
from predcp._reference.component import log


def reparameterized(model: pm.Model) -> pm.Model:
    """Return a copy, and log what was done and what was left."""
    model, new = readable(model), dict[TensorVariable, Free]()
    for y in model.observed_RVs:
        try:
            with np.errstate(all="ignore"):
                linearised = linearise(model, y)
                if not any(effect.moves for effect in linearised.effects):
                    raise Refusal("its predictor has no unconstrained effects")
                found = dict(definitions(model, linearised))
        except (Refusal, ValueError, ArithmeticError, NotImplementedError) as error:
            reason = error if isinstance(error, Refusal) else f"the pilot fit failed ({error})"
            log.info("The effects on %r keep their coordinates, because %s.", y.name, reason)
        else:
            left = ", ".join(x.variable.name for x in linearised.effects if not x.moves)
            left = left and f" Not for {left}: constrained, or of a distribution that is not known."
            log.info("New coordinates for %s.%s", ", ".join(x.name for x in found), left)
            new |= found
    if not model.observed_RVs:
        log.info("The model keeps its coordinates, because it has no observed variable.")
    return redefined(model, new)


def is_reparameterized(model: pm.Model) -> bool:
    return any(isinstance(x.owner.op, Carrier) for x in model.free_RVs)


def readable(model: pm.Model) -> pm.Model:
    """The `plain` model, without the named axes of `pymc.dims`."""
    if has_named_axes(model.basic_RVs):
        with suppress(Refusal):  # The reader then says so of each scale.
            model = lowered(model)
    return plain(model)


def plain(model: pm.Model) -> pm.Model:
    """The model in its author's coordinates, where ancestry in the graph is that of the priors."""
    carriers = [x for x in model.free_RVs if isinstance(x.owner.op, Carrier)]
    bases = {
        x: Free(x.owner.op.base_node(x.owner.inputs).outputs[x.index], x.owner.op.before) for x in carriers
    }
    return redefined(model, bases) if bases else model
