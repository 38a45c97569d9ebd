"""Read the family and the linear predictors off an observed variable."""

import numpy as np
import pytensor.tensor as pt

from predcp._backend.graphs import has_named_axes
from predcp._backend.ops import Refusal, describe
from predcp._description import Likelihood
from predcp._families.weighted import Weighted
from predcp._likelihood.family import readings_of
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.power_links import under_power_link

NAMED_AXES = (
    "the model has a pymc.dims variable with no plain form, such as a CustomDist or one with a transform of "
    "its own (write that one with pymc, and wrap it in pymc.dims.as_xtensor)"
)


def read_likelihoods(model: FrozenModel) -> tuple[dict[str, list[Likelihood]], dict[str, str]]:
    """Return each observed variable's predictors, with the main one first, or else the reason for none."""
    found, unread = {}, {}
    for name in model.observed:
        try:
            found[name] = _predictors(model, name)
        except Refusal as reason:
            unread[name] = str(reason)
    return found, unread


def _predictors(model: FrozenModel, name: str) -> list[Likelihood]:
    if has_named_axes([y := model.observed[name]]):
        raise Refusal(NAMED_AXES)
    variables = frozenset(x.name for x in model.sources(y) if x in model.transforms)
    found: dict[str | None, Likelihood] = {}
    weights = model.weights.get(name, np.ones(1))
    for predictor, family in (
        Weighted.over(y, pt.constant(weights)) if (weights != 1).any() else readings_of(y)
    ):
        if family.predicts not in found:
            response = family.response(y.owner.op, model.data[name])
            predictor, family = under_power_link(predictor, family, name, model) or (predictor, family)
            found[family.predicts] = Likelihood(name, predictor, family, response, variables)
    if not found:
        raise Refusal(f"the likelihood is {describe(y)}, whose family cannot be read")
    for x in found.values():
        lengths = zip(x.predictor.type.shape[::-1], x.shape[::-1], strict=False)
        if any(own not in (None, 1, rows) for own, rows in lengths):
            raise Refusal(
                f"the predictor of {name!r} has shape {x.predictor.type.shape}, but its data have {x.shape} "
                "(if pm.set_data changed them for a prediction, set them back)"
            )
    return list(found.values())
