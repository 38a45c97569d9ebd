"""Say what `auto_prior` did: each scale's old prior, and the size of its new one."""

import logging
from collections.abc import Iterator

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
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise, shape_of
from predcp._pymc.auto import Outcome
from predcp._pymc.budget import from_sd
from predcp._pymc.budget_marginals import marginal_quantiles
from predcp._reference.component import log

_COLUMNS = ["on", "old_prior", "median", "5%", "95%"]


def say(outcome: Outcome, old: pm.Model, old_priors: dict[str, str] | None = None) -> pd.DataFrame:
    """Warn of what was left, show the table unless PyMC's log is silenced, and return it."""
    for message in _warnings(outcome, old):
        inputs.warn(message)
    model, rows, captions = outcome.model, {}, []
    for name, group in outcome.budgets.items():
        prior, (sds, remark) = model[name].owner.op.template, marginal_quantiles(model[name])
        by_element = [x for x in group for _ in range(int(np.prod(shape_of(model[x.scale]))))]
        was = {x: (old_priors or {}).get(x.name) or prior_text(old[x.name]) for x in group}
        for label, member, figures in zip(prior.labels, by_element, sds.T, strict=True):
            with np.errstate(all="ignore"):
                low, median, high = np.sort(from_sd(figures, member.on))
            rows[label] = member.on, was[member], median, low, high
        scales = "1 scale" if len(prior.labels) == 1 else f"{len(prior.labels)} scales"
        captions.append(
            f"{name}: {prior.total.prior} on the total κ ({prior.divergence}) of {scales}{remark}"
        )
    table = pd.DataFrame.from_dict(rows, orient="index", columns=_COLUMNS).rename_axis("scale")
    if rows and log.isEnabledFor(logging.INFO):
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
    table = table.rename_axis(None)
    if get_console().is_jupyter:
        from IPython.display import display_html

        display_html(table.to_html(float_format=rounded, max_rows=40), raw=True)
    else:
        log.info("%s", table.to_string(float_format=rounded, max_rows=40))


def _warnings(outcome: Outcome, old: pm.Model) -> Iterator[str]:
    for name, reason in outcome.unread.items():
        yield f"{name!r} keeps its prior, because {reason}."
    if not outcome.budgets and not outcome.unread:
        yield (
            "The model has no hierarchical scale, so its priors are unchanged. To give coefficients a "
            "budget, name them in var_names."
        )
    still = _informed(outcome.model) | {x.name for x in outcome.model.deterministics}
    for name in sorted(_informed(old) - still):
        yield f"{name!r} only shaped priors that were replaced, so the data no longer inform it."
    if off := outcome.off_centre:
        yield (
            f"{len(off)} named coefficient(s) have columns far from centred ({', '.join(off[:5])}"
            f"{', …' if len(off) > 5 else ''}). A column's mean counts towards κ, so its coefficient is "
            "shrunk harder. Centre them, and leave the intercept out of var_names."
        )


def _informed(model: pm.Model) -> set[str]:
    reached = set(ancestors([*model.observed_RVs, *model.potentials]))
    return {x.name for x in model.free_RVs if x in reached}
