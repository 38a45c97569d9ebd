"""Find the terms of a Bambi model that have a scale, and where each keeps its prior."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from predcp._backend.ops import Refusal


class Scaled(NamedTuple):
    """This is a group-level or `hsgp()` term, with the likelihood's parameter whose formula it is in."""

    parameter: Any
    key: str
    """This is its name in that formula. Outside the main one, `term.name` starts with the parameter's."""

    @property
    def term(self) -> Any:
        return self.parameter.terms[self.key]

    @property
    def is_hsgp(self) -> bool:
        return isinstance(self.term.prior, dict)

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the arguments of the term's prior. To change them is to change the model."""
        return self.term.prior if self.is_hsgp else self.term.prior.args

    @property
    def scales(self) -> dict[str, Any]:
        """Return the `bambi.Prior` of each argument that may be a scale."""
        import bambi

        arguments = self.arguments.items()
        return {
            key: x for key, x in arguments if isinstance(x, bambi.Prior) and key not in ("mu", "nu", "ell")
        }

    @property
    def name(self) -> str:
        """Return the name in PyMC of its scale, or its own name if the scale is a number."""
        return next(map(self.variable, self.scales), self.term.alias or self.term.name)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns that its slopes multiply, by name."""
        if self.is_hsgp or self.term.kind == "intercept":
            return {}
        X, expression = np.asarray(self.term.predictor, float), self.term.term.expr
        return dict(zip(expression.labels, X.reshape(len(X), -1).T, strict=True))

    def variable(self, argument: str) -> str:
        """Return the name in PyMC of an argument that has a prior."""
        aliases = {} if self.is_hsgp else self.term.hyperprior_alias
        return f"{self.term.alias or self.term.name}_{aliases.get(argument, argument)}"

    def with_scale(self, scale: Any) -> Any:
        """Return the term's prior, with another prior on its scale."""
        if self.is_hsgp:
            return self.arguments | {"sigma": scale}
        prior, argument = copy.copy(self.term.prior), self._scale()
        kept = {key: x for key, x in prior.args.items() if (key, argument) != ("tau", "sigma")}
        prior.args = kept | {argument: scale}
        return prior

    def _scale(self) -> str:
        """Return the argument of the prior that should be its scale. The graph will show whether it is."""
        prior = self.term.prior
        if prior.name == "Normal" or "sigma" in prior.args:
            return "sigma"
        if len(free := list(self.scales)) != 1:
            raise Refusal(f"its {prior.name} prior has no sigma, nor one other scale with a prior")
        return free[0]


def scaled_terms(model: Any) -> Iterator[Scaled]:
    """Yield the terms that have a scale, in the order in which Bambi builds them."""
    for parameter in model.conditional_parameters.values():
        for key in (*parameter.hsgp_terms, *parameter.group_specific_terms):
            yield Scaled(parameter, key)
