"""Join what is found of the scales, of the other variables and of the prior predictive."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from predcp._audit import predictive
from predcp._audit.rows import COLUMNS, FIGURES, Row
from predcp._audit.scales.findings import ScaleFindings
from predcp._audit.simulation.findings import Findings
from predcp._audit.simulation.preparation import Simulation
from predcp._backend.graphs import evaluate
from predcp._pymc.budget_table import prior_text
from predcp._pymc.distribution import PredCPRV
from predcp._report.blanks import reason_of


def assemble(
    model: pm.Model, rng: np.random.Generator
) -> tuple[pd.DataFrame, list[str], pd.DataFrame, xr.DataTree]:
    """Return the summary, the warnings, and the table and the draws of the prior predictive."""
    scales = ScaleFindings.of(model, rng)
    model, warnings = scales.scales.model, scales.warnings
    checks, draws = _simulated(scales, int(rng.integers(2**31)))
    if not scales.scales.data:
        warnings.append(
            "The model has no observed variable, so no prior can be judged. Pass the data as observed."
        )

    def rows_of(name: str) -> dict[str, Row]:
        x, rows = model[name], scales.rows[name]
        if hasattr(x.tag, "correlations"):  # It stands for the correlations of an LKJCholeskyCov.
            factor, note = name[: name.rindex("_vine")], "This row is for its correlations."
            row = max(rows.values(), key=lambda y: y.get("kappa_median", 0))
            rows = {factor: {k: y for k, y in row.items() if "value" not in k} | {"note": note}}
        elements = range(len(rows)) if len(rows) > 1 else [None]
        return {
            label: row | {"prior": _text(x, i)}
            for (label, row), i in zip(rows.items(), elements, strict=True)
        }

    in_totals = {name for names, _, _ in scales.totals for name in names}
    others = (x.name for x in model.free_RVs if x.name in scales.rows and x.name not in in_totals)
    rows = {label: row for name in others for label, row in rows_of(name).items()}
    for names, label, total in scales.totals:
        rows |= {label: row for name in names for label, row in rows_of(name).items()}
        rows[f"{label} of scales" if label in rows else label] = total
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="variable"), COLUMNS)
    texts = {name: "" for name in COLUMNS if name not in FIGURES}
    table = table.astype(dict.fromkeys(texts, object) | dict.fromkeys(FIGURES, float)).fillna(texts)
    return table, warnings, checks, draws


def _simulated(scales: ScaleFindings, seed: int) -> tuple[pd.DataFrame, xr.DataTree]:
    """Add the rows and the warnings of the other variables, and return the prior predictive."""
    model, description = scales.scales.model, scales.scales.description
    try:
        simulation = Simulation(model, description, list(scales.rows), scales.starts, seed)
        findings = Findings(simulation, scales.rows, scales.warnings, scales.unread, scales.counted)
        findings.add_all()
        return predictive.compare(findings)
    except Exception as error:  # A model may hold any code.
        reason = f"because the model could not be simulated ({reason_of(error)})."
    scales.warnings.append(f"The audit is not complete, {reason}")
    effects = {name for x in description.scales.values() for name in x.variables - {x.name}}
    for name in (x.name for x in model.free_RVs if x.name not in effects):
        scales.rows.setdefault(name, {name: {"note": f"It has no figures, {reason}"}})
    return pd.DataFrame(columns=predictive.COLUMNS), xr.DataTree()


def _text(x: TensorVariable, element: int | None) -> str:
    if isinstance(op := x.owner.op, PredCPRV):
        return f"PredCP({getattr(op.template, 'prior', 'layer-wise')})"
    if hasattr(x.tag, "correlations"):
        return f"LKJ({evaluate(x.owner.inputs[2][-1]):g})"
    return prior_text(x, element)
