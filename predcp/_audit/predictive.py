"""Compare the data with draws of them from the prior."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from predcp._audit.rows import Row, number, quantiles
from predcp._audit.simulation.findings import Findings
from predcp._audit.simulation.predictions import Prediction
from predcp._audit.simulation.preparation import Simulation
from predcp._backend.progress import track

EXTREME = "probabilities beyond 0.01 and 0.99"
COLUMNS = ["data", "prior_median", "prior_5%", "prior_95%", "prior_below", "note"]
_STATISTICS: dict[str, Callable] = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}
_MOST_EXTREME = 0.3
"""The prior may put this much more of the probabilities at the extremes than the fit does."""
_KEPT_DRAWS, _KEPT_ROWS = 50, 1000


@dataclass(frozen=True)
class Check:
    """This holds draws of one outcome from the prior: statistics of each, and some of their rows."""

    fitted: Prediction
    statistics: dict[str, np.ndarray]
    distances: np.ndarray
    """This is how far each draw's median row is from the mean of y."""
    rows: np.ndarray
    draws: np.ndarray
    probabilities: np.ndarray | None

    @classmethod
    def of(cls, fitted: Prediction, simulation: Simulation) -> "Check":
        outcome, y, setting = fitted.outcome, fitted.outcome.y, simulation.setting
        held = {name: setting.point[name] for name, x in setting.variables.items() if x.why_no_draws}
        rows = np.sort(np.random.default_rng(setting.seed).permutation(y.size)[:_KEPT_ROWS])
        figures, draws, probabilities = [], [], []
        for i, point in enumerate(track(simulation.joint_draws, "Drawing the prior predictive")):
            drawn, point = np.full(y.size, np.inf), point | held
            with suppress(ValueError, ArithmeticError):  # A parameter has overflowed.
                drawn = np.ravel(outcome.drawn(point, (*setting.seed, i), 1)).astype(float)
            figures.append([np.median(abs(drawn - y.mean())), *(f(drawn) for f in _STATISTICS.values())])
            draws.append(drawn[rows])
            if outcome.has_probabilities:
                figures[-1].append(_extreme(p := outcome.probabilities(point)))
                probabilities += [p.reshape(y.size, -1)[rows, -1]] * (p.shape[-1] == 2)
        distances, *columns = np.nan_to_num(np.transpose(figures), nan=np.inf, posinf=np.inf, neginf=-np.inf)
        statistics = dict(zip([*_STATISTICS, EXTREME], columns, strict=False))
        return cls(
            fitted,
            statistics,
            distances,
            rows,
            np.array(draws),
            np.array(probabilities) if probabilities else None,
        )

    def table(self) -> Iterator[tuple[tuple[str, str], Row]]:
        """Yield a row for each statistic. The data's share of extreme probabilities is the fit's."""
        outcome = self.fitted.outcome
        for name, draws in self.statistics.items():
            data = self._extreme_in_fit if name == EXTREME else float(_STATISTICS[name](outcome.y))
            below = np.mean(draws < data) + np.mean(draws == data) / 2
            yield (outcome.name, name), {"data": data, **quantiles("prior", draws), "prior_below": below}

    def too_wide(self) -> str:
        """Say how the priors together are absurd, if they are."""
        outcome, y = self.fitted.outcome, self.fitted.outcome.y
        if outcome.has_probabilities:
            share = np.mean(self.statistics[EXTREME])
            claim = (
                f"The priors put {share:.0%} of the probabilities of {outcome.name!r} beyond 0.01 and 0.99"
            )
            return f"{claim}." * bool(share > self._extreme_in_fit + _MOST_EXTREME)
        distance, size = np.median(self.distances), max(y.std(), abs(y.mean()), self.fitted.noise)
        claim = f"A typical draw of {outcome.name!r} from the prior is {number(distance)} from its mean"
        return f"{claim}, though it has a spread of {number(y.std())}." * bool(distance > 20 * size > 0)

    def too_narrow(self) -> str:
        """Say which statistic of the data is beyond every draw, if one is."""
        name, y = self.fitted.outcome.name, self.fitted.outcome.y
        means, sds = self.statistics["mean"], self.statistics["sd"]
        for what, data, draws in [("mean", y.mean(), means), ("sd", y.std(), sds)][
            : 1 + (np.ptp(y.astype(float)) > 1)
        ]:
            if data > draws.max() or (what == "mean" and data < draws.min()):
                return (
                    f"The {what} of {name!r} is {number(data, 3)}, which is beyond all {len(draws)} draws "
                    f"from the prior ({number(draws.min(), 3)} to {number(draws.max(), 3)})."
                )
        return ""

    @property
    def _extreme_in_fit(self) -> float:
        return _extreme(self.fitted.outcome.probabilities(self.fitted.point))


def _extreme(p: np.ndarray) -> float:
    """Return the share of the rows in which one class is nearly certain."""
    return float(np.mean(p.max(axis=-1) > 0.99))


def compare(findings: Findings) -> tuple[pd.DataFrame, xr.DataTree]:
    """Return the table and some of the draws. If no prior alone has drawn a warning, judge them together."""
    setting = findings.simulation.setting
    checks = [Check.of(x, findings.simulation) for x in setting.predictions if x.can_be_drawn]
    is_explained = bool(findings.warnings)
    for check in checks:
        if is_explained:  # The share of extreme probabilities is worth saying all the same.
            findings.warnings += filter(None, [check.too_wide() * check.fitted.outcome.has_probabilities])
        elif claim := check.too_wide():
            findings.blame_widest(check.fitted.outcome.name, claim)
        elif claim := check.too_narrow():
            findings.warnings.append(
                f"{claim} Widen the priors, or check that the likelihood can give such data."
            )

    rows = dict(row for check in checks for row in check.table())
    held = ", ".join(repr(name) for name, x in setting.variables.items() if x.why_no_draws)
    index = pd.MultiIndex.from_tuples(rows, names=["observed", "statistic"])
    table = pd.DataFrame(rows.values(), index, COLUMNS)
    table["note"] = f"With no draws of {held}, the prior predictive holds them at the fit." * bool(held)
    return table, _as_tree(checks)


def _as_tree(checks: list[Check]) -> xr.DataTree:
    """Return the draws in ArviZ's groups, with rows along one axis, and the fit's probabilities as data."""
    groups: dict[str, dict] = {"prior_predictive": {}, "observed_data": {}}
    for x in checks:
        name = x.fitted.outcome.name.replace("/", "|")  # A tree would read it as a path.
        dims = "chain", "draw", f"{name}_row"
        groups["prior_predictive"][name] = dims, x.draws[None, :_KEPT_DRAWS]
        groups["observed_data"][name] = dims[-1], np.ravel(x.fitted.outcome.y)[x.rows].astype(float)
        if x.probabilities is not None:
            fitted = x.fitted.outcome.probabilities(x.fitted.point).reshape(-1, 2)[x.rows, 1]
            groups["prior_predictive"][f"{name}_probability"] = dims, x.probabilities[None, :_KEPT_DRAWS]
            groups["observed_data"][f"{name}_probability"] = dims[-1], fitted
    return xr.DataTree.from_dict({name: xr.Dataset(group) for name, group in groups.items()})
