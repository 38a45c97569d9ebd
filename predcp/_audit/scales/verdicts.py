"""Say when a prior is absurd for the data, and what to do about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from predcp._audit.rows import TAIL, number
from predcp._audit.scales.measure import AuditedScale, Sample
from predcp._audit.scales.observed import LOGISTIC_SD, Observed
from predcp._likelihood.links import CLOGLOG, LOG, PROBIT
from predcp._priors.kappa.r2 import r2_form
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV

_LARGE_FOR_Y, _LARGE_FOR_LINK = 10.0, 6.0
"""A median sd above this, in spreads of y or on the link's scale, is absurd."""
_SMALL = 20.0
"""So is a 95% point that is this many times too small: it explains a quarter of one percent."""
_ROOM = 0.01
"""Noise should have at least this prior probability of outweighing the components."""


class Verdict(NamedTuple):
    rows: list[int]
    """It is about these elements. The total is -1."""
    label: str
    warning: str


class View(NamedTuple):
    """These are the priors' draws, as one predictor sees them."""

    observed: Observed
    drawn: Sample
    at_data: Sample
    """In these, all that the priors are conditional on is held where the data are."""


def of(members: Sequence[AuditedScale], views: Sequence[View]) -> Iterator[Verdict]:
    found = [y for x, rows in _with_rows(members) if not x.icars for y in _on_units(x, rows, views)]
    yield from found
    for view in views if all(x.label != "too large" for x in found) else ():
        family = view.observed.rows.family
        is_noise = family.link is LOG and family.predicts
        # The default budget is in the units of y, so only the prior of the noise itself can be at fault.
        ops = [x.variable.owner.op for x in members]
        is_default = all(isinstance(op, BudgetRV) and not op.template.is_on_kappa for op in ops)
        if not (is_noise or is_default or any(x.icars for x in members)):
            yield from _on_noise(view)


def on_icars(members: Sequence[AuditedScale]) -> Iterator[Verdict]:
    for member, rows in _with_rows(members):
        for name in member.icars:
            yield Verdict(
                list(rows),
                "distorted",
                f"The prior of {member.variable.name!r} is not the one that was written. PyMC's density for "
                f"the ICAR variable {name!r} lacks its factor 1/sigmaⁿ⁻¹, which multiplies the prior by "
                "sigmaⁿ⁻¹. The figures are for the prior as written, so neither it nor the total is judged. "
                "Leave sigma at 1 and multiply the variable by the scale, or use predcp.auto_prior(model).",
            )


def _with_rows(members: Sequence[AuditedScale]) -> Iterator[tuple[AuditedScale, np.ndarray]]:
    start = 0
    for member in members:
        yield member, np.arange(start, start := start + len(member.labels))


