"""Simulate the κ that a model has, to hold against the κ that its prior assumes.

This is done at a tiny scale, where any slab is idle and the KL divergence is half the Fisher information
times the squared move of the predictor. All but the scale's own coefficients is held at a posterior draw,
and the result is averaged over such draws. The evidence and joint divergences vanish to that order, so the
Fisher limit of their reference stands in. A budget's κ is per trial, and at a typical row.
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
from pymc.pytensorf import reseed_rngs
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import interpreted
from predcp._backend.ops import Refusal, at_centre
from predcp._backend.progress import track
from predcp._backend.row_means import fixed_and_random
from predcp._curves import Rescaled
from predcp._priors.budget import Budget
from predcp._priors.density import POWERS, Density
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.reader.likelihood import Likelihood
from predcp._report.draws import element_name, flat

_OFF = 1e-40
"""A variance is multiplied by this to switch its component off."""
_DRAWS, _REDRAWS = 100, 4
"""Draws of the posterior, and of the coefficients at each: fewer of those if there are many components."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


def kappa_ratios(
    model: pm.Model,
    scale: TensorVariable,
    posterior: xr.Dataset,
    density: Callable[[int], Density | Budget],
    rng: np.random.Generator,
) -> dict[str, tuple[float, float]]:
    """For each element of the scale, the simulated κ over the assumed κ, and its standard error.

    A budget also gets the mean of those, weighted by their shares, under its own name.
    """
    in_budget = isinstance(scale.owner.op, BudgetRV)
    likelihood, *others = Likelihood.reached_by(scale, model)
    if others:
        raise Refusal("several observed variables depend on it")
    # The fixed part is kept out of every difference, since the log of no exposure is infinite.
    fixed, predictor = fixed_and_random(likelihood.predictor)
    eta = pt.tensor(shape=(None, *likelihood.shape), dtype="float64")
    weight = pt.exp(likelihood.family.log_information(fixed + eta)) + pt.zeros_like(eta)
    upstream, given = set(ancestors([predictor, weight])), set(ancestors(scale.owner.inputs))
    fitted = {x: flat(posterior, x.name) for x in model.free_RVs if x in upstream}
    draws = rng.integers(len(fitted[scale]), size=_DRAWS)
    kappa = float(np.finfo(pytensor.config.floatX).eps) ** 0.75  # Tiny, yet not lost to rounding.

    # The reference is the model without this component, nor any other PredCP one that the prior is not given.
    off = [x for x in fitted if x not in given and isinstance(x.owner.op, PredCPRV | BudgetRV)]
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
    own = own - set(ancestors([weight])) | {x for x in fitted if x not in held and scale in ancestors([x])}
    kept = [x for x in held if x not in own]
    has_intercept = any(np.allclose(effect(x, 1.0), 1, atol=1e-3) for x in free)

    simulate = interpreted(kept, [at_centre(predictor, {*held, *ancestors(own)})])
    at_fit = interpreted(list(fitted), [predictor])
    weigh = interpreted([eta, *fitted], [weight])
    count_trials = interpreted(
        list(fitted), [pt.broadcast_to(likelihood.family.per_trial()[1], likelihood.shape)]
    )
    elements = list(np.ndindex(fitted[scale].shape[1:]))
    redraws = int(np.clip(_REDRAWS**2 // len(elements), 1, _REDRAWS))
    generators = [x for x in simulate.get_shared() if isinstance(x.type, RandomType)]

    def ratios_at(draw: int) -> Iterator[float]:
        point, whole = {x: held[x][draw] for x in kept}, [values[draw] for values in fitted.values()]
        reference = np.broadcast_to(at_mean(*(values[draw] for values in held.values()))[0], likelihood.shape)
        if in_budget:
            trials = count_trials(*whole)[0].astype(float)
            reference = np.full(likelihood.shape, np.average(reference, weights=trials))
        if has_intercept:
            reference = _refitted(reference, at_fit(*whole)[0], lambda etas: weigh(etas, *whole)[0])
        information = weigh(reference[None], *whole)[0]
        if in_budget:
            information = trials * information.sum() * trials.size / trials.sum() ** 2

        def simulated(value: np.ndarray, seed: int) -> np.ndarray:
            reseed_rngs(generators, seed)
            return simulate(*(point | {scale: value}).values())[0]

        tiny = np.broadcast_to(_value_at(density(draw), kappa), np.shape(point[scale]))
        still = {seed: simulated(point[scale], seed) for seed in rng.integers(2**31, size=redraws)}
        for index in elements:
            moved = np.array(point[scale])
            moved[index] = tiny[index]
            moves = (simulated(moved, seed) - x for seed, x in still.items())
            yield np.mean([np.mean(information * move**2) for move in moves]) / (2 * kappa)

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


def _value_at(prior: Density | Budget, kappa: float) -> np.ndarray:
    """The value of a scale, or of each sd of a budget if it were alone, that gives this κ."""
    if isinstance(prior, Budget):
        return prior.sds(_value_at(prior.total, kappa), 1.0)
    prior = replace(prior, curve=prior.curve.fisher) if isinstance(prior.curve, Rescaled) else prior
    return prior.from_log_kappa(np.log([kappa]))[0]


def _shares(budget: Any, sds: np.ndarray) -> np.ndarray:
    return budget.log_kappa_and_shares(sds.astype(float))[1]


def _mean_and_error(ratios: np.ndarray) -> tuple[float, float]:
    if np.count_nonzero(ratios) > 1:  # An indicator may switch the component off.
        ratios = ratios[ratios != 0]
    return ratios.mean(), ratios.std(ddof=1) / np.sqrt(len(ratios))


def _refitted(
    reference: np.ndarray, fitted: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Shift the reference by as much as its intercept would move if it were fitted without the components.

    A prior that is not given the intercept assumes a fixed offset in its place. The fitted intercept is no
    match for that, since it trades off against the mean of the effects. Newton's method zeroes the sum over
    rows of the information's integral from the reference to the fit: under a canonical link, the score.
    """
    for _ in range(20):
        gap = fitted - reference
        score = np.sum(
            gap * np.tensordot(_WEIGHTS / 2, weigh(reference + np.multiply.outer((_NODES + 1) / 2, gap)), 1)
        )
        reference = reference + np.clip(step := score / weigh(reference[None]).sum(), -1, 1)
        if abs(step) < 0.02:
            break
    return reference
