"""Define horseshoe regression coefficients with a PredCP global scale."""

from typing import Any

import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs, xp
from predcp._backend.graphs import evaluate
from predcp._families import named
from predcp._priors.density import Density
from predcp._pymc.centring import posterior_precision
from predcp._pymc.coordinates import LogTotalSd, StandardNormal
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.names import check_free, register
from predcp._reference.component import Component
from predcp._reference.design import Design, matrix, off_centre, shape


def horseshoe(
    name: str,
    X: Any,
    family: str,
    *,
    offset: Any = 0.0,
    kappa_prior: Any = None,
    divergence: str = "kl",
    slab_scale: float | None = None,
    slab_df: float | None = None,
    dims: Any = None,
    **parameters: Any,
) -> TensorVariable:
    """Add coefficients β_d = z_d·λ_d·sd to the model: z normal, λ half-Cauchy, and sd ~ PredCP given λ.

    The model gains `name`, `{name}_sd`, `{name}_local`, `{name}_z` and `{name}_kappa`, and with a slab
    `{name}_slab_variance`. The other arguments are those of `GLM` and `PredCP`. Centre the columns of X,
    and pass the intercept as `offset`.

    Parameters
    ----------
    slab_scale, slab_df : positive numbers
        With a `slab_scale`, large coefficients are shrunk as if by a Student-t of that scale and
        `slab_df` degrees of freedom, 4 by default (Piironen and Vehtari 2017). κ is computed before the slab.
    dims : str
        The name of the coefficients' dimension. If the model lacks it, it is added, labelled by the
        columns of X.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> with pm.Model() as model:
    ...     beta = horseshoe("beta", X, "bernoulli", slab_scale=2.0)
    >>> [variable.name for variable in model.free_RVs]
    ['beta_local', 'beta_sd', 'beta_z', 'beta_slab_variance']
    """
    model = pm.modelcontext(None)
    labels = X.columns if isinstance(X, pd.DataFrame) else None
    X = matrix(X)
    rows, columns = shape(X)
    df = inputs.number(4 if slab_df is None else slab_df, "slab_df", above=0)
    if slab_scale is not None:
        slab_scale = inputs.number(slab_scale, "slab_scale", above=0)
    elif slab_df is not None:
        inputs.warn("slab_df is ignored, because there is no slab. Pass a slab_scale too, or leave it out.")

    # Every check comes before the model gains a variable, so that a refused call leaves it as it was.
    local = pm.HalfCauchy.dist(1, shape=X.shape[1])
    # Checking λ also stops PyTensor from rewriting λ² as a second exponential.
    design = Design.of(X, inputs.vector(local, "scales", "non-negative"))
    component = Component.of(named(family, parameters), design, rows, offset)
    density = Density.of(component, "sd", kappa_prior, divergence)
    check_free(model, name, ("", "_local", "_sd", "_z", "_kappa", "_slab_variance"))
    dims = _coefficient_dims(model, dims, columns, labels)
    _warn_if_off_centre(X, labels)

    register(model, local, f"{name}_local", dims=dims)
    sd = PredCPRV.rv_op(density)
    register(model, sd, f"{name}_sd", default_transform=LogTotalSd(sd.owner.op.template))
    log_kappa = density.log_kappa(sd.astype("float64"))
    pm.Deterministic(f"{name}_kappa", pt.exp(log_kappa).astype(sd.dtype))
    scale = sd * local
    if (precision := posterior_precision(X, component, scale**2, slab_scale)) is None:
        z = pm.Normal(f"{name}_z", shape=X.shape[1], dims=dims)
    else:
        z = StandardNormal(f"{name}_z", precision, shape=columns, dims=dims)
    if slab_scale is not None:
        slab = pm.InverseGamma(f"{name}_slab_variance", df / 2, df * slab_scale**2 / 2)
        scale = scale / pt.sqrt(1 + scale**2 / slab)
    return pm.Deterministic(name, z * scale, dims=dims)


def _coefficient_dims(model: pm.Model, dims: Any, columns: int | None, labels: Any) -> tuple[str] | None:
    if dims is None:
        return None
    names = [dims] if isinstance(dims, str) else dims
    if not isinstance(names, list | tuple) or len(names) != 1:
        raise ValueError(f"dims must name the one dimension of the coefficients, not {dims!r}.")
    if names[0] not in model.dim_lengths:
        model.add_coord(names[0], values=labels, length=columns)
    elif columns not in (None, found := int(evaluate(model.dim_lengths[names[0]]))):
        raise ValueError(f"dims={dims!r} has length {found}, but X has {columns} columns. Make them agree.")
    return (names[0],)


def _warn_if_off_centre(X: Array, labels: Any) -> None:
    if not xp.is_symbolic(X) and len(off := off_centre(X)):
        names = ", ".join(repr(int(i) if labels is None else labels[i]) for i in off[:5])
        inputs.warn(
            f"X has {len(off)} column(s) far from centred ({names}{', …' if len(off) > 5 else ''}). "
            "Their means count towards κ, so every coefficient is shrunk harder. "
            "Centre them, and pass the intercept as offset."
        )
