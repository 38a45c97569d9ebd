"""The prior of each sd in a budget, averaged over whatever the budget is conditional on."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._backend.graphs import interpreted, is_random_variable
from predcp._backend.ops import at_centre, shape_of
from predcp._curves import RowSum
from predcp._priors.budget import Budget

_DRAWS, _CURVES, _MOST_VALUES = 1000, 25, 2e7
"""Draws of what a budget is conditional on; how many curves stand for the rest; a bound on memory."""
_TOTALS = 320
"""For each curve. So many are inverted through a table, whose cost does not grow with the rows."""
_ROWS = 1000
_LEVELS = 0.05, 0.5, 0.95


def marginal_quantiles(node: Apply) -> tuple[np.ndarray, str]:
    """The 5%, 50% and 95% points of each sd, and a remark to end a sentence with."""
    template, params = node.op.template, node.inputs[2:]
    given = [x for x in ancestors(params) if is_random_variable(x)]
    improper = {x for x in given if isinstance(x.owner.op, pm.Flat | pm.HalfFlat)}
    for drawn in [x for x in given if improper.isdisjoint(ancestors([x]))], []:
        try:
            with np.errstate(all="ignore"):
                figures = _quantiles(_draws(template, params, drawn))
        except Exception as error:  # A variable may have no draws. That must not cost the user the model.
            failure = f", which cannot be described ({error})"
            continue
        held = ", ".join(x.name for x in given if x not in drawn and x.name)
        return figures, f", described with {held} held at the start of sampling" if held else ""
    return np.full((3, len(template.labels)), np.nan), failure


def _draws(template: Budget, params: list[TensorVariable], drawn: list[TensorVariable]) -> list[Budget]:
    draw = interpreted([], [at_centre(x, drawn) for x in params] or [pt.constant(0.0)])
    values = sum(int(np.prod(shape_of(x))) for x in (*params, *drawn))
    count = int(np.clip(_MOST_VALUES / values, _CURVES, _DRAWS)) if drawn else 1
    return [_on_few_rows(template._bind(draw())) for _ in range(count)]


def _on_few_rows(prior: Budget) -> Budget:
    """A family's parameter that differs by row keeps all the rows in the curve. A sample stands for them."""
    curve = prior.total.curve
    if not isinstance(curve, RowSum) or np.size(curve.weight) <= _ROWS:
        return prior
    log_information = curve.log_size + np.minimum(curve.location, 0)  # Near enough to spread the sample.
    order = np.argsort(np.broadcast_to(log_information, curve.weight.shape))
    rows = order[np.searchsorted(np.cumsum(curve.weight[order]), (np.arange(_ROWS) + 0.5) / _ROWS)]
    parts = (x[rows] if np.ndim(x) else x for x in (curve.log_size, curve.location, curve.v))
    return replace(
        prior, total=replace(prior.total, curve=RowSum(curve.shape, np.full(_ROWS, 1 / _ROWS), *parts))
    )


def _quantiles(priors: list[Budget]) -> np.ndarray:
    """Draws with a like κ at S = 1 have nearly the same curve. Totals and shares lie on a lattice."""
    curves, a = [x.total.curve for x in priors], priors[0].concentration
    order = np.argsort([curve.evaluate(np.array(0.0))[0] for curve in curves])
    units, sizes = np.array([x.log_unit() for x in curves]), np.array([x.sizes for x in priors])

    strata, steps = np.array_split(order, min(_CURVES, len(order))), np.arange(_CURVES * _TOTALS) + 0.5
    totals, rows = [], []
    for i, (stratum, part) in enumerate(zip(strata, np.split(steps, len(strata)), strict=True)):
        middle, these = stratum[len(stratum) // 2], np.resize(stratum, len(part))
        uniform = (np.arange(len(part)) + (i * 2**0.5 + 0.5) % 1) / len(part)
        # Where the curve is a line, this makes the total exact for each draw.
        totals.append(
            priors[middle].total.draws(uniform) * np.exp(np.nan_to_num(units[middle] - units[these]))
        )
        rows.append(these)
    total, row, uniform = np.concatenate(totals), np.concatenate(rows), steps * (5**0.5 - 1) / 2 % 1
    shares = {x: special.betaincinv(x, a.sum() - x, uniform) if len(a) > 1 else 1.0 for x in set(a)}
    variances = (total * shares[x] / sizes[row, k] for k, x in enumerate(a))
    return np.sqrt([np.nanquantile(x, _LEVELS, method="nearest") for x in variances]).T
