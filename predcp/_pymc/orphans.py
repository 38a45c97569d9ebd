"""Find the hyperpriors that have nothing to do once the priors that they shaped are replaced."""

from collections.abc import Iterator

import pymc as pm
from pytensor.graph.traversal import ancestors


def orphan_warnings(before: pm.Model, after: pm.Model) -> Iterator[str]:
    """Yield a warning for each, or raise an error if one would make the posterior improper."""
    lost = _informed(before) - _informed(after)
    for x in (x for x in after.free_RVs if x.name in lost):
        if isinstance(x.owner.op, pm.Flat | pm.HalfFlat):
            raise ValueError(
                f"{x.name!r} only shapes priors that would be replaced, and its own prior is improper, so "
                "the posterior would be too. Write a number in its place, or give it a proper prior."
            )
        yield f"{x.name!r} only shaped priors that were replaced, so the data no longer inform it."


def _informed(model: pm.Model) -> set[str]:
    reached = set(ancestors([*model.observed_RVs, *model.potentials]))
    return {x.name for x in model.free_RVs if x in reached}
