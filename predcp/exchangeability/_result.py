"""Define the outcome of a check of exchangeability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predcp._storage import Stored
from predcp.exchangeability._adapted import describe_outside
from predcp.exchangeability._estimate import Analysis, Statistic, Zero, mean_of, pooled
from predcp.exchangeability._runner import Runner, describe

_FIGURES = {
    "log_joint_mean": ("mean", "mean of the log joint"),
    "log_joint_variance": ("variance", "variance of the log joint"),
    "noise_floor": ("floor", "  noise floor"),
    "order_variance": ("order", "  due to order"),
    "fixed_seed_variance": ("fixed_seed", "variance with the seed fixed"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Stored):
    """This is what `check` found. Print it for a summary. Means are in nats, and variances in nats².

    Each `_se` is a standard error. With several data sets it includes the variation between them.

    Attributes
    ----------
    log_joint_mean
        The mean, over orderings and seeds, of Σ log s(y_i | earlier rows). Higher is better.
    log_joint_variance
        Its variance over orderings, each with a seed of its own: `order_variance` plus `noise_floor`.
    noise_floor
        Its variance over seeds, within an ordering.
    order_variance, order_variance_bound
        The variance due to order, cut off at zero, and its upper confidence bound on these data.
    order_variance_per_row
        The same, divided by the number of rows that were scored, so that data of different lengths compare.
    fixed_seed_variance
        Its variance over orderings that share a seed, averaged over seeds.
    p_value
        For the hypothesis that order has no effect on the log joint.
    verdict
        "exchangeable" if the bound is below `tolerance`; otherwise "not exchangeable" if `p_value` is below
        `level`; otherwise "inconclusive".
    steps
        Each step's contribution to the variance due to order. Step 1 has no past.
    datasets
        The figures for each data set.
    zero_probability
        Where an observed value had probability zero. If anywhere, the mean is −∞ and the variances are ∞.
    diagnostics
        What the rule's fits reported, such as divergences, summed.
    outside_mass
        For a language model, the mean probability that fell outside the outcomes. Otherwise None.
    """

    log_joint_mean: float
    log_joint_mean_se: float
    log_joint_variance: float
    log_joint_variance_se: float
    noise_floor: float
    noise_floor_se: float
    order_variance: float
    order_variance_se: float
    order_variance_bound: float
    fixed_seed_variance: float
    fixed_seed_variance_se: float
    p_value: float
    verdict: str
    level: float
    tolerance: float
    steps: pd.DataFrame
    datasets: pd.DataFrame
    zero_probability: pd.DataFrame
    diagnostics: Mapping[str, int]
    _design: str
    outside_mass: float | None = None
    _rows: tuple[int, ...] = ()

    @property
    def order_variance_per_row(self) -> float:
        return float(self._per_row().value)

    @property
    def order_variance_per_row_se(self) -> float:
        return float(self._per_row().se)

    def summary(self) -> str:
        design = f"{len(self.datasets)} data set(s), {self._design}"
        lines = [f"Verdict: {self.verdict} (p = {self.p_value:.3g}; {design})"]
        if len(self.zero_probability):
            lines.append(zero_message(self))
        else:
            lines.append(self._finding())
            labels = {name: label for name, (_, label) in _FIGURES.items()}
            for name, label in (labels | {"order_variance_per_row": "due to order, per row"}).items():
                lines.append(f"  {label:<30}{getattr(self, name):>11.5g} ± {getattr(self, name + '_se'):.2g}")
            bound = f"{100 * (1 - self.level):g}% bound, due to order"
            lines.append(f"  {bound:<30}{self.order_variance_bound:>11.5g} (tolerance {self.tolerance:g})")
            lines += self._advice()
        if self.diagnostics:
            lines.append(f"The fits reported {describe(self.diagnostics)}.")
        return "\n".join(lines) + describe_outside(self.outside_mass)

    def __repr__(self) -> str:
        return self.summary()

    def _per_row(self) -> Statistic:
        # A result from the first release holds only the length of its longest data set.
        rows = self._rows or (len(self.steps) if len(self.datasets) == 1 else np.nan)
        if len(set(np.ravel(rows))) == 1:
            return Statistic(*np.divide([self.order_variance, self.order_variance_se], np.max(rows)))
        each = self.datasets[["order_variance", "order_variance_se"]].div(np.array(rows), axis=0)
        return _over_datasets([Statistic(*pair) for pair in each.to_numpy()])

    def _finding(self) -> str:
        """The verdict is one word for two answers: whether order has an effect, and how large it is."""
        tolerance, small = f"the tolerance of {self.tolerance:g}", self.order_variance_bound < self.tolerance
        if np.isnan(self.p_value):
            return "The effect of order was not tested."
        if self.p_value >= self.level:
            size = "and any that there is lies below" if small else "but there may be one above"
            return f"No effect of order was found, {size} {tolerance}."
        if small:
            return f"Order does have an effect, but its variance is below {tolerance}."
        large = self.order_variance - 2 * self.order_variance_se > self.tolerance
        size = "and its variance is above" if large else "though its variance may be below"
        return f"Order has an effect, {size} {tolerance}."

    def _advice(self) -> list[str]:
        if self.verdict == "not exchangeable":
            top = self.steps.nlargest(3, "contribution").itertuples()
            shares = ", ".join(f"{step} ({share:.2g} ± {se:.2g})" for step, share, se in top)
            return [f"The steps that contribute most: {shares}."]
        if np.isnan(self.noise_floor):
            return ["The rule uses its seed. To tell its noise from order, pass replicates=2 or more."]
        if self.verdict == "inconclusive":
            return ["To decide, use more permutations and replicates, or make the rule less noisy."]
        if self.p_value < self.level:
            return ["To act on so small an effect, lower tolerance."]
        return []


def zero_message(result: Result) -> str:
    dataset, ordering, step, row = next(result.zero_probability.itertuples(index=False))
    place = "some orderings" if pd.isna(ordering) else f"ordering {ordering}"
    return (
        f"The rule gave zero probability to an observed value: row {row} of data set {dataset}, "
        f"at step {step} of {place}. So the log joint is −∞ and its variance infinite. "
        f"See result.zero_probability for all {len(result.zero_probability)} such place(s), "
        "and smooth the rule's predictions to get a finite figure."
    )


def conclude(
    analysis: Analysis, level: float, tolerance: float, runner: Runner, rows: Sequence[int]
) -> Result:
    figures: dict[str, Any] = {}
    table = {}
    for name, (short, _) in _FIGURES.items():
        estimates = [getattr(one, short) for one in analysis.datasets]
        figures[name], figures[f"{name}_se"] = map(float, _over_datasets(estimates))
        table[name], table[f"{name}_se"] = np.array(estimates, dtype=float).T
    for held in (figures, table):
        held["order_variance"] = np.maximum(held["order_variance"], 0.0)

    longest = max(len(one.steps.value) for one in analysis.datasets)
    padded = [
        Statistic(*(np.pad(part, (0, longest - len(part))) for part in one.steps))
        for one in analysis.datasets
    ]
    shares = _over_datasets(padded)
    zeros = [(d, *zero) for d, one in enumerate(analysis.datasets) for zero in one.zeros]
    undecided = "not exchangeable" if analysis.p_value < level else "inconclusive"
    return Result(
        **{name: float(value) for name, value in figures.items()},
        order_variance_bound=analysis.bound,
        p_value=analysis.p_value,
        verdict="exchangeable" if analysis.bound < tolerance else undecided,
        level=level,
        tolerance=tolerance,
        steps=pd.DataFrame(
            {"contribution": shares.value, "se": shares.se}, index=pd.RangeIndex(1, longest + 1, name="step")
        ),
        datasets=pd.DataFrame(table).rename_axis("dataset"),
        zero_probability=pd.DataFrame(zeros, columns=["dataset", *Zero._fields], dtype="Int64"),
        diagnostics=runner.diagnostics,
        _design=analysis.design,
        outside_mass=runner.outside_mass,
        _rows=tuple(rows),
    )


def _over_datasets(estimates: Sequence[Statistic]) -> Statistic:
    """The error comes from the spread between data sets, but is never put below the Monte Carlo error."""
    value, se = pooled(estimates)
    if len(estimates) == 1:
        return Statistic(value, se)
    with np.errstate(invalid="ignore"):
        return Statistic(value, np.fmax(se, mean_of([estimate.value for estimate in estimates]).se))
