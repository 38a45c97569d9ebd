"""Choose how far to centre each coefficient of a horseshoe. This affects only how fast it samples."""

import numpy as np
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array, xp
from predcp._reference.component import Component

_TRUST = 0.5
"""The posterior is expected to have this share of the reference's information."""

_MOST_COLUMNS = 2000
"""Beyond this, inverting XᵀX would make building the model slow."""


def posterior_precision(
    X: Array, component: Component, variance: TensorVariable, slab_scale: float | None
) -> TensorVariable | None:
    """Guess each z's precision, 1 + prior variance × information. None stands for 1 throughout.

    Only information that other columns cannot supply counts, so there is none if X is wide. The variance
    stops counting at the slab, or once its coefficient alone makes κ about ½. Past that the information at
    the reference can be far too high, as when the classes separate.
    """
    if xp.is_symbolic(X) or X.shape[1] >= min(X.shape[0], _MOST_COLUMNS):
        return None
    moments = (X.T @ X).toarray() / X.shape[0] if sparse.issparse(X) else X.T @ X / X.shape[0]
    rows, by_row = xp.total(component.weights), component.mean_information()
    information = by_row * np.diag(moments)
    gain, limit = _TRUST * rows * _unexplained(moments), information
    if slab_scale is not None:
        limit = information + slab_scale**-2
        gain = gain * information / limit
    relative = variance * limit
    return 1 + gain * relative / (1 + relative)


def _unexplained(moments: np.ndarray) -> np.ndarray:
    """Return the share of each column's mean square that a regression on the others leaves."""
    size = np.sqrt(np.where(np.diag(moments) > 0, np.diag(moments), 1.0))
    return 1 / np.diag(np.linalg.inv(moments / size / size[:, None] + 1e-8 * np.eye(len(size))))
