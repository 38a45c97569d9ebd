"""Make the pilot: a quick penalised fit, from whose quadratic approximation the coordinates are made."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from predcp._backend import Array
from predcp._coordinates.linear_algebra import Precision, StackedDesign, scaled
from predcp._coordinates.tables import Pilot
from predcp._pymc.reparameterized.working_rows import WorkingRows

_LEAST_INFORMATION, _WIDEST, _FLAT = 0.1, 5.0, 1e5
"""A pilot sd is kept where the data say something, and under a nonlinear link moves η by 5 at most."""
_ROUGHLY = 1e-3
"""A step is solved for to this tolerance. The next one corrects it."""


def fit(
    design: StackedDesign, predictors: list[WorkingRows], pattern: np.ndarray, unknown: list[np.ndarray]
) -> Pilot:
    """Fit by Fisher scoring, with the update of Fellner and Schall for the sds between its steps.

    `pattern` is each effect's prior sd: ∞ if it is flat, and only up to a factor within each set of
    `unknown`. The predictors are left in the state that the result was made from.
    """

    def joined(values: Iterable[Array]) -> np.ndarray:
        return np.concatenate([x * rows.counts for x, rows in zip(values, predictors, strict=True)])

    def mean_squares(units: Iterable[float]) -> np.ndarray:
        return design.mean_squares(joined(1 / x.counts.sum() for x in predictors) * joined(units) ** 2)

    ends = np.cumsum([len(x.y) for x in predictors])[:-1]
    counts, offset = joined(1 for _ in predictors), joined(x.offset for x in predictors)
    squares = mean_squares(1 / x.largest_effect for x in predictors)
    squares[squares == 0] = predictors[0].largest_effect ** -2
    sd = np.where(np.isinf(pattern), _FLAT / np.sqrt(squares), abs(pattern))
    squares = mean_squares(1 / x.first_sd for x in predictors)
    for members in unknown:
        sd[members] /= np.sqrt(squares[members] @ sd[members] ** 2)
    squares = mean_squares((not x.linear) / x.unit for x in predictors)
    one_sided = design.all_alike(joined(x.sides() for x in predictors))

    effects, old, gram = np.zeros(len(sd)), np.zeros(len(offset)), sparse.csr_array((0, 0))
    for step in range(40):
        eta, weights = joined(x.eta for x in predictors), joined(x.weights() for x in predictors)
        # The table of weights is dear. While they keep their proportions, it is only rescaled.
        change = weights.sum() / old.sum()
        pairs = zip(np.split(weights, ends), np.split(old * change, ends), strict=True)
        if step == 0 or any(np.abs(x - y).sum() > 0.1 * x.sum() for x, y in pairs):
            old, gram, change = weights, design.gram(weights), 1.0
        precision = Precision(information := scaled(gram, sd * np.sqrt(change)))
        score = joined(x.score() for x in predictors)
        score += weights * (eta - offset - design.times(effects))  # The fit starts from η, not from effects.
        move = sd * precision.solve(sd * design.transposed_times(score) - effects / sd, _ROUGHLY)
        gap = (offset + design.times(effects + move) - eta) * counts
        share = min(x.share_of_step(part) for x, part in zip(predictors, np.split(gap, ends), strict=True))
        effects, eta = effects + share * move, eta + share * gap
        pilot = Pilot(sd.copy(), information, effects / sd, one_sided, np.split(weights, ends))

        eta_sds = np.split(np.sqrt(design.variances((sd * precision.unit) ** 2)), ends)
        freedom, diagonal = _degrees_of_freedom(precision), information.diagonal()
        for members in unknown:
            factor = np.sqrt(np.sum(pilot.mode[members] ** 2) / freedom[members].sum())
            widest = _WIDEST / np.sqrt(squares[members] @ sd[members] ** 2)
            least = np.sqrt(_LEAST_INFORMATION / diagonal[members].mean())
            sd[members] *= min(max(np.clip(factor, 0.2, 5), least), widest)
        for rows, values, eta_sd in zip(predictors, np.split(eta, ends), eta_sds, strict=True):
            rows.move(values, eta_sd)
        leverages = np.array([w @ x**2 for w, x in zip(pilot.weights, eta_sds, strict=True)]) + 1e-300
        used = freedom.sum() * leverages / leverages.sum()
        before = [rows.nuisance.family for rows in predictors]
        drifts = [rows.refit(x) for rows, x in zip(predictors, used, strict=True)]
        if (
            share == 1
            and weights @ gap**2 < 0.05 * freedom.sum()
            and max(*drifts, *abs(np.log(sd / pilot.sd))) < 0.05
        ):
            break
    for rows, family in zip(predictors, before, strict=True):
        rows.nuisance.family = family
    return pilot


def _degrees_of_freedom(precision: Precision) -> np.ndarray:
    """Return the share of each effect's prior variance that the data remove; roughly, if they are many."""
    variances = (
        precision.unit**2
        if precision.factor is None
        else np.diag(precision.solve(np.eye(len(precision.unit))))
    )
    return np.maximum(1 - variances, 1e-12)
