"""Mean-field variational inference (Kucukelbir et al. 2017) on a log density that is already compiled.

`pm.fit` would compile the model a second time, which takes longer than the fit.
"""

from collections.abc import Callable

import numpy as np

_FIRST_SD, _FIRST_RATE, _LAST_RATE = 0.1, 0.05, 0.001
_STEEPEST = 30.0
"""Gradients are clipped to this. A wide horseshoe starts with far larger ones, whose memory stalls Adam."""


def advi(
    logp_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Climb the ELBO with Adam, on one draw a step. Return the means, the sds and the ELBO at each step."""
    state = np.stack([start, np.full_like(start, np.log(_FIRST_SD))])
    mean, log_sd = state
    velocity, power, elbo = np.zeros_like(state), np.zeros_like(state), np.empty(steps)
    for step, rate in enumerate(np.geomspace(_FIRST_RATE, _LAST_RATE, steps)):
        noise = rng.standard_normal(len(start))
        move = np.exp(log_sd) * noise
        logp, slope = logp_and_gradient(mean + move)
        elbo[step] = logp + log_sd.sum() + (noise @ noise + len(start) * np.log(2 * np.pi)) / 2
        gradient = np.stack([slope, slope * move + 1]).clip(-_STEEPEST, _STEEPEST)
        velocity += 0.1 * (gradient - velocity)
        power += 0.01 * (gradient**2 - power)
        unbiased_rate = rate * np.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
        state += unbiased_rate * velocity / (np.sqrt(power) + 1e-8)
    return mean, np.exp(log_sd), elbo
