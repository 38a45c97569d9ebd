"""Give the variables that are marked for it a PredCP prior each, from the graph that Bambi built."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymc as pm

from predcp._backend.ops import Refusal
from predcp._bambi.marks import InBudget, OwnPrior
from predcp._pymc.editing import Free, redefined
from predcp._pymc.read import read
from predcp._pymc.replace import components, own_prior


def with_own_priors(model: pm.Model, marks: dict[str, Any]) -> pm.Model:
    """Return a copy in which no prior reads the effects of those after it, nor those of a budget."""
    budgeted = [name for name, x in marks.items() if isinstance(x, InBudget) and not x.coefficient]
    if not (own := [name for name, mark in marks.items() if isinstance(mark, OwnPrior)]):
        return model
    description, priors = read(model, [*own, *budgeted], jointly=False, terms=False), {}
    for i, name in enumerate(own):
        with explained(name):
            scale, mark = description.scale(name), marks[name]
            later = [description.scales[x] for x in (*own[i + 1 :], *budgeted) if x in description.scales]
            each = components(scale, later, [mark.offset], mark.divergence)
            priors[model[name]] = Free(own_prior(scale, each, mark.kappa_prior, mark.divergence, model))
    return redefined(model, priors)


@contextmanager
def explained(name: str, what: str = "") -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise ValueError(
            f"Cannot replace the prior on {what}{name!r}, because {reason}. Leave it out of terms. "
            "predcp.auto_prior takes more, since it can simulate what it cannot read."
        ) from None