def _on_units(member: AuditedScale, rows: np.ndarray, views: Sequence[View]) -> Iterator[Verdict]:
    """Judge a prior by the sd of what it adds to a predictor. A budget is one prior, on its total.

    It is too large if it is so for any predictor, and too small if it is so for all.
    """
    op, labels = member.variable.owner.op, member.labels
    log_variance = np.array([x.at_data.log_variance[:, rows] for x in views])
    if whole := isinstance(op, BudgetRV):
        log_variance = np.logaddexp.reduce(log_variance, axis=2, keepdims=True)
        labels = [member.variable.name]
    median, high = np.exp(np.quantile(log_variance / 2, [0.5, 0.95], axis=1, method="nearest"))
    limits = [[x.unit * (_LARGE_FOR_Y if x.has_units else _LARGE_FOR_LINK)] for x, _, _ in views]
    dwarfed = [x.observed.dwarfs(_SMALL * sd) for x, sd in zip(views, high, strict=True)]
    is_large = np.any(median > limits, axis=0)
    for label, absurd, sds, size in [
        ("too large", is_large, median, "a median sd of"),
        ("too large", np.any(high / TAIL > limits, axis=0) & ~is_large, high, "a 5% chance of an sd over"),
        ("too small", np.all(dwarfed, axis=0) & high.any(axis=0), high, "an sd that is 95% sure to be under"),
    ]:
        if not absurd.any():
            continue
        first, others = np.argmax(absurd), absurd.sum() - 1
        observed, _, at_data = views[nearest := int(np.argmax((sds / limits)[:, first]))]
        if isinstance(op, BudgetRV | PredCPRV):
            kappa = 0.5 if observed.has_units else np.exp(np.median(at_data.log_kappa_at_one))
            example = f", such as predcp.Tail({number(kappa, 1)}, 0.1)" * (whole and len(views) == 1)
            remedy = (
                f"Give it a kappa_prior on {'smaller' if label == 'too large' else 'larger'} values"
                f"{example}, or check that its reference is the model's."
            )
        else:
            log_size = np.median(at_data.log_size[:, rows[first]])
            remedy = _half_normal(member, observed.unit / np.sqrt(at_data.log_sd.shape[1]), log_size)
        yield Verdict(
            list(rows if whole else rows[absurd]),
            label,
            f"The prior of {labels[first]!r}{f' (and of {others} more of its elements)' * bool(others)} is "
            f"far {label} for {'the data' if len(views) == 1 else repr(observed.name)}. "
            f"{_claim(size, sds[nearest, first], observed)} {remedy}",
        )


def _on_noise(view: View) -> Iterator[Verdict]:
    """κ cannot tell under the other links: large counts or rare events decide it, whatever the prior."""
    observed, drawn, at_data = view
    if observed.has_units:
        r2 = r2_form(drawn.log_kappa[:, -1])
        room = np.mean(~(r2 > 0.5))
        claim = f"explain over {min(np.floor(100 * np.quantile(r2, 0.05)), 99):.0f}% of the variance"
    else:
        log_variance = at_data.log_variance[:, -1]
        room = np.mean(log_variance < 2 * np.log(LOGISTIC_SD * observed.unit))
        low = np.exp(np.quantile(log_variance, 0.05, method="nearest") / 2)
        claim = f"have an sd of over {number(low)} {_on_link(low, observed)}"
    if room < _ROOM:
        yield Verdict(
            [-1],
            "no room for noise",
            f"The priors leave no room for noise in {observed.name!r}. They are 95% sure that the components "
            f"together {claim}, and give noise less than a {_ROOM:.0%} chance to outweigh them. Unless you "
            "believe that, narrow the priors, or let predcp.auto_prior(model) put one prior on the total.",
        )


def _claim(size: str, sd: float, observed: Observed) -> str:
    if not observed.has_units:
        return f"It gives its effects {size} {number(sd)} {_on_link(sd, observed)}."
    spread = f"{observed.name!r} has a spread of {number(observed.spread)}"
    return f"It gives its effects {size} {number(sd)}, but {spread}."


def _on_link(sd: float, observed: Observed) -> str:
    family = observed.rows.family
    if family.link is PROBIT:
        return "on the probit scale"
    if family.link.power:
        mean = number(observed.unit / abs(family.link.power))
        return f"in a predictor that must stay positive, and is near {mean} under the {family.link.name} link"
    what = (
        (family.predicts or "mean") if family.link is LOG else "hazard" if family.link is CLOGLOG else "odds"
    )
    change = f"{number(100 * np.expm1(sd))}%" if sd < 0.5 else f"a factor of {number(np.exp(sd))}"
    change = change if sd < np.log(1e6) else "a factor of over a million"
    return f"in the log {what}, which moves the {what} by {change}"


def _half_normal(member: AuditedScale, effect: float, log_size: float) -> str:
    which = "it" if member.on == "sd" else f"the sd, in place of this {member.on},"
    what = "its covariance an sd_dist" if member.in_covariance else f"{which} a prior"
    width = number(effect * np.exp(-log_size / 2), 1)
    return f"Give {what} such as HalfNormal({width}), or use predcp.auto_prior(model)."
