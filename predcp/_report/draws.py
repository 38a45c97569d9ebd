"""One scale's prior and posterior, draw by draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import interpreted, parents
from predcp._backend.progress import track
from predcp._priors.density import POWERS, Density

PRIOR_DRAWS, PRIOR_CONDITIONS = 4000, 100


@dataclass(frozen=True)
class Scale:
    """Posterior arrays are by chain and draw. The prior is mixed over the posterior of what it is given."""

    name: str
    on: str
    kappa_prior: str
    given: tuple[str, ...]
    value: np.ndarray
    log_kappa: np.ndarray
    log_ceiling: np.ndarray
    log_mass: np.ndarray
    log_prior: np.ndarray
    """The prior density of log κ, which no change of units or of `on` alters."""
    prior_cdf: np.ndarray
    prior_value: np.ndarray
    prior_log_kappa: np.ndarray


def flat(posterior: xr.Dataset, variable: str) -> np.ndarray:
    """The draws of a variable along one first axis."""
    if variable not in posterior:
        raise ValueError(
            f"idata has no posterior draws of {variable!r}. Pass the fit of this model, with all its free "
            "variables; for a Bambi fit, pass the Bambi model itself."
        )
    values = posterior[variable].transpose("chain", "draw", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def conditional_density(variable: TensorVariable, posterior: xr.Dataset) -> Callable[[int], Any]:
    """The prior of a PredCP variable at each posterior draw of what it is conditional on."""
    template, params = variable.owner.op.template, variable.owner.inputs[2:]
    given = parents(params)
    function, draws = interpreted(given, params), [flat(posterior, x.name) for x in given]
    return lambda i: template._bind(function(*(values[i] for values in draws)))


def scales_of(
    name: str,
    posterior: xr.Dataset,
    density: Callable[[int], Density],
    given: Sequence[str],
    rng: np.random.Generator,
) -> Iterator[Scale]:
    """Yield a `Scale` for each element of a variable."""
    values, shape = flat(posterior, name).astype(float), (posterior.sizes["chain"], posterior.sizes["draw"])
    if not (values > 0).all():
        raise ValueError(f"The draws of {name!r} are not all positive, so it is not a scale.")
    rows, first = values.reshape(len(values), -1), density(0)
    if given:
        steps = track(range(len(rows)), f"Reading {name}")
        measures = np.stack([measure(density(i), rows[i]) for i in steps], axis=1)
    else:
        measures = measure(first, rows)

    prior_draws = []
    for i in rng.choice(len(rows), PRIOR_CONDITIONS if given else 1):
        conditional = density(i)
        x = conditional.draws(rng.random(PRIOR_DRAWS // (PRIOR_CONDITIONS if given else 1)))
        prior_draws.append([x, conditional.log_kappa(x)])
    for j, index in enumerate(np.ndindex(values.shape[1:])):
        by_draw = (x.reshape(shape) for x in (rows[:, j], *measures[..., j]))
        label = element_name(name, index)
        yield Scale(label, first.on, str(first.prior), tuple(given), *by_draw, *np.hstack(prior_draws))


def quantiles(label: str, draws: np.ndarray) -> dict[str, float]:
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], method="nearest")
    return {f"{label}_median": median, f"{label}_5%": low, f"{label}_95%": high}


def element_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def measure(density: Density, x: np.ndarray) -> np.ndarray:
    """The fields of a `Scale` from `log_kappa` to `prior_cdf`."""
    log_kappa, log_mass, log_ceiling = density.log_kappa(x), density.log_mass(), density.curve.log_ceiling()
    log_prior = density.prior._log_density(log_kappa) - log_mass
    cdf = np.exp(density.logcdf(x) if POWERS[density.on] > 0 else density.logsf(x))
    ceiling = np.inf if log_ceiling is None else log_ceiling
    return np.array(np.broadcast_arrays(log_kappa, ceiling, log_mass, log_prior, cdf))
