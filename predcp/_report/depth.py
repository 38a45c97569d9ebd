"""Report which layers of a network the data use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr

from predcp._priors.layerwise.network import Network
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import PRIOR_CONDITIONS, PRIOR_DRAWS, Scale, element_name, flat, measure, quantiles

_SURE = 0.9
_NEGLIGIBLE = 0.02
"""At this κ a layer moves a normal's mean by a fifth of the residual sd."""
_COLUMNS = ["network", "layer", "kappa_median", "kappa_5%", "kappa_95%", "above_prior_median", "verdict"]


@dataclass(frozen=True)
class LayerScale(Scale):
    network: str
    residual: bool


def layers_of(
    name: str,
    posterior: xr.Dataset,
    network_at: Callable[[int], Network],
    given: Sequence[str],
    rng: np.random.Generator,
    warnings: list[str],
) -> list[LayerScale]:
    """Return the prior and posterior of each layer. `network_at` gives the joint prior at one draw."""
    values, shape = flat(posterior, name).astype(float), (posterior.sizes["chain"], posterior.sizes["draw"])
    by_draw, first = [network_at(i) for i in range(len(values))], network_at(0)

    def batches(draws: np.ndarray) -> Iterator[tuple[Network, np.ndarray]]:
        """Split the draws into batches, in each of which the prior's parameters have one value."""
        if all(a is b for a, b in zip(first.priors, by_draw[0].priors, strict=True)):
            yield replace(first, log_size=np.array([by_draw[i].log_size for i in draws])), draws
        else:
            yield from ((by_draw[i], draws[draws == i]) for i in np.unique(draws))

    def measures(network: Network, x: np.ndarray) -> list[np.ndarray]:
        return [measure(*pair) for pair in network.walk(lambda index, _: x[:, index])]

    fitted = np.concatenate(
        [measures(net, values[at]) for net, at in batches(np.arange(len(values)))], axis=-1
    )
    prior = np.full((2, 1, first.depth), np.nan)
    with blank_on_failure(f"The prior of {name} could not be drawn from", warnings):
        conditions = batches(np.resize(rng.choice(len(values), PRIOR_CONDITIONS), PRIOR_DRAWS))
        drawn = [(net, net.draws(rng.random((len(at), first.depth)))) for net, at in conditions]
        prior = np.concatenate([[x, net.log_kappa(x)] for net, x in drawn], axis=1)

    def scale(index: int, kappa_prior: object) -> LayerScale:
        fields = [x.reshape(shape) for x in (values[:, index], *fitted[index])]
        fields += list(prior[..., index])
        labels = element_name(name, (index,)), first.on, str(kappa_prior), tuple(given)
        return LayerScale(*labels, *fields, network=name.removesuffix("_sd"), residual=first.residual)  # type: ignore[misc, arg-type]

    return list(map(scale, range(first.depth), cycle(first.priors)))


def networks(scales: list[Scale]) -> dict[str, list[LayerScale]]:
    """Return the layers of each network, in order."""
    found: dict[str, list[LayerScale]] = {}
    for scale in scales:
        if isinstance(scale, LayerScale):
            found.setdefault(scale.network, []).append(scale)
    return found


def above_prior_median(layer: Scale) -> float:
    """Return the posterior probability that κ is above its prior median, given the layers before it."""
    return float(np.mean(np.heaviside(layer.prior_cdf - 0.5, 0)))  # NaN stays NaN.


def table(scales: list[Scale]) -> pd.DataFrame:
    rows = []
    for network, members in networks(scales).items():
        for number, layer in enumerate(members, 1):
            row = {"network": network, "layer": number, "above_prior_median": above_prior_median(layer)}
            row["verdict"] = verdict(layer)
            rows.append(row | quantiles("kappa", np.exp(layer.log_kappa)))
    return pd.DataFrame(rows, columns=_COLUMNS).set_index(["network", "layer"])


def verdict(layer: LayerScale) -> str:
    if not layer.residual or above_prior_median(layer) > _SURE:  # Nothing passes around a plain layer.
        return "used"
    if np.isnan(layer.prior_cdf).any():
        return "not computed"
    off = (layer.prior_cdf < 0.5) & (layer.log_kappa < np.log(_NEGLIGIBLE))
    return "off" if off.mean() > _SURE else "undecided"
