"""Run NUTS, ADVI or MAP on a compiled log density. Each returns draws by parameters, and diagnostics."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from predcp.exchangeability._arguments import Chain
from predcp.exchangeability._caller import UnusableAnswer

type LogDensity = Callable[[np.ndarray], tuple[Any, np.ndarray]]
"""Such a function returns the value and the gradient."""
type Fit = tuple[np.ndarray, dict[str, int]]

_ELBO_PAIRS = 32
_RESTARTS = 4
_SETTLED = 1e-8
"""An optimum has been reached when a fresh start gains fewer nats than this."""


def nuts(sampler: Any, chain: Chain, seed: int) -> Fit:
    """Run a chain of a nutpie model whose one variable is theta. Its raw trace is quicker than ArviZ's."""
    import nutpie

    trace = nutpie.sample(
        sampler,
        draws=chain.draws,
        tune=chain.tune,
        chains=1,
        seed=seed,
        target_accept=chain.target_accept,
        progress_bar=False,
        return_raw_trace=True,
    )
    (draws,), (statistics,) = trace.get_arrow_trace()
    if draws.num_rows < chain.tune + chain.draws:
        raise KeyboardInterrupt  # nutpie swallows it, and returns the draws that it has.
    points = np.array(draws["theta"].to_pylist()[chain.tune :])
    return points, {"divergences": sum(statistics["diverging"].to_pylist()[chain.tune :])}


def advi(log_density: LogDensity, start: np.ndarray, draws: int, seed: int) -> Fit:
    """Draw from the mean-field normal that maximises the evidence lower bound, estimated with fixed draws.

    Fixed draws make the objective smooth, so that it is optimised to convergence with no learning rate.
    """
    rng = np.random.default_rng(seed)
    z = _balanced_normals(rng, len(start))

    def elbo(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        mean, log_sd = parameters.reshape(2, -1)
        steps = z * np.exp(log_sd)
        values, gradients = map(np.array, zip(*map(log_density, mean + steps), strict=True))
        slope = np.concatenate([gradients.mean(axis=0), (gradients * steps).mean(axis=0) + 1])
        return values.mean() + log_sd.sum(), slope

    best, diagnostics = _maximise(elbo, np.concatenate([start, np.full(len(start), -2.0)]))
    mean, log_sd = best.reshape(2, -1)
    return mean + np.exp(log_sd) * rng.standard_normal((draws, len(start))), diagnostics


def mode(log_density: LogDensity, start: np.ndarray) -> Fit:
    best, diagnostics = _maximise(log_density, start)
    return best[None], diagnostics


def _balanced_normals(rng: np.random.Generator, dimension: int) -> np.ndarray:
    """Return antithetic draws of unit variance, and uncorrelated too if there are enough of them."""
    z = rng.standard_normal((_ELBO_PAIRS, dimension))
    z = np.linalg.qr(z).Q if dimension <= _ELBO_PAIRS else z
    return np.concatenate([z, -z]) / np.sqrt((z**2).mean(axis=0))


def _maximise(objective: LogDensity, start: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
    """L-BFGS can stall on bad scaling and call it success, so it is restarted until it stops gaining."""
    with np.errstate(all="ignore"):
        lowest = -float(objective(start)[0])
    if not np.isfinite(lowest):
        raise UnusableAnswer("has no finite log density at the model's initial point. Set an initval")
    penalty = lowest + 1 + abs(lowest)  # Its line search backs off from a high value, but not from infinity.

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, gradient = objective(point)
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        return (-float(value), -gradient) if usable else (penalty, np.zeros(len(point)))

    for _ in range(1 + _RESTARTS):
        options = {"ftol": 1e-14, "gtol": 1e-8, "maxiter": 1000}
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        settled = lowest - found.fun < _SETTLED
        start, lowest = found.x, found.fun
        if settled:
            break
    flat = np.abs(found.jac).max() < 1e-3 * (1 + abs(lowest))
    return start, {"unconverged fits": int(not (settled and flat))}
