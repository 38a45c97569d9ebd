"""One log posterior density, with its gradient, that holds every family and every prior of the comparison.

The coefficients θ are the intercept, the slopes and the groups' effects. They fall into blocks, and each
block is normal or Student-t with a scale s. The logs of the scales are linear in some log hyperparameters h,
of which the first is the log of σ or of the shape. So a prior is only data, and Numba compiles once.

The sampler moves z = θ/w and h, where 1/w² = 1/s² + I and I is the information in θ's column. That is
non-centred where the prior outweighs the data, and centred where it does not.
"""

from math import exp, inf, lgamma, log, log1p

import numba
import numpy as np

FAMILIES = ["gaussian", "bernoulli", "poisson", "negativebinomial", "gamma"]
_compiled = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


@_compiled
def log_posterior(
    family, y, distinct, level, columns, effects, multipliers, information, block, means, nu, log_scales,
    laws, concentration, point,
):  # fmt: skip
    """Return the log density, up to a constant, and its gradient. `Posterior` says what the arguments are."""
    z, h = point[: len(block)], point[len(block) :]
    parts = _precisions(h, log_scales)
    precision = parts[0] + parts[1]
    w = 1 / np.sqrt(precision[block] + information)
    theta, gradient = z * w, np.zeros(len(point))
    by_theta, by_h = gradient[: len(block)], gradient[len(block) :]

    eta = theta[: len(columns)] @ columns + level
    for k in range(len(effects)):
        for i in range(len(y)):
            eta[i] += theta[effects[k, i]] * multipliers[k, i]
    total, by_eta, by_h[0] = _log_likelihood(family, y, distinct, eta, h[0])
    by_theta[: len(columns)] = columns @ by_eta
    for k in range(len(effects)):
        for i in range(len(y)):
            by_theta[effects[k, i]] += by_eta[i] * multipliers[k, i]

    counts, squares, by_precision = np.zeros(len(nu)), np.zeros(len(nu)), np.zeros(len(nu))
    for j, b in enumerate(block):
        counts[b] += 1
        squares[b] += (theta[j] - means[j]) ** 2
    tail = np.ones(len(nu))
    for b in np.flatnonzero(precision):  # A flat prior has a precision of 0.
        distance = squares[b] * precision[b]
        if nu[b] < inf:
            tail[b] = (nu[b] + counts[b]) / (nu[b] + distance)
            distance = (nu[b] + counts[b]) * log1p(distance / nu[b])
        total += (counts[b] * log(precision[b]) - distance) / 2
        by_precision[b] = (counts[b] / precision[b] - tail[b] * squares[b]) / 2
    for j, b in enumerate(block):
        by_theta[j] -= tail[b] * precision[b] * (theta[j] - means[j])
        total += log(w[j])
        by_precision[b] -= (1 + by_theta[j] * theta[j]) * w[j] ** 2 / 2
        by_theta[j] *= w[j]
    for part in range(2):
        for b in range(len(nu)):
            for k in range(len(h)):
                by_h[k] -= 2 * by_precision[b] * parts[part, b] * log_scales[part, b, 1 + k]
    return total + _log_hyperprior(h, laws, concentration, by_h), gradient


@_compiled
def _precisions(h, log_scales):
    """Return two precisions for each block, which add up to 1/s². The second is a horseshoe's slab's."""
    found = log_scales[:, :, 0].copy()
    for part in range(2):
        for b in range(found.shape[1]):
            for k in range(len(h)):
                found[part, b] += log_scales[part, b, 1 + k] * h[k]
    return np.exp(-2 * found)


@_compiled
def _log_hyperprior(h, laws, concentration, gradient):
    """Return the log density of h, and add its slopes to the gradient."""
    total, variance = 0.0, 0.0
    for k in range(len(h)):
        if concentration[k]:
            variance += exp(2 * h[k])
        else:
            value, slope = _log_law(h[k], laws[k])
            total += value
            gradient[k] += slope
    if variance:
        value, slope = _log_law(log(variance) / 2, laws[-1])
        total += value - concentration.sum() * log(variance)
        slope -= 2 * concentration.sum()
        for k in np.flatnonzero(concentration):
            total += 2 * concentration[k] * h[k]
            gradient[k] += 2 * concentration[k] + slope * exp(2 * h[k]) / variance
    return total


@_compiled
def _log_law(log_x, law):
    """Return the log density of log x under a `Law`, and its slope."""
    scale, power, a, b = law[0], law[1], law[2], law[3]
    t = power * (log_x - log(scale))
    if b == inf:
        return a * t - exp(t), power * (a - exp(t))
    return a * t - (a + b) * log1p(exp(t)), power * (a - (a + b) / (1 + exp(-t)))


@_compiled
def _log_likelihood(family, y, distinct, eta, log_noise):
    """Return the log likelihood, up to a constant, and its slopes in η and in the log of the noise."""
    total, by_eta, by_noise, rows, alpha = 0.0, np.empty(len(y)), 0.0, len(y), exp(log_noise)
    if family == 0:
        for i in range(rows):
            by_eta[i] = (y[i] - eta[i]) / alpha**2
            by_noise += by_eta[i] * (y[i] - eta[i])
        return -by_noise / 2 - rows * log_noise, by_eta, by_noise - rows
    if family == 1:
        for i in range(rows):
            odds = exp(-abs(eta[i]))
            total += y[i] * eta[i] - max(eta[i], 0) - log(1 + odds)
            by_eta[i] = y[i] - (1 if eta[i] > 0 else odds) / (1 + odds)
    elif family == 2:
        for i in range(rows):
            mean = exp(eta[i])
            total += y[i] * eta[i] - mean
            by_eta[i] = y[i] - mean
    elif family == 3:
        for i in range(rows):
            odds = exp(eta[i] - log_noise)
            softplus = log1p(odds)
            total += y[i] * (eta[i] - log_noise) - (y[i] + alpha) * softplus
            by_eta[i] = (y[i] - alpha * odds) / (1 + odds)
            by_noise -= by_eta[i] + alpha * softplus
        at_zero, slope_at_zero = lgamma(alpha), _digamma(alpha)
        for j in range(distinct.shape[1]):
            total += distinct[1, j] * (lgamma(distinct[0, j] + alpha) - at_zero)
            by_noise += distinct[1, j] * alpha * (_digamma(distinct[0, j] + alpha) - slope_at_zero)
    else:  # Here y holds its logs.
        for i in range(rows):
            ratio = exp(y[i] - eta[i])
            total += alpha * (y[i] - eta[i] - ratio)
            by_eta[i] = alpha * (ratio - 1)
        by_noise = total + rows * alpha * (log_noise + 1 - _digamma(alpha))
        total += rows * (alpha * log_noise - lgamma(alpha))
    return total, by_eta, by_noise


@_compiled
def _digamma(x):
    shift = 0.0
    while x < 10:
        shift, x = shift + 1 / x, x + 1
    return log(x) - shift - 1 / (2 * x) - (1 / 12 - (1 / 120 - 1 / (252 * x**2)) / x**2) / x**2
