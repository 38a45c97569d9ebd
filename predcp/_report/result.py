"""Hold a report, and show it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from predcp._display.text import as_text, printable
from predcp._report import depth, shares
from predcp._report.draws import Scale
from predcp._statement import Statement
from predcp._storage import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DIAGNOSTICS = ["divergences", "elpd_loo", "elpd_loo_se", "p_loo", "pareto_k_max"]


class Report(Stored):
    """A report has a list of `warnings`, and the tables behind them.

    `summary` has a row for each PredCP variable and budget. `prior` is what `describe` gives for the model,
    and is None for a Stan fit.
    """

    # A report that an earlier release stored may lack these.
    _shares: pd.DataFrame | None = None
    _sensitivity: pd.DataFrame | None = None
    _diagnostics: pd.Series | None = None
    prior: Statement | None = None

    def __init__(
        self,
        table: pd.DataFrame,
        warnings: list[str],
        scales: list[Scale],
        by_share: pd.DataFrame,
        sensitivity: pd.DataFrame,
        diagnostics: pd.Series,
        prior: Statement | None,
    ) -> None:
        self.summary, self.warnings, self._scales, self._shares = table, warnings, scales, by_share
        self._sensitivity, self._diagnostics, self.prior = sensitivity, diagnostics, prior

    @property
    def sensitivity(self) -> pd.DataFrame:
        """This has a row for each coefficient, scale and named quantity, with its prior sensitivity."""
        return pd.DataFrame() if self._sensitivity is None else self._sensitivity

    @property
    def diagnostics(self) -> pd.Series:
        """This has the figures of the whole fit: its divergences and its PSIS-LOO."""
        return (
            self.summary.iloc[0][DIAGNOSTICS].astype(float)
            if self._diagnostics is None
            else self._diagnostics
        )

    @property
    def shares(self) -> pd.DataFrame:
        """This has a row for each budget's components, with the prior and posterior of share and sd."""
        return shares.table({}) if self._shares is None else self._shares

    @property
    def layers(self) -> pd.DataFrame:
        """This has a row for each layer that `resnet` built, which says whether the data use it."""
        return depth.table(self._scales)

    @property
    def kappa(self) -> dict[str, np.ndarray]:
        """This has the posterior draws of κ, by chain and draw, for each row of `summary`."""
        return {scale.name: np.exp(scale.log_kappa) for scale in self._scales}

    def __repr__(self) -> str:
        table = self.summary.T.map(lambda x: f"{x:.4g}" if isinstance(x, float) else x)
        others = (
            self.layers,
            self.shares.filter(regex="^(prior_share_median|share_|sd_median|kappa_ratio$)"),
            self.sensitivity.filter(regex="^(?!r_hat|ess_)").rename(
                columns=lambda x: x.removesuffix("_sensitivity")
            ),
        )
        tables = [
            printable(table).to_string()
            if len(self.summary)
            else self.diagnostics.to_string(float_format="%.4g"),
            *(printable(x).to_string(float_format="%.3g", max_rows=60) for x in others if len(x)),
        ]
        return "\n\n".join([*tables, "\n".join(map(as_text, self.warnings or ["No warnings."]))])

    def plot(self) -> "Figure":
        """Draw each variable's prior and posterior, on κ and on its own scale, and return the figure.

        A network gets one row of panels for all its layers. A budget gets one for its total, and one for
        its components. The last row has the sensitivities, and what the old priors would have given.
        """
        import matplotlib.pyplot as plt  # Matplotlib is slow to import.

        from predcp._report.figure import draw

        return draw(plt.figure(), self._scales, self.sensitivity)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one page that needs no other file and no network."""
        from predcp._display.html import page

        Path(path).write_text(page("PredCP report", self._repr_html_()), encoding="utf-8")

    def _repr_html_(self) -> str:
        from matplotlib.figure import Figure

        from predcp._report.figure import draw
        from predcp._report.page import fragment

        return fragment(
            self.warnings,
            draw(Figure(), self._scales, self.sensitivity),
            *(self.summary, self.layers, self.shares, self.sensitivity, self.diagnostics),
            self.prior,
        )
