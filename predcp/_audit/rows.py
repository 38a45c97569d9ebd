"""The rows of an audit's summary, and its warnings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._audit import verdicts
from predcp._audit.draws import Held, blocks, refuse_if_not_drawn_as_fitted, variables
from predcp._audit.measure import Member, Sample, curve_of, sample
from predcp._audit.observed import Observed, starting_values
from predcp._audit.reference import conditions
from predcp._backend.ops import Refusal
from predcp._priors.density import POWERS
from predcp._priors.kappa.r2 import r2_form
from predcp._pymc.budget import BudgetRV
from predcp._pymc.budget_table import prior_text
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import moved
from predcp._pymc.names import element_names
from predcp._pymc.reader.likelihood import refuse_dims
from predcp._pymc.reader.survey import Predictor, scale_names, survey
from predcp._reference.component import Component
from predcp._reference.design import Design
from predcp._report.blanks import reason_of
from predcp._report.draws import quantiles

FIGURES = [f"{x}_{part}" for x in ("kappa", "r2", "sd", "effect") for part in ("median", "5%", "95%")]
COLUMNS = ["observed", "on", "prior", "divergence", *FIGURES, "verdict", "note"]


@dataclass
class Findings:
    model: pm.Model
    rng: np.random.Generator
    labels: dict[str, list[str]]
    unread: dict[str, str]
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    counted: set[str] = field(default_factory=set)
    """Variables that are no scales of their own, but are drawn as part of one."""

    @classmethod
    def of(cls, model: pm.Model, rng: np.random.Generator) -> "Findings":
        ours = [x.name for x in model.free_RVs if isinstance(x.owner.op, BudgetRV | PredCPRV)]
        scales = {*ours, *scale_names(model)}
        names = [x.name for x in model.free_RVs if x.name in scales]
        copy, predictors, unread = survey(model, names)
        found = cls(model, rng, _labels(model, names), unread)
        qualified = len(predictors) > 1 or any("total" in labels for labels in found.labels.values())
        for predictor in predictors:
            found._add(predictor, copy, f"total ({predictor.observed})" if qualified else "total")
        for name in sorted(unread, key=lambda name: name not in ours):
            if name not in found.counted:
                found._add_unread(name, unread[name])
        if not names:
            found.warnings.append(_why_there_is_nothing(model))
        return found

    def in_order(self) -> dict[str, dict[str, Any]]:
        """By observed variable, with each total last."""
        observed = [*(y.name for y in self.model.observed_RVs), ""]
        return dict(
            sorted(self.rows.items(), key=lambda x: (observed.index(x[1]["observed"]), "prior" not in x[1]))
        )

    def _add(self, predictor: Predictor, copy: pm.Model, total: str) -> None:
        try:
            members, reference, observed = self._in_own_variables(predictor, copy)
        except (Refusal, ValueError) as error:
            self.unread |= {x.scale.name: reason_of(error) for x in predictor.readings}
            return
        parts = conditions(reference, observed, self.rng)
        vague = [part for part in parts if part.quantiles is None]
        held, matched = ({x: v for part in group for x, v in part.values.items()} for group in (vague, parts))
        if not (members := list(self._with_draws(members, held))):
            return

        budgets = [op.template for x in members if isinstance(op := x.variable.owner.op, BudgetRV)]
        # Under a ceiling, every large sd would have nearly the same κ.
        divergence = budgets[0].divergence if budgets else "fisher" if reference.family.bounded else "kl"
        curve, notes = curve_of(reference, divergence, self.rng)
        drawn = at_data = sample(members, curve, held, self.rng)
        if matched.keys() & variables([y for x in members for y in (x.size, x.variable)], held):
            at_data = sample(members, curve, matched, self.rng)

        rows = _rows(members, drawn, at_data, observed)
        for verdict in verdicts.of(members, parts, drawn, at_data, observed):
            self.warnings.append(verdict.warning)
            for index in verdict.rows:
                rows[index]["verdict"] = verdict.label
        notes += [f"With a vague or improper prior, {x.names} had to be held at {x.where}." for x in vague]
        rows[-1]["note"] = " ".join([rows[-1]["note"], *notes, *self._coverage(members, observed)]).strip()
        common = {"observed": observed.name, "divergence": divergence}
        labels = [*(label for x in members for label in x.labels), total]
        self.rows |= {label: row | common for label, row in zip(labels, rows, strict=True)}

    def _in_own_variables(
        self, predictor: Predictor, copy: pm.Model
    ) -> tuple[list[Member], Component, Observed]:
        """The survey's copy of the model has stand-ins for the priors."""
        members = [
            Member(self.model[name], x.on, pt.as_tensor(moved(size, copy, self.model)), self.labels[name])
            for x, size in zip(predictor.readings, predictor.sizes, strict=True)
            for name in [x.scale.name]
        ]
        (first, *others), y = predictor.readings, predictor.readings[0].observed()
        rows = first.component(Design(np.ones(len(y))), first.offset([x.scale for x in others]))
        typical, rows = (moved(x, copy, self.model) for x in (predictor.reference(), rows))
        return members, typical, Observed(predictor.observed, y, rows)

    def _coverage(self, members: list[Member], observed: Observed) -> Iterator[str]:
        """What the total does with the scales that were not read."""
        self.counted |= {x.name for x in variables([x.size for x in members], {})}
        reaching = {x.name for x in ancestors([self.model[observed.name]])}
        for verb, counted in [("includes", True), ("leaves out", False)]:
            if names := [repr(x) for x in self.unread if x in reaching and (x in self.counted) == counted]:
                yield f"It {verb} {', '.join(names)}."

    def _with_draws(self, members: list[Member], held: Held) -> Iterator[Member]:
        def refusal(group: list[Member]) -> str:
            try:
                refuse_if_not_drawn_as_fitted(
                    [y for x in group for y in (x.variable, x.size)], held, self.model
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
        variable, labels = self.model[name], self.labels[name]
        rows: dict[str, dict[str, Any]] = {}
        if isinstance(variable.owner.op, PredCPRV):
            with suppress(Exception):  # What it is conditional on may have no draws.
                rows = dict(zip(labels, self._as_stated(variable, reason), strict=True))
        if not rows:
            labels = labels if isinstance(variable.owner.op, BudgetRV) else [name]
            rows = {label: {"note": f"It cannot be audited, because {reason}."} for label in labels}
            self.warnings.append(
                f"{name!r} cannot be audited, and no total counts it, because {reason}. "
                + (
                    "Give it a proper prior, or use predcp.auto_prior(model)."
                    if "improper" in reason
                    else "Look at its effect with pm.sample_prior_predictive."
                )
            )
        observed = next((y.name for y in self.model.observed_RVs if variable in ancestors([y])), "")
        self.rows |= {
            label: row | {"observed": observed, "prior": _text(variable)} for label, row in rows.items()
        }

    def _as_stated(self, variable: TensorVariable, reason: str) -> list[dict[str, Any]]:
        """A PredCP prior knows its own κ, even where the graph cannot confirm it."""
        template, params = variable.owner.op.template, variable.owner.inputs[2:]
        given = variables(params, {})
        improper = [x for x in given if isinstance(x.owner.op, pm.Flat | pm.HalfFlat)]
        held = {x: value for y in improper for x, value in starting_values(y).items()}
        drawn = [
            (POWERS[template.on] / 2 * np.log(x), template._bind(values).log_kappa(x))
            for (x,), values in blocks([variable], params, held, self.rng)
        ]
        log_sd, log_kappa = np.concatenate(drawn, axis=1)
        self.counted |= {x.name for x in given} | {f"{variable.name.removesuffix('_sd')}_slab_variance"}
        note = f"This is the κ that its prior states. It cannot be read from the model, because {reason}."
        rows = [_figures(*x) for x in zip(log_kappa.T, log_sd.T, strict=True)]
        return [row | {"on": template.on, "note": f"{note} {row['note']}".strip()} for row in rows]


def _why_there_is_nothing(model: pm.Model) -> str:
    if not model.observed_RVs:
        return "The model has no observed variable, so there is nothing to audit. Pass the data as observed."
    try:
        for y in model.observed_RVs:
            refuse_dims(y)
    except Refusal as reason:
        return f"There is nothing to audit, because {reason}."
    return (
        "The model has no hierarchical scale, so there is nothing to audit. To give coefficients one, name "
        "them in predcp.auto_prior(model, var_names)."
    )


def _rows(members: list[Member], drawn: Sample, at_data: Sample, observed: Observed) -> list[dict[str, Any]]:
    """One for each element, and then the total."""
    about = [{"on": x.on, "prior": text} for x in members for text in [_text(x.variable)] * len(x.labels)]
    log_sd = np.column_stack([drawn.log_sd, drawn.log_variance[:, -1] / 2])
    effect = np.exp(at_data.log_variance / 2) / observed.spread
    return [
        row | _figures(drawn.log_kappa[:, i], log_sd[:, i]) | quantiles("effect", effect[:, i])
        for i, row in enumerate([*about, {}])
    ]


def _figures(log_kappa: np.ndarray, log_sd: np.ndarray) -> dict[str, Any]:
    lost, overflow = np.isnan(log_kappa), np.mean(abs(log_sd) > 350)
    notes = [f"{overflow:.0%} of the draws are too extreme for floating point."] * bool(overflow > 0.01)
    notes += [f"κ is undefined in {lost.mean():.1%} of the draws, which are left out."] * bool(lost.any())
    log_kappa = log_kappa if lost.all() else log_kappa[~lost]
    figures = quantiles("kappa", np.exp(log_kappa)) | quantiles("r2", r2_form(log_kappa))
    return figures | quantiles("sd", np.exp(log_sd)) | {"note": " ".join(notes)}


def _labels(model: pm.Model, names: list[str]) -> dict[str, list[str]]:
    """A budget's elements go by their keys, unless another scale has the same."""
    keys = {x: model[x].owner.op.template.labels for x in names if isinstance(model[x].owner.op, BudgetRV)}
    labels = {name: list(keys.get(name) or element_names(model, name)) for name in names}
    uses = Counter(label for group in labels.values() for label in group)
    clashing = [name for name in keys if any(uses[label] > 1 for label in keys[name])]
    return labels | {name: [f"{name}[{key}]" for key in keys[name]] for name in clashing}


def _text(variable: TensorVariable) -> str:
    op = variable.owner.op
    if isinstance(op, BudgetRV):
        return f"Budget({op.template.total.prior})"
    if isinstance(op, PredCPRV):
        return f"PredCP({getattr(op.template, 'prior', 'layer-wise')})"
    return prior_text(variable)
