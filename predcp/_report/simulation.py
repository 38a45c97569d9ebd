"""Simulate the κ that a model has, to hold against the κ that its prior assumes.

This is done at a tiny scale, where any slab is idle and the KL divergence is half the Fisher information
times the squared move of the predictor. All but the scale's own coefficients is held at a posterior draw,
and the result is averaged over such draws. The evidence and joint divergences vanish to that order, so the
Fisher limit of their reference stands in. A budget's κ is per trial, and at a typical row.

A covariance matrix may hold a jitter that would swamp a tiny scale. There the graph must prove the predictor
linear, and a large scale serves.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import interpreted, parents, reader_of
from predcp._backend.ops import Refusal, at_centre, is_cholesky
from predcp._backend.progress import track
from predcp._curves import Rescaled
from predcp._description import Description, Likelihood, Term
from predcp._priors.budget import Budget
from predcp._priors.density import Density
from predcp._priors.elementwise import Elementwise
from predcp._priors.scale_kinds import from_sd, to_sd
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import moved
from predcp._pymc.redrawn import drawable
from predcp._reference.pooled import STANDARD
from predcp._report.draws import element_name, flat
from predcp._report.row_weights import ObservedRows, per_row, per_trial

_OFF = 1e-40
"""A variance is multiplied by this to switch its component off."""
_DRAWS, _REDRAWS = 100, 4
"""The posterior is drawn so often, and the coefficients at each draw, though less with many components."""
_ABOVE_JITTER = 1e4
"""The jitter in a covariance matrix neither swamps this variance nor is lost beside it."""


def was_simulated(description: Description, scale: TensorVariable) -> bool:
    """Say whether this is a budget of fixed information, whose components cannot be read from the graph."""
    if not isinstance(scale.owner.op, BudgetRV):
        return False
    prior = scale.owner.op.template.measured or scale.owner.op.template
    if (
        prior.divergence != "fisher"
        or prior.total.curve._symbols()
        or not isinstance(prior.sizes, np.ndarray)
    ):
        return False
    is_standard = np.isclose(prior.total.curve.log_unit(), STANDARD.curve("fisher").log_unit())
    return bool(is_standard) and scale.name not in description.scales


def kappa_ratios(
    model: pm.Model,
    description: Description,
    scale: TensorVariable,
    posterior: xr.Dataset,
    density: Callable[[int], Density | Elementwise | Budget],
    rng: np.random.Generator,
) -> dict[str, tuple[float, float]]:
    """Return the simulated κ over the assumed κ, and its standard error, for each element of the scale.

    A budget also gets the mean of those, weighted by their shares, under its own name.
    """
    in_budget, described = isinstance(scale.owner.op, BudgetRV), _predictors(description, scale.name)
    likelihoods = [
        replace(x, predictor=moved(x.predictor, model), family=moved(x.family, model)) for x in described
    ]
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
    removed = [description.scales[x.name] for x in off if x.name in description.scales]
    families = (moved(x.apart_from(removed, typical=in_budget).family, model) for x in described)
    parts, predictors = zip(*map(ObservedRows.of, likelihoods, families), strict=True)
    predictor, ends = pt.concatenate(predictors), np.cumsum([len(x.fixed) for x in parts])[:-1]
    held = {x: values for x, values in fitted.items() if set(off).isdisjoint(ancestors([x]))}
    held |= {x: from_sd(to_sd(fitted[x], _on(x.owner.op)) * np.sqrt(_OFF), _on(x.owner.op)) for x in off}
    at_mean = interpreted(list(held), [at_centre(predictor, held)])

    # The scale's effects are drawn afresh, and so is whatever only shapes them, unless the prior is given it.
    names = _drawn_afresh(description, scale.name)
    own = {x for x in held if x.name in names and x not in off} - given - set(ancestors(parameters))
    own |= {x for x in fitted if x not in held and scale in ancestors([x])}
    if factorised := any(map(reader_of(scale), filter(_has_factor, ancestors([predictor])))):
        own |= {x for x in fitted if x.name in description.scale(scale.name).variables} - {scale}
    kept = [x for x in held if x not in own]
    free = [description.terms[x.name] for x in kept if x not in given and x.name in description.terms]
    has_intercept = [any(_shifts_all_rows(term, x) for term in free) for x in described]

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

        tiny, on = _value_at(density(draw), kappa, np.shape(point[scale])), _on(scale.owner.op)
        used = np.full_like(tiny, from_sd(_ABOVE_JITTER**0.5, on)) if factorised else tiny
        assumed = kappa * (to_sd(used, on) / to_sd(tiny, on)) ** 2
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


def _predictors(description: Description, name: str) -> list[Likelihood]:
    """Return those that a scale is in, whether or not it can be proved to be one."""
    if name in description.scales:
        return [x.likelihood for x in description.scales[name].effects]
    (unread,) = (x for x in description.unread if x.name == name and x.kind == "scale")
    if not unread.reaches or len(unread.predictors) < len(unread.reaches):
        raise Refusal(unread.reason)
    return [description.likelihoods[label] for label in unread.predictors]


def _drawn_afresh(description: Description, name: str) -> set[str]:
    """Return the effects whose size the scale sets, and the variables that shape only those."""
    own = {y for x in description.unread if x.name == name for y in x.variables} - description.terms.keys()
    others: set[str] = set()
    for term in description.terms.values():
        prior = [term.prior.sd, *term.prior.block.parameters] if term.prior else []
        for x in (x for maps in term.maps.values() for x in maps):
            sizes = {y.name for y in parents([*prior, *x.factors, *x.block.parameters])}
            (own if name in sizes else others).update(sizes, [term.name] * (name in sizes or not sizes))
    return own - others


def _shifts_all_rows(term: Term, likelihood: Likelihood) -> bool:
    """Say whether adding 1 to the variable adds 1 to every row, or a number to every row of each class."""
    maps = [x for x in term.maps.get(likelihood.label, ()) if not (x.factors or x.mixing or x.steps)]
    effect = sum((x.matrix.sum(axis=1) for x in maps), start=np.zeros(likelihood.rows))
    first = effect[:width] if (width := likelihood.family.rows_per_observation) > 1 else np.ones(1)
    return bool(abs(first).max() > 0.5) and np.allclose(effect.reshape(-1, width), first, atol=1e-3)


def _value_at(prior: Density | Elementwise | Budget, kappa: float, shape: tuple[int, ...]) -> np.ndarray:
    """Return the value of each element of a scale, or of a budget if it were alone, that gives this κ."""
    if isinstance(prior, Budget):
        if not (prior := prior.measured or prior).is_on_kappa:
            raise Refusal("the deterministic that holds it is no longer in the model")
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
