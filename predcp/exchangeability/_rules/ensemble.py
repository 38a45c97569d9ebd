"""The average of several rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp.exchangeability import _arguments, _caller
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._rules.mixture import Mixture


def ensemble(rules: Iterable[Rule]) -> Rule:
    """Return the rule whose predictive density is the mean of these rules' densities.

    Each member gets a seed of its own, so `ensemble([rule] * 10)` is ten independent fits. The weights do
    not learn from the data, so an ensemble of different Bayesian rules is not itself Bayesian.
    """
    if not isinstance(rules, Iterable):
        raise TypeError("rules must be a list of rules. For ten seeds of one rule, pass [rule] * 10.")
    members = tuple(rules)
    if not members:
        raise ValueError("rules is empty. Pass at least one rule.")
    for index, member in enumerate(members):
        _arguments.rule(member, f"rules[{index}]")
    return _Ensemble(members)


@dataclass(frozen=True)
class _Ensemble:
    members: tuple[Rule, ...]

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Mixture:
        seeds = _caller.rule_seeds(np.random.default_rng(seed), len(self.members))
        parts = [rule(X_past, y_past, X_next, own) for rule, own in zip(self.members, seeds, strict=True)]
        return _Average(parts, None if X_next is None else len(X_next))


class _Average(Mixture):
    def __init__(self, parts: list[Any], rows: int | None) -> None:
        diagnostics: Counter[str] = Counter()
        for part in parts:
            diagnostics.update(_caller.diagnostics(part))
        super().__init__(rows, diagnostics)
        self._parts = parts

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        return np.array([_caller.log_scores(part, y, by_row=self.rows is not None) for part in self._parts])

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.integers(len(self._parts), size=self.rows or 1)
        draws = (np.broadcast_to(_caller.variates(self._parts[part], rng), chosen.shape) for part in chosen)
        return np.array([values[row] for row, values in enumerate(draws)])
