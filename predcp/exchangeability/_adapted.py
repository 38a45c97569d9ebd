"""Define what our own rules can do beyond one prediction at a time. A user's function needs none of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from predcp.exchangeability._arguments import Data
from predcp.exchangeability._estimate import AGREEMENT

type Tally = Counter[str]
"""A tally counts what the fits report. It is cached with them, and adds up alike in any order."""

_RENORMALISED, _BILLIONTHS = "_renormalised predictions", "_billionths outside"


class Adapted:
    """The defaults are those of a plain function."""

    uses_seed = True
    batch = 0
    """`along` takes this many orderings at once. With zero they are scored step by step."""

    def agreement(self) -> float:
        """Return by how much two computations of one score may differ."""
        return AGREEMENT

    def admit(self, rows: Data | None, draws: bool) -> None:
        """Refuse, before any work, a check that needs sequences like this one, or draws."""

    def remembering(self, tally: Tally) -> Any:
        """Return the rule for one thread and one stretch of work, which may build each answer on the last.

        The rule itself keeps nothing, so it cannot go stale when the user changes a model between checks.
        """
        return self

    def along(
        self, sequences: Sequence[Data], seeds: Sequence[int], first: int, tally: Tally
    ) -> Iterable[Any]:
        """Return, for each sequence, the scores of its rows from `first` on."""
        raise NotImplementedError


class default_key:
    """This is a property that gives way to a `cache_key` that the user sets."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, rule: Any, owner: type | None = None) -> Any:
        return self if rule is None else self._compute(rule)


def abilities(rule: Any) -> Adapted:
    return rule if isinstance(rule, Adapted) else Adapted()


def remembering(rule: Any, tally: Tally) -> Any:
    return rule.remembering(tally) if isinstance(rule, Adapted) else rule


def count_outside(tally: Tally, masses: Iterable[float]) -> None:
    for mass in masses:
        tally.update({_RENORMALISED: 1, _BILLIONTHS: round(mass * 1e9)})


def outside_mass(tally: Tally) -> float | None:
    return tally[_BILLIONTHS] / tally[_RENORMALISED] / 1e9 if tally[_RENORMALISED] else None


def failures(tally: Tally) -> dict[str, int]:
    return {name: count for name, count in tally.items() if name not in (_RENORMALISED, _BILLIONTHS)}


def describe_outside(mass: float | None) -> str:
    """Return a sentence to append, if the rule renormalises."""
    if mass is None:
        return ""
    return f"\nOn average {100 * mass:.3g}% of the model's probability fell outside the outcomes."
