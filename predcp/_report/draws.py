"""Compute one scale's prior and posterior, draw by draw."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pandas.errors import InvalidIndexError
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import interpreted, parents
from predcp._backend.progress import track
from predcp._priors.density import Density
from predcp._priors.elementwise import Elementwise
from predcp._priors.scale_kinds import is_log, power_of, to_log, to_log_sd
from predcp._report.blanks import blank_on_failure
from predcp._storage import Stored

PRIOR_DRAWS, PRIOR_CONDITIONS = 4000, 100


@dataclass(frozen=True)
class Scale(Stored):
    """This holds one scale's draws, by chain and draw. Its prior is mixed over its parents' posterior."""

    name: str
    on: str
    kappa_prior: str
    given: tuple[str, ...]
    value: np.ndarray
    log_kappa: np.ndarray
    log_ceiling: np.ndarray
    log_mass: np.ndarray
    log_prior: np.ndarray
    """This is the prior density of log κ, which no change of units or of `on` alters."""
    log_prior_of_sd: np.ndarray
    """This is the log prior density of the sd, up to a constant and whatever `on` is."""
    prior_cdf: np.ndarray
    """This is NaN if the prior on κ has no CDF."""
    prior_value: np.ndarray
    prior_log_kappa: np.ndarray

    @property
    def subject(self) -> str:
        """Return what a warning calls it."""
        return self.name

    @property
    def log_size(self) -> np.ndarray:
        """Return log κ, or the log variance if a Stan fit has no κ."""
        return 2 * np.log(self.value) if np.isnan(self.log_kappa).all() else self.log_kappa


def group(idata: xr.DataTree, name: str, posterior: xr.Dataset | None = None) -> xr.Dataset:
    """Return a group of the fit, at the posterior's draws if it is given. It is empty if it lacks them."""
    found = idata[name].to_dataset() if name in idata else xr.Dataset()
    if posterior is None:
        return found
    labels = {dim: posterior[dim] for dim in ("chain", "draw")}
    with suppress(KeyError, ValueError, InvalidIndexError):
        return found if all(found[dim].equals(labels[dim]) for dim in labels) else found.sel(labels)
    return xr.Dataset()


def flat(posterior: xr.Dataset, variable: str) -> np.ndarray:
    """Return the draws of a variable along one first axis."""
    if variable not in posterior:
        raise ValueError(
            f"idata has no posterior draws of {variable!r}. Pass the fit of this model, with all its free "
            "variables; for a Bambi fit, pass the Bambi model itself."
        )
    values = posterior[variable].transpose("chain", "draw", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def conditional_density(variable: TensorVariable, posterior: xr.Dataset) -> Callable[[int], Any]:
    """Return a function that gives the prior of a PredCP variable or a budget at each posterior draw."""
    template, params = variable.owner.op.template, variable.owner.inputs[2:]
    given = parents(params)
    function, draws = interpreted(given, params), [flat(posterior, x.name) for x in given]
    return lambda i: template._bind(function(*(values[i] for values in draws)))


def scales_of(
    name: str,
    posterior: xr.Dataset,
    density: Callable[[int], Density | Elementwise],
    given: Sequence[str],
    rng: np.random.Generator,
    warnings: list[str],
) -> Iterator[Scale]:
    """Yield a `Scale` for each element of a variable."""
    values, shape = flat(posterior, name).astype(float), (posterior.sizes["chain"], posterior.sizes["draw"])
    rows, first = values.reshape(len(values), -1), density(0)
    if not is_log(first.on) and not (values > 0).all():
        raise ValueError(f"The draws of {name!r} are not all positive, so it is not a scale.")
    if given:
        steps = track(range(len(rows)), f"Reading {name}")
        measures = np.stack([measure(density(i), rows[i]) for i in steps], axis=1)
    else:
        measures = measure(first, rows)

    curves, conditions = len(_each(first)), PRIOR_CONDITIONS if given else 1
    prior_draws = np.full((curves, 2, 1), np.nan)
    with blank_on_failure(f"The prior of {name} could not be drawn from", warnings):
        priors = [density(i) for i in rng.choice(len(rows), conditions)]
        drawn = [[_drawn(x, rng.random(PRIOR_DRAWS // conditions)) for x in _each(prior)] for prior in priors]
        prior_draws = np.concatenate(drawn, axis=-1)
    for j, index in enumerate(np.ndindex(values.shape[1:])):
        by_draw = (x.reshape(shape) for x in (rows[:, j], *measures[..., j]))
        label = element_name(name, index)
        yield Scale(label, first.on, str(first.prior), tuple(given), *by_draw, *prior_draws[j % curves])


def _each(density: Density | Elementwise) -> Sequence[Density]:
    return density.densities if isinstance(density, Elementwise) else [density]


def _drawn(density: Density, uniform: np.ndarray) -> list[np.ndarray]:
    return [x := density.draws(uniform), density.log_kappa(x)]


def quantiles(label: str, draws: np.ndarray) -> dict[str, float]:
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], method="nearest")
    return {f"{label}_median": median, f"{label}_5%": low, f"{label}_95%": high}


def element_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def measure(density: Density | Elementwise, x: np.ndarray) -> np.ndarray:
    """Return the fields of a `Scale` from `log_kappa` to `prior_cdf`."""
    if isinstance(density, Elementwise):
        each = density.densities
        return np.concatenate([measure(part, x[..., i : i + 1]) for i, part in enumerate(each)], axis=-1)
    log_kappa, log_mass, log_ceiling = density.log_kappa(x), density.log_mass(), density.curve.log_ceiling()
    log_prior = density.prior._log_density(log_kappa) - log_mass
    log_prior_of_sd, cdf = density.logpdf_of_log(to_log(x, density.on)) - to_log_sd(x, density.on), np.nan
    with suppress(ValueError):
        cdf = np.exp(density.logcdf(x) if power_of(density.on) > 0 else density.logsf(x))
    ceiling = np.inf if log_ceiling is None else log_ceiling
    return np.array(np.broadcast_arrays(log_kappa, ceiling, log_mass, log_prior, log_prior_of_sd, cdf))
