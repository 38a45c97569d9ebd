"""A quick penalised fit, whose quadratic approximation the coordinates are made from. It is all numbers."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from predcp._backend import Array
from predcp._families import Family
from predcp._families.links import IDENTITY
from predcp._pymc.reparameterized.matrices import Precision, Stacked, scaled

_ANCHOR = 0.25
"""The total information of imaginary data at the null model, which keep a separable fit finite."""
_LEAST_INFORMATION, _WIDEST, _FLAT = 0.1, 5.0, 1e5
"""A pilot sd is kept where the data say something, and under a nonlinear link moves η by 5 at most."""
_REACH = 30.0
_ROUGHLY = 1e-3
"""How well a step is solved for. The next one corrects it."""


class Pilot(NamedTuple):
    """In these units each effect has prior sd 1, and the posterior precision is information + 1."""

    sd: np.ndarray
    information: sparse.csr_array
    mode: np.ndarray
    family: Family
    predictor: np.ndarray
    one_sided: np.ndarray
    """For each effect, whether the data bound it from one side only, as when all its outcomes are alike."""


def fit(
    design: Stacked,
    family: Family,
    y: np.ndarray,
    offset: np.ndarray,
    pattern: np.ndarray,
    unknown: list[np.ndarray],
    dispersion: str | None,
) -> Pilot:
    """Fisher scoring, with the update of Fellner and Schall for the sds between its steps.

    `pattern` is each effect's prior sd: ∞ if it is flat, and only up to a factor within each set of
    `unknown`. `dispersion` names the family's parameter that is to be fitted too.
    """
    linear = family.link is IDENTITY
    counts = np.isfinite(offset) & (np.broadcast_to(family.per_trial()[1], y.shape) > 0)
    offset, anchor = np.where(counts, offset, 0.0), counts * (not linear) * _ANCHOR / counts.sum()
    null = family.matching_offset(y, np.where(counts | linear, offset, -1e3)) * counts
    squares = design.mean_squares(counts / counts.sum())
    reach = (np.sqrt(np.mean((y - offset) ** 2)) or 1.0) if linear else _REACH
    sd = np.where(np.isinf(pattern), _FLAT * reach / np.sqrt(squares + (squares == 0)), abs(pattern))
    start = (np.std(y - offset) or 1.0) if linear else 0.5
    for members in unknown:
        sd[members] *= start / np.sqrt(squares[members] @ sd[members] ** 2)
    if dispersion and linear:
        family = _dispersed(family, dispersion, y, null, counts, float(counts.sum()))

    ends = sum(np.sign(family.residual(y, np.full(len(y), x))) for x in (-_REACH, _REACH))
    one_sided = design.all_alike(ends / 2 * counts * (not linear))

    effects, eta, old, gram = np.zeros(len(sd)), null, np.zeros(len(y)), sparse.csr_array((0, 0))
    around: list[tuple[float, Array]] = [(1.0, 0.0)]
    for step in range(40):
        weights = sum(w * np.exp(family.log_information(eta + x)) for w, x in around) * counts + anchor
        # The table of weights is dear. While they keep their proportions, it is only rescaled.
        if (
            step == 0
            or np.abs(weights - old * (change := weights.sum() / old.sum())).sum() > 0.1 * weights.sum()
        ):
            old, gram, change = weights, design.gram(weights), 1.0
        precision = Precision(information := scaled(gram, sd * np.sqrt(change)))
        score = sum(w * family.score(y, eta + x) for w, x in around) * counts - anchor * (eta - null)
        score += weights * (eta - offset - design.times(effects))  # The fit starts from η, not from effects.
        move = sd * precision.solve(sd * design.transposed_times(score) - effects / sd, _ROUGHLY)
        gap = (offset + design.times(effects + move) - eta) * counts
        share = 1.0 if linear else min(1.0, 2 / np.abs(gap).max())
        effects, eta = effects + share * move, eta + share * gap
        pilot = Pilot(sd.copy(), information, effects / sd, family, eta, one_sided)

        if not linear:  # Averaging over the doubt about η finds the posterior's mean, and not its mode.
            doubt = np.sqrt(3 * np.minimum(design.variances((sd * precision.unit) ** 2), 4))
            around = [(1 / 6, -doubt), (2 / 3, 0.0), (1 / 6, doubt)]
        pulls, diagonal = _pulls(precision), information.diagonal()
        for members in unknown:
            factor = np.sqrt(np.sum(pilot.mode[members] ** 2) / pulls[members].sum())
            widest = np.inf if linear else _WIDEST / np.sqrt(squares[members] @ sd[members] ** 2)
            least = np.sqrt(_LEAST_INFORMATION / diagonal[members].mean())
            sd[members] *= min(max(np.clip(factor, 0.2, 5), least), widest)
        if dispersion:
            left = max(counts.sum() - pulls.sum(), counts.sum() / 20)
            family = _dispersed(family, dispersion, y, eta, counts, left)
        drift = np.abs(family.log_information(eta) - pilot.family.log_information(eta)) * counts
        if (
            share == 1
            and weights @ gap**2 < 0.05 * pulls.sum()
            and max(np.nanmean(drift), *abs(np.log(sd / pilot.sd))) < 0.05
        ):
            break
    return pilot


def _pulls(precision: Precision) -> np.ndarray:
    """For each effect, the share of its prior variance that the data remove. If they are many, roughly."""
    variances = (
        precision.unit**2
        if precision.factor is None
        else np.diag(precision.solve(np.eye(len(precision.unit))))
    )
    return np.maximum(1 - variances, 1e-12)


def _dispersed(
    family: Family, name: str, y: np.ndarray, eta: np.ndarray, counts: np.ndarray, freedom: float
) -> Family:
    """Scale a parameter so that Σ score · residual, which is Pearson's statistic, meets its expectation."""
    residual = family.residual(y, eta) * counts

    def at(log_factor: float) -> Family:
        return family.with_parameters({name: family.parameters[name] * np.exp(log_factor)})

    def excess(log_factor: float) -> float:
        return np.log(at(log_factor).score(y, eta) @ residual / freedom + 1e-300)

    widest = 40.0 if family.link is IDENTITY else 2.0
    if excess(-widest) * excess(widest) < 0:
        return at(optimize.brentq(excess, -widest, widest, xtol=0.01))
    return family if family.link is IDENTITY else at(min(-widest, widest, key=lambda x: abs(excess(x))))
