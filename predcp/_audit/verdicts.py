"""When a prior is absurd for the data, and what to do about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from predcp._audit.measure import Member, Sample
from predcp._audit.observed import Observed
from predcp._audit.reference import Condition
from predcp._families.links import LOG
from predcp._priors.kappa.r2 import r2_form
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV

_LARGE_FOR_Y, _LARGE_FOR_LINK = 10.0, 6.0
"""A median sd above this, in spreads of y or on the link's scale, is absurd."""
_SMALL = 20.0
"""So is a 95% point that is this many times too small: it explains a quarter of one percent."""
_LATENT_NOISE = np.pi**2 / 3
"""The variance of the logistic distribution, which stands for the noise under a logit or a log link."""
_ROOM = 0.01
"""The least prior probability that noise should have of outweighing the components."""


class Verdict(NamedTuple):
    rows: list[int]
    """The elements that it is about. The total is -1."""
    label: str
    warning: str


def of(
    members: Sequence[Member], parts: list[Condition], drawn: Sample, at_data: Sample, observed: Observed
) -> Iterator[Verdict]:
    """`at_data` has all that the priors are conditional on held where the data are."""
    yield from _on_units(members, at_data, observed)
    yield from (Verdict([], "", text) for part in parts for text in _on_residual_sd(part, observed))
    yield from _on_noise(drawn, at_data, observed)


def _on_units(members: Sequence[Member], at_data: Sample, observed: Observed) -> Iterator[Verdict]:
    """Judge each prior by the sd of what it adds to the predictor. A budget is one prior, on its total."""
    start = 0
    for member in members:
        rows, op = np.arange(start, start := start + len(member.labels)), member.variable.owner.op
        log_variance, labels = at_data.log_variance[:, rows], member.labels
        if whole := isinstance(op, BudgetRV):
            log_variance = np.logaddexp.reduce(log_variance, axis=1, keepdims=True)
            labels = [member.variable.name]
        median, high = np.exp(np.quantile(log_variance / 2, [0.5, 0.95], axis=0, method="nearest"))
        limit = _LARGE_FOR_Y if observed.has_units else _LARGE_FOR_LINK
        for label, absurd, sds in [
            ("too large", median > limit * observed.spread, median),
            ("too small", observed.dwarfs(_SMALL * high), high),
        ]:
            if not absurd.any():
                continue
            first, others = np.argmax(absurd), absurd.sum() - 1
            if isinstance(op, BudgetRV | PredCPRV):
                kappa = 0.5 if observed.has_units else np.exp(np.median(at_data.log_kappa_at_one))
                example = f", such as predcp.Tail({_number(kappa, 1)}, 0.1)" * whole
                remedy = (
                    f"Give it a kappa_prior on {'smaller' if label == 'too large' else 'larger'} values"
                    f"{example}, or check that its reference is the model's."
                )
            else:
                log_size = np.median(at_data.log_size[:, rows[first]])
                remedy = _half_normal(member, observed.spread / np.sqrt(at_data.log_sd.shape[1]), log_size)
            yield Verdict(
                list(rows if whole else rows[absurd]),
                label,
                f"The prior of {labels[first]!r}{f' (and of {others} more of its elements)' * bool(others)} "
                f"is far {label} for the data. {_claim(label, sds[first], observed)} {remedy}",
            )


def _on_residual_sd(condition: Condition, observed: Observed) -> Iterator[str]:
    """Every κ is relative to this one, so the same slip in it and in a scale would cancel."""
    if condition.what != "sigma" or condition.quantiles is None:
        return
    _, median, high = np.exp(condition.quantiles)
    if median > _LARGE_FOR_Y * observed.spread:
        label, claim = "large", f"Its median is {_number(median)}"
    elif observed.dwarfs(_SMALL * high):
        label, claim = "small", f"It is 95% sure to be under {_number(high)}"
    else:
        return
    yield (
        f"The prior of the residual sd ({condition.names}) is far too {label} for the data. {claim}, but "
        f"{observed.name!r} has a spread of {_number(observed.spread)}. Standardise it, or give "
        f"the residual sd a prior such as HalfNormal({_number(observed.spread, 1)})."
    )


def _on_noise(drawn: Sample, at_data: Sample, observed: Observed) -> Iterator[Verdict]:
    """κ cannot tell under the other links: large counts or rare events decide it, whatever the prior."""
    if observed.has_units:
        r2 = r2_form(drawn.log_kappa[:, -1])
        room = np.mean(~(r2 > 0.5))
        claim = f"explain over {min(np.floor(100 * np.quantile(r2, 0.05)), 99):.0f}% of the variance"
    else:
        log_variance = at_data.log_variance[:, -1]
        room = np.mean(log_variance < np.log(_LATENT_NOISE))
        low = np.exp(np.quantile(log_variance, 0.05, method="nearest") / 2)
        claim = f"have an sd of over {_number(low)} {_on_link(low, observed)}"
    if room < _ROOM:
        yield Verdict(
            [-1],
            "no room for noise",
            f"The priors leave no room for noise in {observed.name!r}. They are 95% sure that the components "
            f"together {claim}, and give noise less than a {_ROOM:.0%} chance to outweigh them. Unless you "
            "believe that, narrow the priors, or let predcp.auto_prior(model) put one prior on the total.",
        )


def _claim(label: str, sd: float, observed: Observed) -> str:
    size = "a median sd of" if label == "too large" else "an sd that is 95% sure to be under"
    if not observed.has_units:
        return f"It gives its effects {size} {_number(sd)} {_on_link(sd, observed)}."
    spread = f"{observed.name!r} has a spread of {_number(observed.spread)}"
    return f"It gives its effects {size} {_number(sd)}, but {spread}."


def _on_link(sd: float, observed: Observed) -> str:
    what = "mean" if observed.rows.family.link is LOG else "odds"
    change = f"{_number(100 * np.expm1(sd))}%" if sd < 0.5 else f"a factor of {_number(np.exp(sd))}"
    change = change if sd < np.log(1e6) else "a factor of over a million"
    return f"in the log {what}, which moves the {what} by {change}"


def _half_normal(member: Member, effect: float, log_size: float) -> str:
    which = "it" if member.on == "sd" else f"the sd, in place of this {member.on},"
    width = _number(effect * np.exp(-log_size / 2), 1)
    return f"Give {which} a prior such as HalfNormal({width}), or use predcp.auto_prior(model)."


def _number(x: float, digits: int = 2) -> str:
    return "more than 1e+100" if x > 1e100 else f"{float(f'{x:.{digits}g}'):g}"
