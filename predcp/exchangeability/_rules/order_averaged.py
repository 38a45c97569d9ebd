"""Define a rule averaged over orderings of its past."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp._backend import inputs
from predcp.exchangeability import _arguments
from predcp.exchangeability._adapted import Adapted, Tally, abilities, remembering
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._rules.mixture import Average


def order_averaged(rule: Rule, orderings: int = 10) -> Rule:
    """Return the rule whose predictive density is the mean of this rule's, over orderings of the past.

    The past is sorted before it is shuffled, so at any one seed the result ignores its order altogether.
    That does not make it exchangeable: it still matters which rows come first.

    Parameters
    ----------
    orderings : int
        How many to draw from the seed; or all of them, if the past has no more. Each takes a fit of its own.

    Examples
    --------
    >>> from scipy import stats
    >>> def sticky(X_past, y_past, X_next, seed):
    ...     return stats.bernoulli(0.2 + 0.6 * y_past[-1] if len(y_past) else 0.5)
    >>> np.exp(order_averaged(sticky)(None, np.array([0, 1, 1]), None, 0).logpdf(1)).round(3)
    np.float64(0.6)
    """
    return _OrderAveraged(_arguments.rule(rule), inputs.count(orderings, "orderings"))


@dataclass(eq=False)
class _OrderAveraged(Adapted):
    rule: Rule
    orderings: int

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Average:
        past = Data.copied(y_past, X_past)
        past = past[np.lexsort([past.y, *(() if past.X is None else past.X.T)])]
        pasts = (past[np.array(order, dtype=int)] for order in self._orders(len(past), seed))
        parts = [self.rule(rows.X, rows.y, X_next, seed) for rows in pasts]
        return Average(parts, None if X_next is None else len(X_next))

    def _orders(self, n: int, seed: int) -> Any:
        if math.factorial(min(n, 20)) <= self.orderings:
            return itertools.permutations(range(n))
        # The spawn key keeps this stream apart from any that the rule makes from its seed and n.
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(n,)))
        return (rng.permutation(n) for _ in range(self.orderings))

    def agreement(self) -> float:
        return abilities(self.rule).agreement()

    def admit(self, rows: Data | None, draws: bool) -> None:
        abilities(self.rule).admit(rows, draws)

    def remembering(self, tally: Tally) -> Rule:
        return _OrderAveraged(remembering(self.rule, tally), self.orderings)
