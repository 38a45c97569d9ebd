"""Assemble an audit."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from predcp._audit.assembly import assemble
from predcp._audit.simulation.findings import ALL
from predcp._backend.graphs import quietly
from predcp._bambi.defaults import is_users, is_users_fixed
from predcp._bambi.fit import is_model
from predcp._bambi.places import places_of
from predcp._bambi.scales import scaled_terms
from predcp._storage import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit(Stored):
    """This is what `audit` found.

    Attributes
    ----------
    summary
        A row for each free variable or element, but for hierarchical effects, and for each total of scales.
    warnings
        A list of sentences.
    predictive
        The mean, sd and extremes of each observed variable, in the data and under the prior.
    prior_predictive
        Some draws from the prior beside the data, for ArviZ.
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        warnings: list[str],
        predictive: pd.DataFrame,
        prior_predictive: xr.DataTree,
    ) -> None:
        self.summary, self.warnings = summary, warnings
        self.predictive, self.prior_predictive = predictive, prior_predictive

    def __repr__(self) -> str:
        from predcp._audit.display import text

        return text(self.summary, self.predictive, self.warnings)

    def plot(self) -> "Figure":
        """Draw how far each prior moves the predictions, against the noise and the data."""
        import matplotlib.pyplot as plt  # Matplotlib is slow to import.

        from predcp._audit.chart import draw

        return draw(plt.figure(), self.summary)

    def plot_predictive(self) -> "Figure":
        """Draw the data beside draws of them from the prior, and return the figure."""
        from predcp._audit.chart import draw_predictive

        return draw_predictive(self.prior_predictive)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the audit as one page that needs no other file and no network."""
        from predcp._display.html import page

        Path(path).write_text(page("PredCP audit", self._repr_html_()), encoding="utf-8")

    def _repr_html_(self) -> str:
        from predcp._audit.display import fragment

        return fragment(self.summary, self.predictive, self.prior_predictive, self.warnings)


def audit(model: Any, *, seed: Any = None) -> Audit:
    """Show what each prior says about predictions, and warn of any that is absurd for the data.

    It draws from the priors, whatever they are, and finds a rough mode. It samples no posterior, and leaves
    the model as it was.

    Parameters
    ----------
    model : a PyMC or Bambi model
    seed
        For the draws.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd", 100), shape=3)
    ...     y = pm.Bernoulli("y", logit_p=effect, observed=[1, 0, 1])
    >>> audit(model, seed=0).summary.loc["sd", "verdict"]
    'too large'
    """
    advice: dict[str, str] = {}
    if is_model(model):
        advice = _advice_for_bambi(model)
        if not model.built:
            (model := copy.copy(model)).build()
        model = model.backend.model
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a PyMC or a Bambi model, not a {type(model).__name__}.")
    with quietly():
        summary, warnings, predictive, draws = assemble(model, np.random.default_rng(seed))
    for usual, own in advice.items():
        warnings = [x.replace(usual, own) for x in warnings]
    return Audit(summary, warnings, predictive, draws)


def _advice_for_bambi(model: Any) -> dict[str, str]:
    """Return the calls to advise in place of the usual ones, which would keep a prior that the user set."""
    advice = {}
    if any(is_users(model, x) for x in scaled_terms(model)):
        names = [x.name for x in scaled_terms(model) if x.scales]
        advice["predcp.auto_prior(model)"] = f"predcp.auto_prior(model, {names})"
    if advice or any(not x.scaled and is_users_fixed(model, x) for x in places_of(model).values()):
        advice[ALL] = f"{ALL} on the model without your own priors"
    return advice
