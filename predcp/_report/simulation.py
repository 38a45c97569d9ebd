"""Simulate the κ that a model has, to hold against the κ that its prior assumes.

This is done at a tiny scale, where any slab is idle and the KL divergence is half the Fisher information
times the squared move of the predictor. All but the scale's own coefficients stays at a posterior draw.
The evidence and joint divergences vanish to that order, so the Fisher limit of their reference stands in.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.distribution import support_point
from pymc.pytensorf import reseed_rngs
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import interpreted, is_random_variable, substitute
from predcp._backend.ops import freeze_with_shapes
from predcp._curves import Marginal
from predcp._families import FAMILIES
from predcp._priors.density import POWERS, Density
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.reader.likelihood import Likelihood
from predcp._report.draws import flat

_KAPPA = 1e-12
_OFF = 1e-40
"""A variance is multiplied by this to switch its component off."""
_DRAWS = 300


def kappa_ratios(
    model: pm.Model,
    scale: TensorVariable,
    posterior: xr.Dataset,
    density: Callable[[int], Density],
    rng: np.random.Generator,
) -> list[tuple[float, float]]:
    """For each element of the scale, the simulated κ over the assumed κ, and its standard error."""
    likelihood = Likelihood.reached_by(scale, model)
    nuisance = pt.constant(1.0) if likelihood.nuisance is None else likelihood.nuisance
    outputs, draw = [likelihood.predictor, nuisance], int(rng.integers(len(flat(posterior, scale.name))))
    given = {x for x in ancestors(scale.owner.inputs) if is_random_variable(x)}

    # The reference is the model without this component, nor any other PredCP one that the prior is not given.
    upstream = set(ancestors(outputs))
    off = [x for x in model.free_RVs if x in upstream and x not in given and isinstance(x.owner.op, PredCPRV)]
    point = {x: flat(posterior, x.name)[draw] * _OFF ** (1 / POWERS[x.owner.op.template.on]) for x in off}
    others = [x for x in model.free_RVs if x in upstream and x not in off]
    point |= {x: flat(posterior, x.name)[draw] for x in others if set(off).isdisjoint(ancestors([x]))}
    at_mean = interpreted(list(point), [_at_mean(output, point) for output in outputs])
    reference = at_mean(*point.values())

    def matters(x: TensorVariable) -> bool:
        changed = at_mean(*(point | {x: point[x] + (rng.random(np.shape(point[x])) + 1)}).values())
        return not all(
            np.allclose(a, b, rtol=1e-12, atol=1e-9) for a, b in zip(changed, reference, strict=True)
        )

    # What has no effect while the components are off is one of their coefficients, and is drawn afresh.
    held = [x for x in point if x in given or x in off or not x.dtype.startswith("float") or matters(x)]
    point = {x: point[x] for x in held}

    family = FAMILIES[likelihood.family]
    log_size, location = family.standardise(*reference)
    information = np.exp(log_size + family.log_information(location))
    simulate = interpreted(list(point), [likelihood.predictor])
    generators = [x for x in simulate.get_shared() if isinstance(x.type, RandomType)]

    def predictor(value: np.ndarray, seed: int) -> np.ndarray:
        reseed_rngs(generators, seed)
        return simulate(*(point | {scale: value}).values())[0]

    assumed = density(draw)
    if isinstance(assumed.curve, Marginal):
        assumed = replace(assumed, curve=assumed.curve.fisher)
    ratios = []
    for index in np.ndindex(np.shape(point[scale])):
        moved = np.array(point[scale])
        moved[index] = assumed.from_log_kappa(np.log([_KAPPA]))[0]
        kl = [
            np.mean(information * (predictor(moved, seed) - predictor(point[scale], seed)) ** 2)
            / (2 * _KAPPA)
            for seed in rng.integers(2**31, size=_DRAWS)
        ]
        ratios.append((float(np.mean(kl)), float(np.std(kl) / np.sqrt(_DRAWS))))
    return ratios


def _at_mean(output: TensorVariable, held: Collection[TensorVariable]) -> TensorVariable:
    """Put each random variable that is not held at the centre of its distribution."""

    def centre(x: TensorVariable) -> TensorVariable | None:
        return (
            _at_mean(freeze_with_shapes(support_point(x)), held)
            if is_random_variable(x) and x not in held
            else None
        )

    return substitute(output, centre)
