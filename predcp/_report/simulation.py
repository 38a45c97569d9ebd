"""Simulate the κ that a model has, to hold against the κ that its prior assumes.

This is done at a tiny scale, where any slab is idle and the KL divergence is half the Fisher information
times the squared move of the predictor. All but the scale's own coefficients is held at a posterior draw,
and the result is averaged over such draws. The evidence and joint divergences vanish to that order, so the
Fisher limit of their reference stands in. A budget's κ is per trial, and at a typical row.

A covariance matrix may hold a jitter that would swamp a tiny scale. There the graph must prove the predictor
linear, and a large scale serves.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import ArrayLike
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import interpreted, reader_of
from predcp._backend.ops import Refusal, at_centre, is_cholesky
from predcp._backend.progress import track
from predcp._curves import Rescaled
from predcp._priors.budget import Budget
from predcp._priors.density import POWERS, Density
from predcp._priors.elementwise import Elementwise
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.reader.conditions import family_without
from predcp._pymc.reader.likelihood import Likelihood
from predcp._pymc.reader.scale import Reading
from predcp._pymc.reader.terms import check_uncorrelated
from predcp._reference.pooled import STANDARD
from predcp._report.draws import element_name, flat
from predcp._report.redrawn import drawable
from predcp._report.row_weights import ObservedRows, per_row, per_trial

_OFF = 1e-40
"""A variance is multiplied by this to switch its component off."""
_DRAWS, _REDRAWS = 100, 4
"""The posterior is drawn so often, and the coefficients at each draw, though less with many components."""
_ABOVE_JITTER = 1e4
"""The jitter in a covariance matrix neither swamps this variance nor is lost beside it."""


def was_simulated(model: pm.Model, scale: TensorVariable) -> bool:
    """Say whether this is a budget of fixed information, whose components cannot be read from the graph."""
    if not isinstance(scale.owner.op, BudgetRV):
        return False
    prior = scale.owner.op.template
    if (
        prior.divergence != "fisher"
        or prior.total.curve._symbols()
        or not isinstance(prior.sizes, np.ndarray)
    ):
        return False
    try:
        _origins(model, scale)
    except Refusal:
        return bool(np.isclose(prior.total.curve.log_unit(), STANDARD.curve("fisher").log_unit()))
    return False


def kappa_ratios(
    model: pm.Model,
    scale: TensorVariable,
    posterior: xr.Dataset,
    density: Callable[[int], Density | Elementwise | Budget],
    rng: np.random.Generator,
) -> dict[str, tuple[float, float]]:
    """Return the simulated κ over the assumed κ, and its standard error, for each element of the scale.

    A budget also gets the mean of those, weighted by their shares, under its own name.
    """
    in_budget, likelihoods = isinstance(scale.owner.op, BudgetRV), Likelihood.reached_by(scale, model)
    parameters = [x for likelihood in likelihoods for x in likelihood.family._symbols()]
    if scale in ancestors(parameters):
        raise Refusal("a parameter of the likelihood depends on it, and not only one linear predictor")
    upstream = set(ancestors([*(x.predictor for x in likelihoods), *parameters]))
    given = set(ancestors(scale.owner.inputs))
    fitted = {x: flat(posterior, x.name) for x in model.free_RVs if x in upstream}
    draws = rng.integers(len(fitted[scale]), size=_DRAWS)
    kappa = float(np.finfo(pytensor.config.floatX).eps) ** 0.75  # Tiny, yet not lost to rounding.

    # The reference is the model without this component, nor any other PredCP one that the prior is not given.
    off = [x for x in fitted if x not in given and isinstance(x.owner.op, PredCPRV | BudgetRV)]
    families = (family_without(x.family, off, typical=in_budget) for x in likelihoods)
    parts, predictors = zip(*map(ObservedRows.of, likelihoods, families), strict=True)
    predictor, ends = pt.concatenate(predictors), np.cumsum([len(x.fixed) for x in parts])[:-1]
    held = {x: values for x, values in fitted.items() if set(off).isdisjoint(ancestors([x]))}
    held |= {x: fitted[x] * np.power(_OFF, 1 / POWERS[_on(x.owner.op)]) for x in off}
    at_mean = interpreted(list(held), [at_centre(predictor, held)])
    point = {x: values[draws[0]] for x, values in held.items()}

    def effect(x: TensorVariable, step: ArrayLike, on: Collection[TensorVariable] = ()) -> np.ndarray:
        start = point | {y: fitted[y][draws[0]] for y in on}
        return at_mean(*(start | {x: start[x] + step}).values())[0] - at_mean(*start.values())[0]

    def matters(x: TensorVariable, on: Collection[TensorVariable] = ()) -> bool:
        return not np.allclose(effect(x, rng.random(point[x].shape) + 1, on), 0, atol=1e-9)

    # What has no effect while the components are off is a coefficient. All but another's are drawn afresh.
    free = [x for x in held if x not in given and x not in off and x.dtype.startswith("float")]
    own = {x for x in free if not matters(x) and (matters(x, [scale]) or not matters(x, off))}
    own = own - set(ancestors(parameters)) | {x for x in fitted if x not in held and scale in ancestors([x])}
    if factorised := any(map(reader_of(scale), filter(_has_factor, ancestors([predictor])))):
        own |= _origins(model, scale) & fitted.keys()
    kept = [x for x in held if x not in own]
    shifts = [np.split(effect(x, 1.0), ends) for x in free]
    has_intercept = [any(part.is_intercept(x[i]) for x in shifts) for i, part in enumerate(parts)]

    simulate = interpreted(kept, [drawable(at_centre(predictor, {*held, *ancestors(own)}), set(kept))])
    at_fit = interpreted(list(fitted), [predictor, *(x for part in parts for x in part._symbols())])
    elements = list(np.ndindex(fitted[scale].shape[1:]))
    redraws = int(np.clip(_REDRAWS**2 // len(elements), 1, _REDRAWS))

    def weights_at(draw: int, reference: np.ndarray) -> np.ndarray:
        eta, *values = at_fit(*(values[draw] for values in fitted.values()))
        remaining = iter(values)
        rows, references = [x._bind(remaining) for x in parts], np.split(reference, ends)
        for i, (part, at) in enumerate(zip(rows, np.split(eta, ends), strict=True)):
            references[i] = part.typical(references[i]) if in_budget else references[i]
            references[i] = part.refitted(references[i], at) if has_intercept[i] else references[i]
        return (per_trial if in_budget else per_row)(rows, references)

    def ratios_at(draw: int) -> Iterator[float]:
        point = {x: held[x][draw] for x in kept}
        weights = weights_at(draw, centre := at_mean(*(values[draw] for values in held.values()))[0])

        def simulated(value: np.ndarray, seed: int) -> np.ndarray:
            simulate.seed(seed)
            return simulate(*(point | {scale: value}).values())[0]

        def squares(moved: np.ndarray, still: np.ndarray) -> np.ndarray:
            """Return the squared moves. With a factored covariance it is the variances that add."""
            return (moved - centre) ** 2 - (still - centre) ** 2 if factorised else (moved - still) ** 2

        tiny, power = _value_at(density(draw), kappa, np.shape(point[scale])), POWERS[_on(scale.owner.op)]
        used = np.full_like(tiny, _ABOVE_JITTER ** (1 / power)) if factorised else tiny
        assumed = kappa * (used / tiny) ** power
        still = {seed: simulated(point[scale], seed) for seed in rng.integers(2**31, size=redraws)}
        for index in elements:
            moved = np.array(point[scale])
            moved[index] = used[index]
            found = [weights @ squares(simulated(moved, seed), x) for seed, x in still.items()]
            yield np.mean(found) / (2 * assumed[index])

    ratios = np.array([list(ratios_at(draw)) for draw in track(draws, f"Simulating {scale.name}")])
    if np.isnan(ratios).any():
        raise ValueError("the predictor is not a number when its scale is near zero")
    found = {element_name(scale.name, index): x for index, x in zip(elements, ratios.T, strict=True)}
    if in_budget:
        shares = [_shares(density(draw), fitted[scale][draw]) for draw in draws]
        found[scale.name] = np.sum(ratios * shares, axis=1)
    return {name: _mean_and_error(x) for name, x in found.items()}


def _on(op: PredCPRV | BudgetRV) -> str:
    return "sd" if isinstance(op, BudgetRV) else op.template.on


def _has_factor(x: TensorVariable) -> bool:
    """Say whether x is made by factorising a covariance matrix, which may have a jitter."""
    return is_cholesky(x) or (x.owner is not None and isinstance(x.owner.op, pm.MvNormal | pm.MvStudentT))


def _origins(model: pm.Model, scale: TensorVariable) -> set[TensorVariable]:
    """Return the variables that it scales. Raise a `Refusal` unless the predictor is linear in them."""
    readings = Reading.all_of(model, scale)
    for reading in readings:
        check_uncorrelated(reading.terms)
    return {term.origin for reading in readings for term in reading.terms}


def _value_at(prior: Density | Elementwise | Budget, kappa: float, shape: tuple[int, ...]) -> np.ndarray:
    """Return the value of each element of a scale, or of a budget if it were alone, that gives this κ."""
    if isinstance(prior, Budget):
        return prior.sds(_value_at(prior.total, kappa, ()), 1.0)
    if isinstance(prior, Elementwise):
        return np.reshape([_value_at(x, kappa, ()) for x in prior.densities], shape)
    prior = replace(prior, curve=prior.curve.fisher) if isinstance(prior.curve, Rescaled) else prior
    return np.full(shape, prior.from_log_kappa(np.log([kappa]))[0])


def _shares(budget: Any, sds: np.ndarray) -> np.ndarray:
    return budget.log_kappa_and_shares(sds.astype(float))[1]


def _mean_and_error(ratios: np.ndarray) -> tuple[float, float]:
    if np.count_nonzero(ratios) > 1:  # An indicator may switch the component off.
        ratios = ratios[ratios != 0]
    return ratios.mean(), ratios.std(ddof=1) / np.sqrt(len(ratios))
