"""These priors only mark their variable, which gets its true prior once Bambi has built the whole graph.

Each is the `dist` of a `bambi.Prior`, so the model prints it, and `set_priors` can take it out again.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._priors.kappa import KappaPrior
from predcp._storage import Stored

_MARKED: ContextVar[dict[str, Any]] = ContextVar("marked")


@contextmanager
def collecting() -> Iterator[dict[str, Any]]:
    """Yield the marks that are built meanwhile, by the name of their variable."""
    token = _MARKED.set(found := dict[str, Any]())
    try:
        yield found
    finally:
        _MARKED.reset(token)


def copied(name: str) -> ValueError:
    return ValueError(
        f"The prior of {name!r} was copied from another model, and works only in that one. Give it an "
        "ordinary prior, and call auto_prior or set_bambi_priors on this model."
    )


def _mark(name: str, mark: Any) -> None:
    if (marked := _MARKED.get(None)) is None:
        raise copied(name)
    marked[name] = mark


@dataclass(frozen=True)
class InBudget(Stored):
    concentration: Any
    coefficient: bool
    sd: Any = 1.0
    """A coefficient whose column has no variance keeps this sd."""
    original: Any = None
    """This is the `bambi.Prior` that it replaced, which `keep` can bring back."""

    def __call__(self, name: str, dims: Any = None, mu: Any = 0.0, **shown: Any) -> TensorVariable:
        _mark(name, self)
        if self.coefficient:
            return pm.Normal(name, mu, self.sd, dims=dims or None)
        return pm.HalfNormal(name, dims=dims or None)


@dataclass(frozen=True, eq=False)
class OwnPrior(Stored):
    """This marks a variable for a PredCP prior of its own, which may be conditional on any other."""

    kappa_prior: KappaPrior
    divergence: str
    offset: Any = None
    """None stands for the rest of the predictor."""

    def __call__(self, name: str, dims: Any = None, **shown: Any) -> TensorVariable:
        _mark(name, self)
        return pm.HalfNormal(name, dims=dims or None)


@dataclass(frozen=True, eq=False)
class Automatic(Stored):
    """This marks a variable whose prior comes from beliefs, or from `auto_prior(…, "all")`."""

    original: Any
    """This is the `bambi.Prior` that it replaced. It is built first, so that the graph is Bambi's own."""
    beliefs: Mapping[str, Any]
    """They go by what follows the variable's name in a label: nothing, or an element in brackets."""
    is_in_regression: bool

    def __call__(self, name: str, dims: Any = None, **shown: Any) -> TensorVariable:
        from bambi.backend.utils import get_distribution_from_prior

        prior, dims = self.original, dims or None
        if any(isinstance(x, type(prior)) for x in prior.args.values()):  # Its hyperpriors go with it.
            x = pm.HalfNormal(name, dims=dims)
        else:
            x = get_distribution_from_prior(prior)(name, dims=dims, **prior.args)
        _mark(name, self)
        return x
