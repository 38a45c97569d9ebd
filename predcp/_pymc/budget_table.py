"""Say what `auto_prior` did: each scale's old prior, and the size of its new one."""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.printing import str_for_dist
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from rich import get_console

from predcp._backend import inputs
from predcp._backend.graphs import evaluate, interpreted, is_fixed, is_random_variable
from predcp._backend.ops import at_centre, is_elemwise, shape_of
from predcp._priors.budget import Budget
from predcp._pymc.auto import Outcome
from predcp._pymc.budget import from_sd
from predcp._reference.component import log

_DRAWS, _CURVES, _TOTALS, _MOST_VALUES = 1000, 25, 200, 2e7
"""Draws of what a budget is conditional on; how many of them stand for the rest; totals at each of those."""


def say(outcome: Outcome, old: pm.Model, old_priors: dict[str, str] | None = None) -> pd.DataFrame:
    """Warn of what was left, show the table unless PyMC's log is silenced, and return it."""
    model, rows, captions = outcome.model, {}, []
    for name, reason in outcome.unread.items():
        inputs.warn(f"{name!r} keeps its prior, because {reason}.")
    for x in old.free_RVs:
        if model[x.name] in model.free_RVs and _matters(x, old) and not _matters(model[x.name], model):
            inputs.warn(f"{x.name!r} only shaped priors that were replaced, so the data no longer inform it.")

    for name, group in outcome.budgets.items():
        prior, (sds, held) = model[name].owner.op.template, _quantiles(model[name])
        by_element = [x for x in group for _ in range(int(np.prod(shape_of(model[x.scale]))))]
        for label, member, figures in zip(prior.labels, by_element, sds.T, strict=True):
            low, median, high = np.sort(from_sd(figures, member.on))
            was = (old_priors or {}).get(member.name) or prior_text(old[member.name])
            rows[label] = {"on": member.on, "old_prior": was, "median": median, "5%": low, "95%": high}
        captions.append(
            f"{name}: {prior.total.prior} on the total κ ({prior.divergence}) of {len(prior.labels)} scale(s)"
            + (f", described with {', '.join(held)} held at the start of sampling" if held else "")
        )
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("scale")
    if log.isEnabledFor(logging.INFO):
        _show(table, captions)
    return table


def prior_text(x: TensorVariable) -> str:
    """As PyMC prints it, but with numbers where it would print "<constant>"."""

    def number(value: TensorVariable) -> TensorVariable:
        if not isinstance(value, TensorVariable) or value.owner is None or not is_fixed(value):
            return value
        while isinstance(value.owner and value.owner.op, DimShuffle):
            value = value.owner.inputs[0]
        # A gamma or an exponential holds its scale, and is written with its rate.
        rate = isinstance(x.owner.op, pm.Gamma | pm.Exponential) and is_elemwise(value, ps.Reciprocal)
        return pt.constant(evaluate(value.owner.inputs[0] if rate else value))

    shown = Apply(x.owner.op, [*map(number, x.owner.inputs)], [y.type() for y in x.owner.outputs])
    return str_for_dist(shown.outputs[x.index])


def _show(table: pd.DataFrame, captions: list[str]) -> None:
    def rounded(x: float) -> str:
        return f"{float(f'{x:.2g}'):g}"

    log.info("%s", "\n".join(captions))
    if get_console().is_jupyter:
        from IPython.display import display_html

        display_html(table.to_html(float_format=rounded, max_rows=40), raw=True)
    else:
        log.info("%s", table.rename_axis(None).to_string(float_format=rounded, max_rows=40))


def _matters(x: TensorVariable, model: pm.Model) -> bool:
    return x in ancestors([*model.observed_RVs, *model.potentials])


def _quantiles(variable: TensorVariable) -> tuple[np.ndarray, list[str]]:
    """The 5%, 50% and 95% points of each sd's marginal prior, and what had to be held as it has no draws."""
    template, params, rng = variable.owner.op.template, variable.owner.inputs[2:], np.random.default_rng(0)
    given = [x for x in ancestors(params) if is_random_variable(x)]
    improper = [x for x in given if isinstance(x.owner.op, pm.Flat | pm.HalfFlat)]
    drawn = [x for x in given if not set(improper) & set(ancestors([x]))]
    # A variable may have no draws, or give no prior at some. That must not cost the user the model.
    with suppress(Exception), np.errstate(all="ignore"):
        draw = interpreted([], [at_centre(x, drawn) for x in params] or [pt.constant(0.0)])
        values = sum(int(np.prod(shape_of(x))) for x in (*params, *given))
        count = int(np.clip(_MOST_VALUES / values, _CURVES, _DRAWS)) if params else 1
        priors = sorted((template._bind(draw()) for _ in range(count)), key=_steepness)
        strata, a = np.array_split(np.array(priors), min(_CURVES, count)), template.concentration
        per_stratum, sds = _TOTALS * (1 if params else _CURVES), []
        for stratum in strata:
            total = stratum[len(stratum) // 2].total.draws(_spread(per_stratum, rng))
            sizes = np.array([x.sizes for x in stratum])[rng.integers(len(stratum), size=per_stratum)]
            shares = rng.dirichlet(a, per_stratum)
            sds.append(replace(template, sizes=sizes).sds(total, shares))
        held = [x.name for x in given if x not in drawn and x.name]
        return np.quantile(np.vstack(sds), [0.05, 0.5, 0.95], axis=0, method="nearest"), held
    return np.full((3, len(template.labels)), np.nan), []


def _steepness(prior: Budget) -> float:
    """Draws that are alike in this give nearly the same prior."""
    return float(prior.total.curve.evaluate(np.array(0.0))[0])


def _spread(count: int, rng: np.random.Generator) -> np.ndarray:
    return (np.arange(count) + rng.random()) / count
