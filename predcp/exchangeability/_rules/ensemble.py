"""Define the average of several rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp.exchangeability import _arguments, _caller
from predcp.exchangeability._adapted import Adapted, Tally, abilities, remembering
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._rules.mixture import Average, Mixture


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


@dataclass(eq=False)
class _Ensemble(Adapted):
    members: tuple[Rule, ...]

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Mixture:
        seeds = _caller.rule_seeds(np.random.default_rng(seed), len(self.members))
        parts = [rule(X_past, y_past, X_next, own) for rule, own in zip(self.members, seeds, strict=True)]
        return Average(parts, None if X_next is None else len(X_next))

    def agreement(self) -> float:
        return max(abilities(rule).agreement() for rule in self.members)

    def admit(self, rows: Data | None, draws: bool) -> None:
        for rule in {id(rule): rule for rule in self.members}.values():
            abilities(rule).admit(rows, draws)

    def remembering(self, tally: Tally) -> Rule:
        return _Ensemble(tuple(remembering(rule, tally) for rule in self.members))
