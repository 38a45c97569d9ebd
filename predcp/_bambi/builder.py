"""Let Bambi build a PredCP prior itself, where that reads only variables that Bambi has built before it."""

from dataclasses import dataclass, replace
from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._priors.kappa import KappaPrior
from predcp._pymc.distribution import PredCP
from predcp._reference.component import Component
from predcp._storage import Stored


@dataclass(frozen=True, eq=False)
class SdBuilder(Stored):
    """Bambi calls this, inside its PyMC model, at every `build()`."""

    components: list[Component]
    sources: dict[str, Any]
    """These are bambi's own objects for the family's parameters, whose priors and aliases may yet change."""
    kappa_prior: KappaPrior
    divergence: str

    def __call__(self, name: str, dims: Any = None, **shown: Any) -> TensorVariable:
        model, components = pm.modelcontext(None), self.components
        if values := {
            key: x.prior if isinstance(x.prior, int | float) else model[x.alias or x.name]
            for key, x in self.sources.items()
        }:
            components = [replace(x, family=x.family.with_parameters(values).checked()) for x in components]
        options = {"on": "sd", "kappa_prior": self.kappa_prior, "divergence": self.divergence}
        if len(components) == 1:
            return PredCP(name, components[0], dims=dims or None, **options)
        sds = [PredCP(f"{name}_{i}", component, **options) for i, component in enumerate(components)]
        return pm.Deterministic(name, pm.math.stack(sds), dims=dims)

    def __deepcopy__(self, memo: dict[int, Any]) -> "SdBuilder":
        """Return the builder itself, since Bambi's deep copy would cut `sources` off from the model."""
        return self
