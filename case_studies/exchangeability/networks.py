"""Multi-layer perceptrons, trained from scratch on each past by stochastic gradient descent."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import stats

from case_studies.exchangeability.task import NOISE, ROWS, simulate

BATCH = 64
MOMENTUM = 0.9


class Network(NamedTuple):
    """A rule. With n rows its ℓ2 coefficient is decay·(n/100)^−alpha, so every schedule ends alike."""

    width: int
    steps: int
    rate: float
    decay: float
    alpha: float = 0.0

    def __call__(self, X_past, y_past, X_next, seed):
        if not len(y_past):
            return stats.norm(0, np.hypot(1, NOISE))  # The Gaussian process's first prediction.
        return stats.norm(_predict(self, X_past.tobytes(), y_past.tobytes(), X_next.tobytes(), seed), NOISE)


def tune(width, steps, rng):
    """Choose the learning rate and the decay by validation, on separate data sets of full size."""
    splits = [(simulate(rng), simulate(rng, 1000)) for _ in range(3)]

    def score(network):
        return sum(network(X, y, X_new, 0).logpdf(y_new).sum() for (y, X), (y_new, X_new) in splits)

    grid = itertools.product((0.003, 0.01, 0.03, 0.1, 0.3), (0.001, 0.003, 0.01, 0.03, 0.1))
    return max((Network(width, steps, rate, decay) for rate, decay in grid), key=score)


@functools.lru_cache(maxsize=2**18)
def _predict(network, X_past, y_past, X_next, seed):
    """Remembered, because ensembles of growing size have their first members in common."""
    x, y, n = np.frombuffer(X_past), np.frombuffer(y_past), len(y_past) // 8
    rng = np.random.default_rng(seed)
    sizes = itertools.pairwise([1, *[network.width] * 3, 1])
    layers = [
        (rng.normal(size=(m, k)) * np.sqrt(2 / m), rng.uniform(-1, 1, k) / np.sqrt(m)) for m, k in sizes
    ]
    # Batches are padded to a power of two, so that few shapes are compiled.
    size = min(BATCH, max(8, 1 << (n - 1).bit_length()))
    rows = np.broadcast_to(np.arange(max(n, size)) % n, (network.steps, max(n, size)))
    batches = rng.permuted(rows, axis=1)[:, :size] if n > size else rows
    weights = (np.arange(size) < n) / min(n, size)
    decay = network.decay * (n / ROWS) ** -network.alpha
    trained = _train(layers, x[batches], y[batches], weights, network.rate, decay)
    return np.asarray(_forward(trained, np.frombuffer(X_next)), dtype=float)


@jax.jit
def _forward(layers, x):
    hidden = x[:, None]
    for weights, bias in layers[:-1]:
        hidden = jax.nn.relu(hidden @ weights + bias)
    return (hidden @ layers[-1][0] + layers[-1][1])[:, 0]


@jax.jit
def _train(layers, xs, ys, weights, rate, decay):
    """Momentum, a cosine schedule and clipped gradients. The decay step is implicit, and so always stable."""
    start, unflatten = ravel_pytree(layers)

    def loss(theta, x, y):
        return weights @ (_forward(unflatten(theta), x) - y) ** 2 / (2 * NOISE**2)

    def step(state, batch):
        (theta, velocity), (x, y, step_size) = state, batch
        gradient = jax.grad(loss)(theta, x, y)
        clipped = gradient / jnp.maximum(1, jnp.sqrt(gradient @ gradient) / 20)
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * clipped
        return ((theta - step_size * velocity) / (1 + step_size * decay), velocity), None

    rates = rate * (1 + jnp.cos(jnp.linspace(0, jnp.pi, len(xs)))) / 2
    return unflatten(jax.lax.scan(step, (start, jnp.zeros_like(start)), (xs, ys, rates))[0][0])
