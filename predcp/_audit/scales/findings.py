"""Find the rows of the scales and of their totals, and the warnings about them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._audit.rows import Row, quantiles
from predcp._audit.scales import verdicts
from predcp._audit.scales.conditions import Condition, conditions
from predcp._audit.scales.groups import AuditedGroup, AuditedModel
from predcp._audit.scales.measure import AuditedScale, Sample, curve_of, sample
from predcp._audit.scales.observed import Observed, starting_values
from predcp._audit.scales.prior_draws import Held, blocks, refuse_if_not_drawn_as_fitted, variables
from predcp._backend.ops import Refusal, shape_of
from predcp._curves import Curve
from predcp._priors.kappa.r2 import r2_form
from predcp._priors.scale_kinds import from_sd, to_log_sd
from predcp._pymc.beliefs.sizes import movement_in
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._report.blanks import reason_of


@dataclass
class ScaleFindings:
    scales: AuditedModel
    rng: np.random.Generator
    unread: dict[str, str]
    rows: dict[str, dict[str, Row]] = field(default_factory=dict)
    """They go by the name of the variable, and then by label."""
    totals: list[tuple[list[str], str, Row]] = field(default_factory=list)
    """Each has the names of its scales, and its label."""
    starts: dict[str, np.ndarray] = field(default_factory=dict)
    """These values of the scales would give their effects a likely size."""
    warnings: list[str] = field(default_factory=list)
    counted: set[str] = field(default_factory=set)
    """These variables are no scales of their own, but are drawn as part of one."""

    @classmethod
    def of(cls, model: pm.Model, rng: np.random.Generator) -> "ScaleFindings":
        scales = AuditedModel.of(model, int(rng.integers(2**31)))
        found, model = cls(scales, rng, dict(scales.unread)), scales.model
        for group in scales.groups:
            try:
                found._add(group)
            except (ValueError, ArithmeticError) as error:  # Other priors may be so wide that it overflows.
                found.unread |= {x.variable.name: reason_of(error) for x in group.members}
        for name in sorted(
            found.unread, key=lambda x: not isinstance(model[x].owner.op, BudgetRV | PredCPRV)
        ):
            if name not in found.counted:
                found._add_unread(name, found.unread[name])
        return found

    def _add(self, group: AuditedGroup) -> None:
        parts = [part for x in group.predictors for part in conditions(x, self.scales, self.rng)]
        vague = [part for part in parts if part.quantiles is None]
        if not (members := list(self._with_draws(group.members, held := _at_data(vague)))):
            return
        curve, notes = curve_of(group.reference, group.divergence, self.rng)
        rows = _rows(members, drawn := sample(members, curve, held, self.rng), group.adds_up)

        found = list(verdicts.on_icars(members))
        if group.predictors and not any(x.why_no_verdict() for x in group.predictors):
            alone = (curve, drawn) if len(group.predictors) == 1 else None
            views = [self._view(x, members, group.divergence, parts, alone) for x in group.predictors]
            for i, row in enumerate(rows):
                row |= _effects(views, i, self.scales.model) | {"is_judged": True}
            found += verdicts.of(members, views)
        for verdict in found:
            self.warnings.append(verdict.warning)
            for index in verdict.rows:
                rows[index]["verdict"] = verdict.label

        reaches = self.scales.outcomes([x.variable.name for x in members])
        notes += [
            f"With a vague, improper, ordered or penalised prior, {x.names} had to be held at {x.at_data[1]}."
            for x in vague
        ]
        notes += ["Its effects have no common units, so it has only a κ."] * ("move_median" not in rows[-1])
        notes = [rows[-1]["note"], *notes, *self._coverage(group, members, reaches)]
        rows[-1]["note"] = " ".join(dict.fromkeys(notes)).strip()
        left = (row | {"observed": group.label, "divergence": group.divergence} for row in rows)
        for x in members:
            own = self.rows[x.variable.name] = {label: next(left) for label in x.labels}
            if np.isfinite(
                start := from_sd(np.array([_likely_sd(y, len(rows)) for y in own.values()]), x.on)
            ).all():
                self.starts[x.variable.name] = start.reshape(shape_of(x.variable))
        self.totals.append(([x.variable.name for x in members], self._total(group), next(left)))

    def _view(
        self,
        observed: Observed,
        members: list[AuditedScale],
        divergence: str,
        parts: list[Condition],
        alone: tuple[Curve, Sample] | None,
    ) -> verdicts.View:
        """`alone` is the group's own curve and draws, if it has no other predictor."""
        held = _at_data([part for part in parts if part.quantiles is None])
        if alone is None:
            sizes = (observed.sizes.get(x.variable.name, pt.zeros(len(x.labels))) for x in members)
            members = [x._replace(size=size) for x, size in zip(members, sizes, strict=True)]
            curve, _ = curve_of(observed.typical, divergence, self.rng)
        curve, drawn = alone or (curve, sample(members, curve, held, self.rng))
        given = variables([y for x in members for y in (x.size, x.variable)], held)
        if any(x in given for part in parts for x in part.variables):
            return verdicts.View(observed, drawn, sample(members, curve, _at_data(parts), self.rng))
        return verdicts.View(observed, drawn, drawn)

    def _total(self, group: AuditedGroup) -> str:
        if len(self.scales.groups) == 1 and not any("total" in x for x in self.scales.labels.values()):
            return "total"
        is_second = not group.predictors and sum(x.label == group.label for x in self.scales.groups) > 1
        return f"total ({group.label}{', simulated' * is_second})"

    def _coverage(
        self, group: AuditedGroup, members: list[AuditedScale], reaches: list[str]
    ) -> Iterator[str]:
        """Say what the total does with the scales that were not read, or not in the same way."""
        self.counted |= {x.name for x in variables([x.size for x in members], {})}
        apart = [x for x in self.scales.groups if bool(x.predictors) != bool(group.predictors)]
        others = [*self.unread, *(y.variable.name for x in apart for y in x.members)]
        reaching = {x.name for x in ancestors([self.scales.model[y] for y in reaches])}
        for verb, counted in [("includes", True), ("leaves out", False)]:
            if names := [repr(x) for x in others if x in reaching and (x in self.counted) == counted]:
                yield f"It {verb} {', '.join(names)}."

    def _with_draws(self, members: list[AuditedScale], held: Held) -> Iterator[AuditedScale]:
        def refusal(group: list[AuditedScale]) -> str:
            try:
                refuse_if_not_drawn_as_fitted(
                    [y for x in group for y in (x.variable, x.size)],
                    held,
                    self.scales.model,
                    self.scales.description,
                )
                next(blocks([x.variable for x in group], [x.size for x in group], held, self.rng))
            except Refusal as reason:
                return str(reason)
            except Exception as error:
                return f"its prior could not be drawn from ({reason_of(error)})"
            return ""

        any_refused = refusal(members)
        for member in members:
            if any_refused and (reason := refusal([member])):
                self.unread[member.variable.name] = reason
            else:
                yield member

    def _add_unread(self, name: str, reason: str) -> None:
        variable, labels = self.scales.model[name], self.scales.labels[name]
        if isinstance(variable.owner.op, PredCPRV):
            with suppress(Exception):  # What it is conditional on may have no draws.
                self.rows[name] = dict(zip(labels, self._as_stated(variable, reason), strict=True))
        if isinstance(variable.owner.op, BudgetRV):
            self.rows[name] = {label: {} for label in labels}

    def _as_stated(self, variable: TensorVariable, reason: str) -> list[Row]:
        """A PredCP prior knows its own κ, even where the graph cannot confirm it."""
        template, params = variable.owner.op.template, variable.owner.inputs[2:]
        given = variables(params, {})
        improper = [x for x in given if isinstance(x.owner.op, pm.Flat | pm.HalfFlat)]
        held = {x: value for y in improper for x, value in starting_values(y).items()}
        drawn = [
            (to_log_sd(x, template.on), template._bind(values).log_kappa(x))
            for (x,), values in blocks([variable], params, held, self.rng)
        ]
        log_sd, log_kappa = np.concatenate(drawn, axis=1)
        self.counted |= {x.name for x in given} | {f"{variable.name.removesuffix('_sd')}_slab_variance"}
        note = f"This is the κ that its prior states. It cannot be read from the model, because {reason}."
        rows = [_figures(*x) for x in zip(log_kappa.T, log_sd.T, strict=True)]
        return [row | {"on": template.on, "note": f"{note} {row['note']}".strip()} for row in rows]


