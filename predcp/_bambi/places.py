"""Find each prior of a Bambi model that `auto_prior` may replace, and the variable that it makes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from predcp._bambi.scales import Scaled, scaled_terms


class Place(NamedTuple):
    """This is an intercept, a common term, an auxiliary parameter such as sigma, or the scale of a term."""

    term: Any
    parameter: Any = None
    """The term is in this parameter's formula. It is None for an auxiliary parameter."""
    scaled: Scaled | None = None
    key: str = ""
    """This is the argument of a `scaled` term's prior."""

    @property
    def name(self) -> str:
        """Return the name of the variable in PyMC."""
        return self.scaled.variable(self.key) if self.scaled else self.term.alias or self.term.name

    @property
    def prior(self) -> Any:
        return self.scaled.arguments[self.key] if self.scaled else self.term.prior

    def set(self, prior: Any) -> None:
        if self.scaled:
            self.scaled.arguments[self.key] = prior
        else:
            self.term.prior = prior


def places_of(model: Any) -> dict[str, Place]:
    """Return them by the name of their variable."""
    return {x.name: x for x in _places(model)}


def _places(model: Any) -> Iterator[Place]:
    yield from (Place(x) for x in model.marginal_parameters.values() if hasattr(x.prior, "dist"))
    for parameter in model.conditional_parameters.values():
        terms = filter(None, [parameter.intercept_term, *parameter.common_terms.values()])
        yield from (Place(term, parameter) for term in terms)
    for scaled in scaled_terms(model):
        yield from (Place(scaled.term, scaled.parameter, scaled, key) for key in scaled.scales)
