"""Choose the remedies that a warning offers. Each is one that this model lacks, and can be given."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from predcp._backend.graphs import parents
from predcp._backend.ops import dist_params, shape_of
from predcp._pymc.reparameterized import is_reparameterized, reparameterized
from predcp._pymc.roles import horseshoes, is_ours
from predcp._reference.component import log

_TARGETS = {0.95: 0.93, 0.99: 0.98}
"""A target for the acceptance rate is worth trying if the fit's own rate is under the second number."""


class Advice(NamedTuple):
    model: pm.Model | None
    """This is the model in the coordinates in which it was fitted. There is none for a Stan fit."""

    def on_divergences(self, stats: xr.Dataset) -> str:
        remedies = [*self._sampler(stats), *self._coordinates(), *self._slabs()]
        narrower = "a kappa_prior with a lighter tail, or narrower priors on the other variables"
        has_ours = self.model is None or any(map(is_ours, self.model.free_RVs))
        remedies = remedies or [narrower if has_ours else "narrower priors"]
        return f"Try {'; or '.join(remedies)}."

    def on_ceiling(self, name: str) -> str:
        stem = name.removesuffix("_sd")
        if self.model is not None and f"{stem}_slab_variance" in self.model:
            return f"Only the slab bounds {stem!r}, so make sure that you believe its slab_scale."
        slab = [f"a slab_scale for {stem!r}"] * (stem in self._without_slabs())
        fisher = "κ's Fisher limit" if self.model is None else 'divergence="fisher"'
        return f"Use {', or '.join([*slab, fisher])}, which has no ceiling, with a light-tailed kappa_prior."

    def _sampler(self, stats: xr.Dataset) -> Iterator[str]:
        rates = [stats[x].mean() for x in ("acceptance_rate", "mean_tree_accept") if x in stats]
        for target in [x for x, below in _TARGETS.items() if not rates or rates[0] < below][:1]:
            yield f"{'adapt_delta' if self.model is None else 'target_accept'}={target}"

    def _coordinates(self) -> Iterator[str]:
        if self.model is None:
            return
        better = self.model
        if not is_reparameterized(better):
            log.disabled, was = True, log.disabled
            with suppress(Exception):  # A report must not be lost for the sake of its advice.
                better = reparameterized(better)
            log.disabled = was
            if is_reparameterized(better):
                yield "sampling predcp.reparameterize(model), which has the same posterior"
        if names := [repr(x.name) for x in better.free_RVs if _is_centred(x, better)]:
            yield f"writing {', '.join(names)} non-centred, as the scale times standard normals"

    def _slabs(self) -> Iterator[str]:
        return (f"a slab_scale for the horseshoe {name!r}" for name in self._without_slabs())

    def _without_slabs(self) -> list[str]:
        """Return the names of the horseshoes that have none."""
        if self.model is None:
            return []
        return [x for x in horseshoes(self.model) if f"{x}_slab_variance" not in self.model.named_vars]


def _is_centred(x: TensorVariable, model: pm.Model) -> bool:
    """Say whether these are normal effects that are sampled as they are, with a scale that has our prior."""
    if not isinstance(x.owner.op, NormalRV | MvNormalRV) or model.rvs_to_transforms[x] or not shape_of(x):
        return False
    return any(map(is_ours, parents(dist_params(x)[1:])))