def _at_data(parts: list[Condition]) -> Held:
    return {x: value for part in parts for x, value in part.at_data[0].items()}


def _effects(views: list[verdicts.View], index: int, model: pm.Model) -> Row:
    """Return what a row's effects add to the predictor that they move most, and how far that moves y."""
    pairs = ((x.observed, np.exp(x.at_data.log_variance[:, index] / 2)) for x in views)
    observed, sds = max(pairs, key=lambda x: np.median(x[1]) / x[0].spread)
    row, likelihood = quantiles("effect", sds / observed.spread), observed.likelihood
    with suppress(Refusal):  # They move a shape, say. Then the move is simulated.
        move, v = movement_in(likelihood, np.ones((1, likelihood.family.rows_per_observation)), model)
        row |= {name: move(sd * np.sqrt(v[0])) for name, sd in quantiles("move", sds).items()}
    return row


def _likely_sd(row: Row, count: int) -> float:
    """Return the sd at which the effects would be half a spread in all, or have a κ of 0.2."""
    size = 2 * row["effect_median"] if "effect_median" in row else np.sqrt(row["kappa_median"] / 0.2)
    return row["sd_median"] / size / np.sqrt(count - 1) or np.nan


def _rows(members: list[AuditedScale], drawn: Sample, adds_up: bool) -> list[Row]:
    """One for each element, and then the total, whose error is at most the largest of theirs."""
    about = [{"on": x.on, "method": x.method, "error": error} for x in members for error in x.error]
    about.append({"method": members[0].method, "error": max(x["error"] for x in about)})
    log_sd = np.column_stack([drawn.log_sd, drawn.log_variance[:, -1] / 2 + (0 if adds_up else np.nan)])
    return [row | _figures(drawn.log_kappa[:, i], log_sd[:, i]) for i, row in enumerate(about)]


def _figures(log_kappa: np.ndarray, log_sd: np.ndarray) -> Row:
    lost, overflow = np.isnan(log_kappa), np.mean(abs(log_sd) > 350)
    notes = [f"{overflow:.0%} of the draws are too extreme for floating point."] * bool(overflow > 0.01)
    notes += [f"κ is undefined in {lost.mean():.1%} of the draws, which are left out."] * bool(lost.any())
    log_kappa = log_kappa if lost.all() else log_kappa[~lost]
    figures = quantiles("kappa", np.exp(log_kappa)) | quantiles("r2", r2_form(log_kappa))
    return figures | quantiles("sd", np.exp(log_sd)) | {"note": " ".join(notes)}
