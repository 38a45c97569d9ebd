"""Write a row, and any warning, for each free variable that is not hierarchical effects."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from predcp._audit.rows import Row, quantiles
from predcp._audit.simulation.moves import units
from predcp._audit.simulation.preparation import Simulation
from predcp._audit.simulation.remedies import remedy
from predcp._audit.simulation.variables import Variable
from predcp._audit.simulation.verdicts import Judged, Verdict
from predcp._backend.progress import track
from predcp._priors.kappa.r2 import r2_form
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.names import element_names
from predcp._pymc.regression.renewal import is_marked
from predcp._report.blanks import reason_of

ALL = 'predcp.auto_prior(model, "all")'
_FAULTS = {"conflict": "conflicts with the data", "improper": "is improper"}
_MOST_NAMED = 5


@dataclass
class Findings:
    """`rows` has each variable's, by label. It starts with those of the scales, which are completed here."""

    simulation: Simulation
    rows: dict[str, dict[str, Row]]
    warnings: list[str]
    unread: Mapping[str, str]
    """These look like scales, but could not be read as such, for these reasons."""
    parts_of_scales: Collection[str]
    """These multiply the effects of a scale, as a horseshoe's local scales do."""
    _judged: dict[str, list[Judged]] = field(default_factory=dict)

    def add_all(self) -> None:
        parts = self.simulation.parts
        measured = [x for x in parts if not self._is_judged(x) and self.simulation.outcomes(x)]
        elements = [
            y for x in measured for y in parts[x] if y.index is not None and y.variable.support != "discrete"
        ]
        unit = dict(zip(elements, units(elements), strict=True))
        count = sum(x.variable.support == "real" for x in elements)
        for name in track(parts, "Moving each variable"):
            self._judged[name] = [Judged(x, unit.get(x, np.nan), count) for x in parts[name]]
            self._add(self.simulation.variables[name])

    def blame_widest(self, outcome: str, claim: str) -> None:
        """Warn that the priors together are too wide for an outcome, and name those that move it most."""
        sizes = {
            name: max(np.nan_to_num(row.get("kappa_median", 0)) for row in self.rows[name].values())
            for name, x in self.simulation.variables.items()
            if name in self._judged and x.draws is not None
            if outcome in [y.name for y in self.simulation.outcomes(name)]
        }
        widest = sorted((x for x in sizes if sizes[x] >= max(sizes.values()) / 3), key=lambda x: -sizes[x])
        for row in (row for name in widest for row in self.rows[name].values()):
            row["verdict"] = "too wide together"
        named = widest[:_MOST_NAMED]
        said = [f"The widest {'is' if len(named) == 1 else 'are'} {', '.join(map(repr, named))}."] * bool(
            named
        )
        said += [f"{remedy(self._judged[x], whose=repr(x))}." for x in named if not self._is_judged(x)]
        self.warnings.append(" ".join([claim, *said, f"To put one prior on their total, use {ALL}."]))

    def _add(self, x: Variable) -> None:
        labels = element_names(self.simulation.model, x.name) if x.is_by_element else [x.name]
        rows = self.rows.setdefault(x.name, {label: {} for label in labels}).values()
        reason, judged = self._why_no_verdict(x), self._judged[x.name]
        try:
            if x.draws is not None and len(rows) == len(judged):
                for row, y in zip(rows, judged, strict=True):
                    row |= self._figures(y, has_move="move_median" in row) | row
            if x.is_improper and self.simulation.outcomes(x.name):
                self._warn(x, [Verdict("improper", "It allows predictions of any size.")] * len(judged))
            elif x.draws is not None and not reason and not any(row.get("verdict") for row in rows):
                self._warn(x, self._verdicts(x))
        except Exception as error:  # A model may hold any code.
            reason = f"the model could not be simulated ({reason_of(error)})"
        is_counted = x.name in self.parts_of_scales or any(row.get("on") for row in rows)
        reasons = {
            "It has no figures": x.why_no_draws,
            "It has no verdict": not x.why_no_draws and reason,
            "No total counts it as a scale": not is_counted and self.unread.get(x.name),
        }
        for row in rows:
            notes = [row.get("note"), *(f"{what}, because {why}." for what, why in reasons.items() if why)]
            row["note"] = " ".join(filter(None, notes))
            row.setdefault("observed", ", ".join(y.name for y in self.simulation.outcomes(x.name)))

    def _figures(self, judged: Judged, has_move: bool) -> Row:
        part, x = judged.part, judged.part.variable
        row = quantiles("value", part.draws)
        with suppress(
            NotImplementedError
        ):  # Or the error of the draws would show in the median of Normal(0, 10).
            centre = np.ravel(x.centre(part.setting.point))[part.index or 0]
            if (
                x.support == "real"
                and abs(centre - row["value_median"]) < (row["value_95%"] - row["value_5%"]) / 40
            ):
                row["value_median"] = centre
        if has_move or not self.simulation.outcomes(x.name):
            return row
        prediction, moves, kappas = part.distances
        kappas = kappas / np.mean(prediction.outcome.trials(prediction.point))
        row |= {"observed": prediction.outcome.name} | quantiles("move", moves)
        row |= quantiles("kappa", kappas) | quantiles("r2", r2_form(np.log(kappas)))
        if not prediction.can_be_drawn:
            row["note"] = f"It has no move, because PyMC cannot draw {prediction.outcome.name!r}."
        has_effect = (
            x.support in ("real", "positive")
            and not self._is_judged(x.name)
            and not self.simulation.why_no_fit
        )
        return row | (quantiles("effect", judged.effects) if has_effect else {})

    def _verdicts(self, x: Variable) -> list[Verdict | None]:
        """Judge each part's width, and then whether the data conflict with any that passes."""
        judged, fit = self._judged[x.name], self.simulation.fit
        verdicts = [y.as_constant() if self._is_judged(x.name) else y.on_width() for y in judged]
        if not fit or x.name in self.simulation.latent or all(verdicts):
            return verdicts
        found = fit.conflicts(x.name)
        parts = zip(
            verdicts,
            judged,
            np.broadcast_to(found if x.is_by_element else found.any(), len(judged)),
            strict=True,
        )
        return [verdict or (y.conflict() if is_found else None) for verdict, y, is_found in parts]

    def _warn(self, x: Variable, verdicts: Sequence[Verdict | None]) -> None:
        """Give each part of a variable its verdict, and write one warning for each kind."""
        labels, rows = list(self.rows[x.name]), list(self.rows[x.name].values())
        for label in dict.fromkeys(y.label for y in verdicts if y):
            found = {i: y for i, y in enumerate(verdicts) if y and y.label == label}
            for i in found if len(verdicts) == len(rows) else range(len(rows)):
                rows[i]["verdict"] = label
            first, subject = min(found), repr(x.name)
            if len(verdicts) > 1:
                subject += f", at {labels[first]!r}{f' and {len(found) - 1} more' * (len(found) > 1)},"
            fault = _FAULTS.get(label, f"is far {label} for the data")
            advice = self._advice(x, first, found[first].size)
            self.warnings.append(f"The prior of {subject} {fault}. {found[first].claim} {advice}.")

    def _advice(self, x: Variable, first: int, size: float) -> str:
        own, term = self.simulation.model[x.name], self.simulation.description.terms.get(x.name)
        if isinstance(own.owner.op, BudgetRV | PredCPRV) or is_marked(own):
            return "Check that it was made for these data, or give it a kappa_prior that allows them"
        would_be_set = term and term.role != "effects" and len(term.maps) == 1 and not x.model.parents[x.name]
        return remedy(self._judged[x.name], first, size) + f", or use {ALL}" * bool(would_be_set)

    def _why_no_verdict(self, x: Variable) -> str:
        if potentials := self.simulation.potentials(x.name):
            return f"the Potential {potentials[0]!r} reads it, which its figures leave out"
        if not (reached := self.simulation.outcomes(x.name)):
            return "no observed variable depends on it"
        if self.simulation.why_no_fit:
            return f"the model could not be fitted ({self.simulation.why_no_fit})"
        if all(y.is_additive and y.y.size > 1 and not np.ptp(y.y) for y in reached):
            return f"{reached[0].name!r} does not vary"
        if x.name in self.parts_of_scales and x.name in self.simulation.latent:
            return "it counts as a part of the effects of a scale"
        return "it is discrete" * (x.support == "discrete")

    def _is_judged(self, name: str) -> bool:
        """Return whether it is a scale whose width has been judged from what its effects add."""
        return name in self.rows and all(row.get("is_judged") for row in self.rows[name].values())
