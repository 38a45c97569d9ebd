"""Assemble an audit."""

import copy
import os
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm

from predcp._audit.findings import COLUMNS, FIGURES, Findings
from predcp._bambi.defaults import is_users
from predcp._bambi.fit import is_model
from predcp._bambi.scales import scaled_terms
from predcp._storage import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit(Stored):
    """`summary` has a row for each scale and for each total, and `warnings` is a list of sentences."""

    def __init__(self, summary: pd.DataFrame, warnings: list[str]) -> None:
        self.summary, self.warnings = summary, warnings

    def __repr__(self) -> str:
        from predcp._audit.display import cells, notes

        said = [fill(text, 100) for text in (*notes(self.summary), *(self.warnings or ["No warnings."]))]
        return "\n\n".join([cells(self.summary).to_string(max_rows=60)] * (len(self.summary) > 0) + said)

    def plot(self) -> "Figure":
        """Draw each row's R² form, and the size of its effects beside the data's, and return the figure."""
        import matplotlib.pyplot as plt  # Matplotlib is slow to import.

        from predcp._audit.chart import draw

        return draw(plt.figure(), self.summary)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the audit as one page that needs no other file and no network."""
        from predcp._display.html import page

        Path(path).write_text(page("PredCP audit", self._repr_html_()), encoding="utf-8")

    def _repr_html_(self) -> str:
        from predcp._audit.display import fragment

        return fragment(self.summary, self.warnings)


def audit(model: Any, *, seed: Any = None) -> Audit:
    """Show what each scale's prior says about predictions, and warn of any that is absurd for the data.

    It draws from the priors, whatever they are. It samples no posterior, and leaves the model as it was.

    Parameters
    ----------
    model : a PyMC or Bambi model
    seed
        For the prior draws, and for any simulated information.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd", 100), shape=3)
    ...     y = pm.Bernoulli("y", logit_p=effect, observed=[1, 0, 1])
    >>> audit(model, seed=0).summary.loc["sd", "verdict"]
    'too large'
    """
    call = usual = "predcp.auto_prior(model)"
    if is_model(model):
        if any(is_users(model, x) for x in scaled_terms(model)):  # Those are replaced only if they are named.
            call = f"predcp.auto_prior(model, {[x.name for x in scaled_terms(model) if x.scales]})"
        if not model.built:
            (model := copy.copy(model)).build()
        model = model.backend.model
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a PyMC or a Bambi model, not a {type(model).__name__}.")
    with np.errstate(all="ignore"):
        found = Findings.of(model, np.random.default_rng(seed))
    rows = found.in_order()
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="scale"), COLUMNS)
    texts = {name: "" for name in COLUMNS if name not in FIGURES}
    table = table.astype(dict.fromkeys(texts, object) | dict.fromkeys(FIGURES, float)).fillna(texts)
    return Audit(table, [text.replace(usual, call) for text in found.warnings])
