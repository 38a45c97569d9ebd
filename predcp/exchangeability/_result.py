"""The outcome of a check of exchangeability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predcp._storage import Stored
from predcp.exchangeability._estimate import Estimate, Findings, Zero, mean_of, pooled
from predcp.exchangeability._runner import describe

_FIGURES = {
    "log_joint_mean": ("mean", "mean of the log joint"),
    "log_joint_variance": ("variance", "variance of the log joint"),
    "noise_floor": ("floor", "  noise floor"),
    "order_variance": ("order", "  due to order"),
    "fixed_seed_variance": ("fixed_seed", "variance with the seed fixed"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Stored):
    """What `check` found. Print it for a summary. Means are in nats, and variances in nats².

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

    def summary(self) -> str:
        design = f"{len(self.datasets)} data set(s), {self._design}"
        lines = [f"Verdict: {self.verdict} (p = {self.p_value:.3g}; {design})"]
        if len(self.zero_probability):
            lines.append(zero_message(self))
        else:
            for name, (_, label) in _FIGURES.items():
                lines.append(f"  {label:<30}{getattr(self, name):>11.5g} ± {getattr(self, name + '_se'):.2g}")
            bound = f"{100 * (1 - self.level):g}% bound, due to order"
            lines.append(f"  {bound:<30}{self.order_variance_bound:>11.5g} (tolerance {self.tolerance:g})")
            lines += self._advice()
        if self.diagnostics:
            lines.append(f"The fits reported {describe(self.diagnostics)}.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    def _advice(self) -> list[str]:
        if self.verdict == "not exchangeable":
            top = self.steps.nlargest(3, "contribution").itertuples()
            shares = ", ".join(f"{step} ({share:.2g} ± {se:.2g})" for step, share, se in top)
            return [f"The steps that contribute most: {shares}."]
        if np.isnan(self.noise_floor):
            return ["The rule uses its seed. To tell its noise from order, pass replicates=2 or more."]
        if self.verdict == "inconclusive":
            return ["To decide, use more permutations and replicates, or make the rule less noisy."]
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


def conclude(findings: Findings, level: float, tolerance: float, diagnostics: Mapping[str, int]) -> Result:
    figures: dict[str, Any] = {}
    table = {}
    for name, (short, _) in _FIGURES.items():
        estimates = [getattr(one, short) for one in findings.datasets]
        figures[name], figures[f"{name}_se"] = map(float, _over_datasets(estimates))
        table[name], table[f"{name}_se"] = np.array(estimates, dtype=float).T
    for held in (figures, table):
        held["order_variance"] = np.maximum(held["order_variance"], 0.0)

    longest = max(len(one.steps.value) for one in findings.datasets)
    padded = [
        Estimate(*(np.pad(part, (0, longest - len(part))) for part in one.steps)) for one in findings.datasets
    ]
    shares = _over_datasets(padded)
    zeros = [(d, *zero) for d, one in enumerate(findings.datasets) for zero in one.zeros]
    undecided = "not exchangeable" if findings.p_value < level else "inconclusive"
    return Result(
        **{name: float(value) for name, value in figures.items()},
        order_variance_bound=findings.bound,
        p_value=findings.p_value,
        verdict="exchangeable" if findings.bound < tolerance else undecided,
        level=level,
        tolerance=tolerance,
        steps=pd.DataFrame(
            {"contribution": shares.value, "se": shares.se}, index=pd.RangeIndex(1, longest + 1, name="step")
        ),
        datasets=pd.DataFrame(table).rename_axis("dataset"),
        zero_probability=pd.DataFrame(zeros, columns=["dataset", *Zero._fields], dtype="Int64"),
        diagnostics=dict(diagnostics),
        _design=findings.design,
    )


def _over_datasets(estimates: Sequence[Estimate]) -> Estimate:
    """The error comes from the spread between data sets, but is never put below the Monte Carlo error."""
    value, se = pooled(estimates)
    if len(estimates) == 1:
        return Estimate(value, se)
    with np.errstate(invalid="ignore"):
        return Estimate(value, np.fmax(se, mean_of([estimate.value for estimate in estimates]).se))
