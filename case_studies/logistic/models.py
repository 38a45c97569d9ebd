"""The rival priors. As in the slides there is no intercept, so the reference is a fair coin."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

import predcp

SLAB_SCALE, SLAB_DF = 2.0, 4.0


def half_cauchy(X: np.ndarray) -> TensorVariable:
    local = pm.HalfCauchy("beta_local", 1, shape=X.shape[1])
    scale = pm.HalfCauchy("beta_sd", 1) * local
    return pm.Deterministic("beta", pm.Normal("beta_z", shape=X.shape[1]) * scale)


def rival_scale(rows: int, columns: int) -> float:
    """τ0 of Piironen and Vehtari (2017), expecting five coefficients that matter."""
    expected = min(5, columns / 2)
    return expected / (columns - expected) * 2 / np.sqrt(rows)


def regularised(X: np.ndarray) -> TensorVariable:
    """Piironen and Vehtari (2017), non-centred."""
    columns = X.shape[1]
    local = pm.HalfCauchy("beta_local", 1, shape=columns)
    scale = pm.HalfCauchy("beta_sd", rival_scale(*X.shape)) * local
    z = pm.Normal("beta_z", shape=columns)
    slab = pm.InverseGamma("beta_slab_variance", SLAB_DF / 2, SLAB_DF * SLAB_SCALE**2 / 2)
    return pm.Deterministic("beta", z * scale / pm.math.sqrt(1 + scale**2 / slab))


_predcp = partial(predcp.horseshoe, "beta", family="bernoulli")
PRIORS: dict[str, Callable[[np.ndarray], TensorVariable]] = {
    "half-Cauchy": half_cauchy,
    "regularised": regularised,
    "PredCP": partial(_predcp, slab_scale=SLAB_SCALE, slab_df=SLAB_DF),
    "joint": partial(_predcp, slab_scale=SLAB_SCALE, slab_df=SLAB_DF, divergence="joint"),
    "PredCP, no slab": _predcp,
}
WITH_SLAB = {"regularised": None, "PredCP": "kl", "joint": "joint"}
"""The priors that differ in nothing but the density of the global scale, each with its divergence."""


def build(prior: str, X: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.math.dot(X, PRIORS[prior](X)), observed=y)
    return model
