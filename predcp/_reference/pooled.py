"""Pool the components of a scale that reaches several likelihoods. κ is the mean over all their rows."""

from collections.abc import Iterable, Sequence

import numpy as np
import pytensor.tensor as pt

from predcp._backend import Array, xp
from predcp._families.normal import Normal
from predcp._reference.component import Component, log
from predcp._reference.design import Design

STANDARD = Component(Normal(np.float64(1)), Design(np.float64(1)), np.float64(0), np.ones(1))
"""Effects that are measured in units of their information have this reference, with κ = τ/2."""


def share_a_curve(components: Sequence[Component]) -> bool:
    """Return whether they have one family, with a KL curve, and with nothing that cannot differ by row."""
    family = components[0].family
    by_row = list(family.parameters) == family.parameter_names()
    same = all(type(x.family) is type(family) for x in components)
    return same and by_row and family.expected_kl(0.0) is not None


def check_divergence(components: Sequence[Component], divergence: str | None) -> None:
    if share_a_curve(components) or str(divergence).lower() == "fisher":
        return
    if str(divergence).lower() == "evidence":
        raise ValueError("divergence='evidence' does not cover these likelihoods together. Use 'kl'.")
    if not all(x.family.quadratic for x in components):
        log.info("The likelihoods that share a scale have no KL curve in common, so κ is its Fisher limit.")


def slope(component: Component) -> Array:
    """Return dκ/dτ at zero."""
    return xp.exp(component.curve("fisher").log_unit())


def pooled(components: Sequence[Component], shares: np.ndarray) -> Component:
    """Join components with these shares of the rows. Without a common KL curve, the information serves."""
    if not share_a_curve(components):
        v = sum(2 * share * slope(x) for share, x in zip(shares, components, strict=True))
        return Component(STANDARD.family, Design(v), STANDARD.offset, STANDARD.weights)

    def joined(values: Iterable[Array]) -> Array:
        by_row = [value * xp.ones_like(x.weights) for value, x in zip(values, components, strict=True)]
        return (pt if xp.is_symbolic(*by_row) else np).concatenate(by_row)

    family = components[0].family
    parameters = {name: joined(x.family.parameters[name] for x in components) for name in family.parameters}
    return Component(
        family.with_parameters(parameters),
        Design(joined(x.design.v() for x in components)),
        joined(x.offset for x in components),
        joined(share * x.weights / xp.total(x.weights) for share, x in zip(shares, components, strict=True)),
    )
