"""Define the outcome of a test of one property of a rule."""

from collections.abc import Mapping
from dataclasses import dataclass

from predcp._storage import Stored
from predcp.exchangeability._adapted import describe_outside


@dataclass(frozen=True, repr=False)
class PropertyResult(Stored):
    """This is a test that can reject a property, but not prove it.

    Attributes
    ----------
    name
        The property.
    p_value, level
        A rule that has the property is `rejected` with probability at most `level`.
    evidence
        Where the rule came closest to breaking it.
    diagnostics
        What the rule's fits reported, such as divergences, summed.
    outside_mass
        For a language model, the mean probability that fell outside the outcomes. Otherwise None.
    """

    name: str
    p_value: float
    level: float
    evidence: str
    diagnostics: Mapping[str, int]
    outside_mass: float | None = None

    @property
    def rejected(self) -> bool:
        return self.p_value < self.level

    def __repr__(self) -> str:
        outside = describe_outside(self.outside_mass)
        if self.rejected:
            return f"The rule is not {self.name} (p = {self.p_value:.2g}): {self.evidence}.{outside}"
        return f"No evidence against the rule being {self.name} (p = {self.p_value:.2g}).{outside}"
