"""Which layers of a network the data use."""

import numpy as np
import pandas as pd

from predcp._report.draws import Scale, quantiles

_SURE = 0.9
_NEGLIGIBLE = 0.02
"""At this κ a layer moves a normal's mean by a fifth of the residual sd."""
_COLUMNS = ["network", "layer", "kappa_median", "kappa_5%", "kappa_95%", "above_prior_median", "verdict"]


def networks(scales: list[Scale]) -> dict[str, list[Scale]]:
    """The layers of each network, in order."""
    found: dict[str, list[Scale]] = {}
    for scale in scales:
        if scale.is_layer:
            found.setdefault(scale.name.rpartition("_sd_")[0], []).append(scale)
    return found


def above_prior_median(layer: Scale) -> float:
    """The posterior probability of an event that has prior probability ½, whatever the layers before it."""
    return float(np.mean(layer.prior_cdf > 0.5))


def layers(scales: list[Scale]) -> pd.DataFrame:
    rows = []
    for network, members in networks(scales).items():
        for number, layer in enumerate(members, 1):
            row = {"network": network, "layer": number, "above_prior_median": above_prior_median(layer)}
            row["verdict"] = verdict(layer)
            rows.append(row | quantiles("kappa", np.exp(layer.log_kappa)))
    return pd.DataFrame(rows, columns=_COLUMNS).set_index(["network", "layer"])


def verdict(layer: Scale) -> str:
    if layer.has_floor or above_prior_median(layer) > _SURE:  # Nothing passes around a plain layer.
        return "used"
    off = (layer.prior_cdf < 0.5) & (layer.log_kappa < np.log(_NEGLIGIBLE))
    return "off" if off.mean() > _SURE else "undecided"
