"""Four stride-2 convolutions and a linear head. Each is one module.

Every image is normalised alone: batch statistics over the queries would leak their labels.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from case_studies.few_shot.images import WAYS

CONVOLUTIONS = ("conv1", "conv2", "conv3", "conv4")
MODULES = (*CONVOLUTIONS, "head")

type Weights = dict[str, Any]


def start(rng: np.random.Generator, size: int, channels: int, filters: int) -> Weights:
    weights = {}
    for module in CONVOLUTIONS:
        weights[module] = _dense(rng, 9 * channels, filters)
        size, channels = -(-size // 2), filters
    return weights | {"head": _dense(rng, size**2 * filters, WAYS)}


def logits(weights: Weights, images: jax.Array) -> jax.Array:
    h = _standardised(images.astype(jnp.float32))
    for module in CONVOLUTIONS:
        h = jax.nn.relu(_standardised(_convolve(h, weights[module]["w"])) + weights[module]["b"])
    return h.reshape(len(h), -1) @ weights["head"]["w"] + weights["head"]["b"]


def _dense(rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
    return {
        "w": rng.normal(0, inputs**-0.5, (inputs, outputs)).astype("float32"),
        "b": np.zeros(outputs, "float32"),
    }


def _standardised(h: jax.Array) -> jax.Array:
    return jax.nn.standardize(h, axis=(1, 2, 3))


def _convolve(h: jax.Array, w: jax.Array) -> jax.Array:
    """As one matrix product over patches, which on a CPU is several times faster than `lax.conv`."""
    images, size, _, channels = h.shape
    half = -(-size // 2)
    margins = (1, 2 * half + 1 - size)
    padded = jnp.pad(h, [(0, 0), margins, margins, (0, 0)])
    if channels <= 3:
        lines = 2 * np.arange(half)[:, None] + np.arange(3)
        pixels = 2 * (half + 1) * lines[:, None, :, None] + lines[None, :, None, :]
        patches = padded.reshape(images, -1, channels).at[:, pixels.ravel()].get(mode="promise_in_bounds")
    else:  # Slices are slower to take than indices, but faster to differentiate.
        pairs = padded.reshape(images, half + 1, 2, half + 1, 2 * channels)
        rows = (pairs[:, :-1, 0], pairs[:, :-1, 1], pairs[:, 1:, 0])
        patches = jnp.concatenate([x for row in rows for x in (row[:, :, :-1], row[:, :, 1:, :channels])], -1)
    return (patches.reshape(-1, 9 * channels) @ w).reshape(images, half, half, -1)
