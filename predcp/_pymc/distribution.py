"""Define PredCP as a PyMC distribution."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from predcp._backend import private_api
from predcp._priors.density import Density, Reference
from predcp._priors.elementwise import Elementwise
from predcp._priors.layerwise.network import Network
from predcp._priors.scale_kinds import is_log, limits
from predcp._pymc.inverse import Inverse
from predcp._reference.component import Component
from predcp._storage import Stored

INVALID_REFERENCE = "v, scales, weights >= 0 and not all 0; the family's parameters > 0"


class PredCPRV(Stored, SymbolicRandomVariable):
    """This op's inputs are the random parts of the density. The fixed parts stay in `template`."""

    name = "PredCP"
    ndim_supp = 0
    _print_name = ("PredCP", "\\operatorname{PredCP}")
    template: Any
    """This is a `Density`, an `Elementwise`, or a `Network`, whose elements depend on those before."""

    @classmethod
    def rv_op(
        cls, density: Density | Elementwise | Network, *, size: Any = None, rng: Any = None
    ) -> TensorVariable:
        rng, size, params = normalize_rng_param(rng), normalize_size_param(size), density._symbols()
        template = density._template()
        inner_rng, inner_params = rng.type(), template._symbols()
        next_rng, uniform = pt.random.uniform(size=size, rng=inner_rng, dtype="float64", return_next_rng=True)
        op = cls(
            inputs=[inner_rng, size, *inner_params],
            outputs=[
                next_rng,
                representable(Inverse(template, "draws")(uniform, *inner_params), template.on),
            ],
            extended_signature=f"[rng],[size]{core_signature(params)}->[rng],()",
        )
        op.template = template
        return op(rng, size, *params)

    def rebuild_rv(self, *params: TensorVariable, **kwargs: Any) -> TensorVariable:
        return self.rv_op(self.template._bind(params), **kwargs)

    def density(self, inputs: Any) -> Density:
        """Return the density of a node of this op, given the node's inputs."""
        _rng, _size, *params = inputs
        return self.template._bind(params)


class PredCP(PositiveContinuous):
    """This is the predictive complexity prior on a scale: p(τ) = π(κ(τ))·κ′(τ).

    π is truncated to the range of the curve κ. If the reference holds random variables, the prior is
    conditional on them. With `shape` or `dims`, the elements are independent and share the reference.

    Parameters
    ----------
    name : str
    ref : GLM or BlackBox
        The reference model, and how the scale moves predictions away from it.
    on : "sd", "variance" or "precision"
        What the variable is. There is no default, since any would be silently wrong for somebody.
    kappa_prior : R2, Tail, LogCauchy, FromDraws or a positive `pm.X.dist(...)`
        The prior π on κ, in nats per row. The default is `R2(0.5, 0.5)`.
    divergence : "kl", "fisher", "evidence" or "joint"
        The expected KL divergence of each row; its limit for small coefficients, which is linear in τ; or the
        KL divergence after averaging over the coefficients, of each row or of all rows together.

    Examples
    --------
    >>> import pymc as pm
    >>> from predcp import GLM
    >>> with pm.Model():
    ...     intercept = pm.Normal("intercept")
    ...     sd = PredCP("sd", GLM.from_variance(1.0, "poisson", offset=intercept), on="sd")
    ...     effects = pm.Normal("effects", sigma=sd, shape=8)
    """

    rv_type = PredCPRV
    rv_op = PredCPRV.rv_op

    @classmethod
    def dist(
        cls,
        ref: Reference | Component,
        *,
        on: str,
        kappa_prior: Any = None,
        divergence: str = "kl",
        **kwargs: Any,
    ) -> TensorVariable:
        """Return the same distribution, outside any model."""
        return super().dist([Density.of(ref, on, kappa_prior, divergence)], **kwargs)


def core_signature(params: list[TensorVariable]) -> str:
    """Return the parameters' part of a signature, in which no axis is a batch axis."""
    return "".join(f",({','.join(f'n{i}_{j}' for j in range(x.ndim))})" for i, x in enumerate(params))


def representable(x: TensorVariable, on: str, dtype: str | None = None) -> TensorVariable:
    """Return a scale with what has overflowed or underflowed at the limits of floating point."""
    dtype = dtype or pytensor.config.floatX
    return pt.clip(x, *limits(on, dtype)).astype(dtype)


def log_probability(op: Any, method: str, value: TensorVariable, inputs: Any) -> TensorVariable:
    """Work in float64 whatever floatX is. An invalid reference shows as NaN, and is reported as PyMC does."""
    with np.errstate(all="ignore"):
        result = getattr(op.density(inputs), method)(pt.as_tensor(value).astype("float64"))
    return check_parameters(result.astype(pytensor.config.floatX), ~pt.isnan(result), msg=INVALID_REFERENCE)


@private_api.logp_of.register(PredCPRV)
def _logp(op: PredCPRV, values: list[TensorVariable], *inputs: Any, **kwargs: Any) -> TensorVariable:
    return log_probability(op, "logpdf", values[0], inputs)


@private_api.logcdf_of.register(PredCPRV)
def _log_cdf(op: PredCPRV, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return log_probability(op, "logcdf", value, inputs)


@private_api.logccdf_of.register(PredCPRV)
def _log_sf(op: PredCPRV, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return log_probability(op, "logsf", value, inputs)


@private_api.icdf_of.register(PredCPRV)
def _quantile(op: PredCPRV, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return Inverse(op.template, "ppf")(value, *inputs[2:]).astype(pytensor.config.floatX)


@private_api.support_point_of.register(PredCPRV)
def _start(op: PredCPRV, rv: TensorVariable, rng: Any, size: Any, *params: TensorVariable) -> TensorVariable:
    typical = Inverse(op.template, "typical")(pt.zeros(size) if rv.ndim else 0.0, *params)
    return representable(typical, op.template.on)


@private_api.transform_of.register(PredCPRV)
def _transform(op: PredCPRV, rv: TensorVariable) -> transforms.Transform | None:
    return None if is_log(op.template.on) else transforms.log
