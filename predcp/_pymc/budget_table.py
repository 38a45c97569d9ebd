"""Say what `auto_prior` did: each scale's old prior, and the size of its new one."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.printing import str_for_dist
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from rich import get_console

from predcp._backend import inputs
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise, shape_of
from predcp._priors.budget import Budget
from predcp._priors.scale_kinds import from_sd
from predcp._pymc.auto import Outcome
from predcp._pymc.budget_marginals import marginal_draws
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.columns import uncentred_coefficients, uncentred_slopes
from predcp._pymc.covariances import is_correlation, prior_of
from predcp._pymc.orphans import orphan_warnings
from predcp._pymc.plans import Member
from predcp._pymc.regression.renewal import is_marked
from predcp._reference.component import log

_COLUMNS = ["on", "old_prior", "median", "5%", "95%", "method", "error"]
_LEVELS = np.array([0.05, 0.5, 0.95])
_MOST_SHOWN = 80


def say(
    outcome: Outcome,
    old_priors: dict[str, str] | None = None,
    on_slopes: Iterable[str] | None = None,
    stated: Mapping[str, Any] = {},
    notes: Sequence[str] = (),
) -> pd.DataFrame:
    """Warn of what was left, show the table unless PyMC's log is silenced, and return it.

    Bambi has its own words for the old priors, and its own warnings `on_slopes`, which name their columns.
    `stated` has the rows of the beliefs, and `notes` the captions for those and for `keep`.
    """
    for message in _warnings(outcome, on_slopes, bool(notes)):
        inputs.warn(message)
    rows, captions, draws, regression = dict[str, tuple](), [], {}, outcome.regression
    for name, group in outcome.budgets.items():
        prior, (sds, remark) = outcome.node(name).op.template, marginal_draws(outcome.node(name))
        by_element = [(x, error) for x in group for error in x.error]
        was = {x.name: (old_priors or {}).get(x.name) or _old_prior(outcome, x.name) for x in group}
        for label, (member, error), values in zip(prior.labels, by_element, sds, strict=True):
            draws[member.scale] = values
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                figures = np.nanquantile(values, _LEVELS, method="nearest")
                low, median, high = np.sort(from_sd(figures, member.on))
            rows[label] = member.on, was[member.name], median, low, high, member.method, error
        scales = "1 scale" if len(prior.labels) == 1 else f"{len(prior.labels)} scales"
        total = _total(group, prior)
        captions.append(f"{name}: {prior.total.prior} on the total {total} of {scales}{remark}")
    if regression:
        was = {x: (old_priors or {}).get(x) or _old_prior(outcome, x) for x in regression.names}
        place = {name: i for i, name in enumerate(outcome.before.named_vars)}
        found = sorted(regression.figures(draws, _LEVELS), key=lambda x: place[x[0]])
        rows = {label: (on, was[name], *x[[1, 0, 2]], "", 0.0) for name, label, on, x in found} | rows
        left = ((name, x) for name, x in regression.left.items() if name in outcome.model.named_vars)
        captions += [_kept(outcome.model[name], reason) for name, reason in left]
    rows, captions = {**stated, **rows}, [*notes, *captions]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=_COLUMNS).rename_axis("scale")
    if rows and log.isEnabledFor(logging.INFO):
        _show(table, captions)
    return table


def _old_prior(outcome: Outcome, name: str) -> str:
    if name not in outcome.before.named_vars:
        return ""
    return "auto_prior's" if is_marked(x := outcome.before[name]) else prior_text(x)


def _total(group: list[Member], prior: Budget) -> str:
    """Say what the prior is on, and how that was measured."""
    if (method := group[0].method) == "simulated":
        what = "κ (simulated information" if prior.is_on_kappa else "sd (simulated"
        return f"{what}, with a standard error of up to {max(x.error.max() for x in group):.1%})"
    if not prior.is_on_kappa:
        return "sd"
    is_limit = method != prior.divergence != "fisher"
    return f"κ ({'information, for want of a KL curve' if is_limit else prior.divergence})"


def prior_text(x: TensorVariable, element: int | None = None) -> str:
    """Return the prior of a variable or an element as PyMC prints it, with numbers for "<constant>"."""
    if isinstance(x.owner.op, BudgetRV):
        return f"Budget({x.owner.op.template.total.prior})"

    def number(value: TensorVariable) -> TensorVariable:
        if not isinstance(value, TensorVariable) or not is_fixed(value):
            return value
        while isinstance(value.owner and value.owner.op, DimShuffle) and not value.owner.inputs[0].ndim:
            value = value.owner.inputs[0]
        # A gamma or an exponential holds its scale, and is written with its rate.
        rate = isinstance(x.owner.op, pm.Gamma | pm.Exponential) and is_elemwise(value, ps.Reciprocal)
        numbers = np.asarray(evaluate(value.owner.inputs[0] if rate else value))
        if numbers.size > 1 and element is not None and not x.owner.op.ndim_supp:
            with suppress(ValueError):  # It is the size, or the parameter of a distribution inside.
                numbers = np.broadcast_to(numbers, shape_of(x)).flat[element]
        return pt.constant(numbers.flat[0] if numbers.ndim and len(np.unique(numbers)) == 1 else numbers)

    shown = Apply(x.owner.op, [*map(number, x.owner.inputs)], [y.type() for y in x.owner.outputs])
    return str_for_dist(shown.outputs[x.index])


def _show(table: pd.DataFrame, captions: list[str]) -> None:
    def rounded(x: float) -> str:
        return f"{float(f'{x:.2g}'):g}"

    log.info("%s", "\n".join(captions))
    table = table.rename_axis(None).drop(columns=["method", "error"])
    if get_console().is_jupyter:
        from IPython.display import display_html

        display_html(table.to_html(float_format=rounded, max_rows=_MOST_SHOWN), raw=True)
    else:
        log.info("%s", table.to_string(float_format=rounded, max_rows=_MOST_SHOWN))


def _warnings(outcome: Outcome, on_slopes: Iterable[str] | None, was_told: bool) -> Iterator[str]:
    for name, reason in outcome.unread.items():
        yield f"{name!r} keeps its prior, because {reason}."
    if not (outcome.budgets or outcome.unread or outcome.regression or was_told):
        yield (
            "The model has no hierarchical scale, so its priors are unchanged. To set those of its "
            'intercept, coefficients and noise, pass "all".'
        )
    if on_slopes is None:  # Bambi builds no hyperprior for a prior that was replaced.
        yield from orphan_warnings(outcome.before, outcome.model)
    members = {x.scale: x.name for group in outcome.budgets.values() for x in group}
    scales, off = outcome.description.scales if outcome.description else {}, list[str]()
    for scale, name in members.items():
        if name != scale:
            off += map(repr, uncentred_coefficients(outcome.model, scales[scale], name))
        elif on_slopes is None and scale in scales:
            yield from uncentred_slopes(outcome.before, scales[scale])
    yield from on_slopes or ()
    if off:
        yield (
            f"{len(off)} named coefficient(s) have columns far from centred ({', '.join(off[:5])}"
            f"{', …' if len(off) > 5 else ''}). A column's mean counts towards κ, so its coefficient is "
            "shrunk harder. Centre them."
        )


def _kept(x: TensorVariable, reason: str) -> str:
    if isinstance(prior_of(x).owner.op, BudgetRV) or is_correlation(x):
        return f"The correlations of {x.name!r} keep their prior, because they have no units."
    return f"{x.name!r} keeps its prior, because {reason}."
