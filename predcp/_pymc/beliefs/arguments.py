"""Check `keep` and `beliefs`, find the variables that they name, and remember them for a second call."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import inputs
from predcp._backend.graphs import freeze, is_random_variable, parents
from predcp._pymc.names import element_names

type Belief = tuple[float, float] | TensorVariable
"""This is how far a term moves a prediction, or a distribution that is the prior itself."""

KEPT = "you named it in keep"


class Target(NamedTuple):
    """This is a variable, or the element at one position of its flattened values."""

    name: str
    element: int | None = None

    def label(self, model: pm.Model) -> str:
        return self.name if self.element is None else element_names(model, self.name)[self.element]

    def overlaps(self, other: "Target") -> bool:
        return self.name == other.name and (self == other or None in (self.element, other.element))


def checked_keep(keep: str | Iterable[str] | None) -> list[str]:
    is_one = isinstance(keep, str | TensorVariable) or not isinstance(keep, Iterable)
    names: list[Any] = [] if keep is None else [keep] if is_one else list(keep)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"keep must be a name, or a list of names, not {keep!r}.")
    return names


def checked_beliefs(beliefs: Any) -> dict[str, Belief]:
    if beliefs is None:
        return {}
    if not isinstance(beliefs, Mapping) or not all(isinstance(key, str) for key in beliefs):
        raise TypeError(f"beliefs must be a dict by name, such as {{'sd': (20, 60)}}, not {beliefs!r}.")
    return {key: _checked(belief, f"beliefs[{key!r}]") for key, belief in beliefs.items()}


def _checked(belief: Any, what: str) -> Belief:
    if hasattr(belief, "to_pymc"):  # PreliZ would add its variable to any model that is open.
        with pm.Model(model=None):
            belief = belief.to_pymc("belief")
        belief.name = None
    if is_random_variable(belief):
        named = [x.name for x in ancestors([belief]) if is_random_variable(x) and x.name]
        if named or _has_random_parameters(belief):
            raise ValueError(
                f"{what} {f'holds the model variable {named[0]!r}' if named else 'has random parameters'}. "
                "Pass a distribution that is made with .dist(), from numbers."
            )
        return freeze(belief, stop=lambda _: False)
    if isinstance(belief, str | Mapping | set) or np.shape(belief) != (2,):
        raise TypeError(
            f"{what} must be a pair, such as (20, 60), or a distribution from PyMC or PreliZ, such as "
            f"pm.Gamma.dist(2, 0.1), not {belief!r}."
        )
    low, high = (inputs.number(x, f"Each end of {what}") for x in belief)
    if not 0 < low < high:
        raise ValueError(
            f"{what} is how far the term moves a prediction, in either direction, so it needs "
            f"0 < low < high, not ({low:g}, {high:g}). To state a sign, or to allow zero, pass a "
            "distribution."
        )
    return low, high


def _has_random_parameters(dist: TensorVariable) -> bool:
    """The parts of a mixture are random variables too, but they are not in its density."""
    with suppress(NotImplementedError):
        return bool(parents([pm.logp(dist, dist.type(), warn_rvs=False)]))
    return True


def target_of(model: pm.Model, key: str, argument: str) -> Target:
    """Return the free variable or the deterministic that a key names, or an element of one."""
    known = {x.name for x in (*model.free_RVs, *model.deterministics)}
    if (name := model.name_for(key)) in known:
        return Target(name)
    for stem in (name[:i] for i, letter in enumerate(name) if letter == "[" and name[:i] in known):
        if name in (labels := element_names(model, stem)):
            return Target(stem, labels.index(name))
        raise ValueError(f"{argument}: {stem!r} has no element {key!r}. Choose from {_some(labels)}.")
    raise ValueError(
        f"{argument}: {key!r} is not a variable of the model that has a prior. Choose from "
        f"{_some([x.name for x in model.free_RVs])}."
    )


def refuse_overlap(model: pm.Model, **named: Iterable[Target]) -> None:
    """Raise an error if two arguments name the same variable."""
    every = [(argument, x) for argument, targets in named.items() for x in targets]
    for i, (argument, x) in enumerate(every):
        for other in (other for other, y in every[:i] if other != argument and x.overlaps(y)):
            raise ValueError(f"{x.label(model)!r} is in both {other} and {argument}. Leave it out of one.")


def _some(names: list[str], most: int = 30) -> str:
    return ", ".join(map(repr, names[:most])) + (", …" if len(names) > most else "")
