"""Which layers of a network the data use."""

import numpy as np
import pandas as pd

from predcp._report.draws import Scale, quantiles

SURE = 0.9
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
            share = above_prior_median(layer)
            # Nothing passes around a layer of a plain network.
            verdict = (
                "used" if layer.has_floor or share > SURE else "off" if share < 1 - SURE else "undecided"
            )
            row = {"network": network, "layer": number, "above_prior_median": share, "verdict": verdict}
            rows.append(row | quantiles("kappa", np.exp(layer.log_kappa)))
    return pd.DataFrame(rows, columns=_COLUMNS).set_index(["network", "layer"])
