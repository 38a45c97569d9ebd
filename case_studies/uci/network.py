"""A residual network with per-unit (ARD) and per-layer scales, fitted by mean-field variational inference.

Each weight is z · unit scale · layer scale. The z are normal and the scales log-normal under the
approximation, and the noise sd is a point estimate. Activations are drawn in place of weights
(Kingma, Salimans and Welling 2015). The three priors differ in the layer scales alone, and start alike.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import predcp

PRIORS = ("fixed", "shrinkage", "PredCP")
WIDTH, BATCH, LEARNING_RATE, DRAWS = 50, 64, 0.01, 50
_POOL = 1 << 18

type Tree = Any


class Fit(NamedTuple):
    predictions: np.ndarray
    """By draw and new row."""
    sigma: float
    kappa: np.ndarray
    """Of each layer, at the medians of the scales."""


def fit(
    X: np.ndarray,
    y: np.ndarray,
    rows: int,
    X_new: np.ndarray,
    *,
    prior: str,
    depth: int,
    steps: int,
    kl_weight: float,
    seed: Any,
) -> Fit:
    """Train on the first `rows` rows of standardised data. Holding rows back this way needs no compiling."""
    rng = np.random.default_rng(seed)
    # Fresh normal draws would cost more than the rest of a step, so each step reads a random part of a pool.
    pool = rng.standard_normal(_POOL + _noise_size(BATCH, depth, X.shape[1]), dtype="float32")
    draws = rng.integers(rows, size=(steps, BATCH)), rng.integers(_POOL, size=steps)
    q = _train(_start(rng, X.shape[1], depth), X, y, kl_weight / rows, pool, draws, prior)
    size = _noise_size(len(X_new), depth, X.shape[1])
    predictions = [_draw(q, X_new, rng.standard_normal(size, dtype="float32"), prior) for _ in range(DRAWS)]
    q = jax.tree.map(np.asarray, q)
    medians = jax.tree.map(np.asarray, _draw_scales(q, np.zeros(size), prior))
    kappa = _layerwise(q, medians).kappa(medians["layer"], scales=medians["unit"])
    return Fit(np.array(predictions, dtype=float), float(np.exp(q["log_sigma"])), kappa)


@partial(jax.jit, static_argnames="prior")
def _train(
    q: Tree, X: jax.Array, y: jax.Array, weight: float, pool: jax.Array, draws: Tree, prior: str
) -> Tree:
    schedule = optax.cosine_decay_schedule(LEARNING_RATE, len(draws[1]))
    optimiser = optax.chain(optax.clip_by_global_norm(10.0), optax.adam(schedule, b2=0.99))

    def loss(q: Tree, batch: jax.Array, noise: jax.Array) -> jax.Array:
        scales = _draw_scales(q, noise, prior)
        mean = _predict(q, scales, X[batch], noise)
        log_likelihood = jax.scipy.stats.norm.logpdf(y[batch], mean, jnp.exp(q["log_sigma"])).mean()
        return weight * _divergence(q, scales, prior) - log_likelihood

    def step(state: Tree, draws: Tree) -> tuple[Tree, None]:
        (q, moments), (batch, start) = state, draws
        noise = jax.lax.dynamic_slice_in_dim(pool, start, len(pool) - _POOL)
        updates, moments = optimiser.update(jax.grad(loss)(q, batch, noise), moments)
        return (optax.apply_updates(q, updates), moments), None

    return jax.lax.scan(step, (q, optimiser.init(q)), draws)[0][0]


@partial(jax.jit, static_argnames="prior")
def _draw(q: Tree, X: jax.Array, noise: jax.Array, prior: str) -> jax.Array:
    return _predict(q, _draw_scales(q, noise, prior), X, noise)


def _start(rng: np.random.Generator, columns: int, depth: int) -> Tree:
    weights = {
        "input": rng.normal(size=(columns + 1, WIDTH)),
        "hidden": rng.normal(size=(depth, WIDTH, WIDTH)) / depth,
        "output": rng.normal(size=(WIDTH, 1)) / 3,
    }
    log_scales = {
        "column": np.zeros(columns),
        "unit": np.zeros((depth, WIDTH)),
        "layer": np.full(depth, -np.log(WIDTH) / 2),
        "output": np.zeros(WIDTH),
    }
    means = {"z": weights, "log_scale": log_scales}
    log_sds = jax.tree.map(lambda mean: np.full_like(mean, -3.5), means)
    return {"mean": means, "log_sd": log_sds, "log_sigma": np.array(-1.0)}


def _noise_size(rows: int, depth: int, columns: int) -> int:
    """The activations read from the front, and the scales from the back."""
    return (depth + 2) * rows * WIDTH + columns + (depth + 1) * (WIDTH + 1)


def _draw_scales(q: Tree, noise: jax.Array, prior: str) -> Tree:
    scales, end = {}, len(noise)
    for name, mean in q["mean"]["log_scale"].items():
        part, end = noise[end - mean.size : end].reshape(mean.shape), end - mean.size
        scales[name] = jnp.exp(mean + jnp.exp(q["log_sd"]["log_scale"][name]) * part)
    if prior == "fixed":
        scales["layer"] = jnp.full_like(scales["layer"], WIDTH**-0.5)
    return scales


def _predict(q: Tree, scales: Tree, X: jax.Array, noise: jax.Array) -> jax.Array:
    z = {name: (mean, jnp.exp(2 * q["log_sd"]["z"][name])) for name, mean in q["mean"]["z"].items()}
    shape = len(scales["layer"]) + 2, len(X), WIDTH
    noise = noise[: shape[0] * shape[1] * shape[2]].reshape(shape)

    def product(h: jax.Array, weights: tuple[jax.Array, jax.Array], noise: jax.Array) -> jax.Array:
        return h @ weights[0] + jnp.sqrt(h**2 @ weights[1] + 1e-12) * noise

    def layer(h: jax.Array, parts: Tree) -> tuple[jax.Array, None]:
        weights, scale, noise = parts
        return h + jax.nn.relu(product(h * scale, weights, noise)), None

    inputs = jnp.column_stack([X * scales["column"], jnp.ones(len(X))]) / jnp.sqrt(X.shape[1] + 1)
    h = product(inputs, z["input"], noise[0])
    h, _ = jax.lax.scan(
        layer, h, (z["hidden"], scales["unit"] * scales["layer"][:, None], noise[2:]), unroll=2
    )
    return product(h * scales["output"] / jnp.sqrt(WIDTH), z["output"], noise[1, :, :1])[:, 0]


def _layerwise(q: Tree, scales: Tree) -> predcp.LayerwisePrior:
    # The prior reads X through its columns' mean squares, which are 1, so one row stands for them all.
    row, depth = scales["column"][None], len(scales["layer"])
    # Larger output weights move predictions, in units of the noise, as a smaller sigma does.
    sigma = jnp.exp(q["log_sigma"]) / jnp.sqrt((scales["output"] ** 2).mean())
    return predcp.LayerwisePrior(row, "normal", on="sd", width=WIDTH, depth=depth, sigma=sigma)


def _divergence(q: Tree, scales: Tree, prior: str) -> jax.Array:
    """The KL from the approximation to the prior, up to a constant; one draw estimates the scales' part."""
    total = 0.0
    for name, mean in q["mean"]["z"].items():
        log_sd = q["log_sd"]["z"][name]
        total += ((mean**2 + jnp.exp(2 * log_sd)) / 2 - log_sd).sum()
    for name, scale in scales.items():
        if name == "layer" and prior == "fixed":
            continue
        if name == "layer" and prior == "PredCP":
            log_prior = _layerwise(q, scales).logpdf(scale, scales=scales["unit"])
        else:
            log_prior = jax.scipy.stats.cauchy.logpdf(scale).sum()
        total -= log_prior + (q["mean"]["log_scale"][name] + q["log_sd"]["log_scale"][name]).sum()
    return total
