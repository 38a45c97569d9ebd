"""Define a residual or plain network with a PredCP scale for each layer."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import inputs, xp
from predcp._families import named
from predcp._families.categorical import Categorical
from predcp._priors.layerwise.network import Network
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.names import check_free, register
from predcp._reference.design import matrix

_SIZES = 0.01, 10
"""A column is far from standard if no value reaches the first, or its root mean square passes the second."""


def resnet(
    name: str,
    X: Any,
    family: str,
    *,
    width: int,
    depth: int,
    residual: bool = True,
    kappa_prior: Any = None,
    **parameters: Any,
) -> TensorVariable:
    """Add a ReLU network to the model, and return its linear predictor: by row, and by class if any.

        h_0 = [x, 1]·W_in,    h_l = h_(l−1) + relu(h_(l−1)·W_l),    η = h_depth·w

    W_l has the sd `{name}_sd[l]`, whose prior is a PredCP against the network that ends one layer earlier,
    given the sds before it. The model also gains `name`, the vector `{name}_kappa`, and the standard normal
    weights `{name}_z_in`, `{name}_z` and `{name}_z_out`. Standardise X, and a normal y.

    Parameters
    ----------
    X : array, list, DataFrame, SciPy sparse matrix or tensor
        Unless it is a tensor or sparse, it becomes the data container `{name}_X`. Set new rows with
        `pm.set_data`: the network follows, and the prior keeps the rows that it was built from. For new
        sparse rows, build the model again around them. With those, or a minibatch, `name` is not stored.
    family : str
        Any family of `GLM`, or "categorical". Outside the normal family, κ is the Fisher limit at η = 0.
    width, depth : int
        The units in each layer, and the number of layers after h_0, at most 200.
    residual : bool
        If False, h_l = relu(h_(l−1)·W_l). Each κ then has a floor, at which `kappa_prior` is truncated.
    kappa_prior
        As in `PredCP`, or a list with one for each layer.
    **parameters
        As in `GLM`. The categorical family needs `classes`, their number.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> with pm.Model() as model:
    ...     eta = resnet("net", X, "categorical", classes=3, width=8, depth=2)
    >>> [variable.name for variable in model.free_RVs]
    ['net_sd', 'net_z_in', 'net_z', 'net_z_out']
    """
    model, fixed = pm.modelcontext(None), matrix(X)
    likelihood = named(family, parameters, by_class=True)
    network = Network.of(fixed, likelihood, width, depth, residual, kappa_prior, "sd")
    # Every check comes before the first variable, so that a refused call leaves the model as it was.
    check_free(model, name, ("", "_X", "_sd", "_kappa", "_z_in", "_z", "_z_out"))
    _warn_of_units(fixed, getattr(X, "columns", None))

    model.add_coord(layers := f"{model.name_for(name)}_layer", np.arange(1, depth + 1))
    sd = PredCPRV.rv_op(network, size=(network.depth,))
    register(model, sd, f"{name}_sd", dims=(layers,))
    kappa = pt.exp(network.log_kappa(sd.astype("float64")))
    pm.Deterministic(f"{name}_kappa", kappa.astype(sd.dtype), dims=layers)

    if isinstance(X, Variable):
        rows = X
    elif sparse.issparse(fixed):  # ArviZ cannot store a sparse data container.
        rows = pytensor.sparse.as_sparse_variable(fixed)
    else:
        rows = pm.Data(f"{name}_X", fixed[:, 0] if np.ndim(X) == 1 else fixed)
    h = _first_layer(f"{name}_z_in", rows, fixed.shape[1], width)
    weights = sd[:, None, None] * pm.Normal(f"{name}_z", shape=(depth, width, width))

    def layer(weights: TensorVariable, h: TensorVariable) -> tuple[TensorVariable]:
        change = pt.maximum(h @ weights, 0)
        return (h + change if residual else change,)

    h = xp.states(layer, (h,), weights, network.depth)[-1]
    classes = [likelihood.classes] if isinstance(likelihood, Categorical) else []
    eta = h @ (pm.Normal(f"{name}_z_out", shape=(width, *classes)) * width**-0.5)
    in_batches = any(x.owner and isinstance(x.owner.op, MinibatchOp) for x in ancestors([rows]))
    # PyMC would reuse stored values when predicting from a second model, which sparse rows need.
    return eta if in_batches or sparse.issparse(fixed) else pm.Deterministic(name, eta)


def _warn_of_units(X: Any, names: Any) -> None:
    """X is not standardised here, because a model that is built again on new rows would do so differently."""
    if xp.is_symbolic(X):
        return
    if sparse.issparse(X):  # A rare column is small with reason.
        far = np.ravel(X.multiply(X).mean(axis=0)) > _SIZES[1] ** 2
    else:
        far = ((X**2).mean(axis=0) > _SIZES[1] ** 2) | (X.any(axis=0) & (abs(X) < _SIZES[0]).all(axis=0))
    if far.any():
        listed = [f"'{column if names is None else names[column]}'" for column in np.flatnonzero(far)]
        inputs.warn(
            f"X has {len(listed)} column(s) far from a size of 1, such as {', '.join(listed[:3])}, and the "
            "first layer's weights have a prior that suits that size. Subtract each column's mean and divide "
            "by its sd, and use the same two numbers for new rows."
        )


def _first_layer(name: str, rows: Variable, columns: Any, width: int) -> TensorVariable:
    weights = pm.Normal(name, shape=(columns + 1, width)) * (columns + 1) ** -0.5
    if isinstance(rows.type, pytensor.sparse.SparseTensorType):
        return pytensor.sparse.structured_dot(rows, weights[:-1]) + weights[-1]
    return (rows[:, None] if rows.ndim == 1 else rows) @ weights[:-1] + weights[-1]
