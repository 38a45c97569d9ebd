"""A regression with a jump in it. The paper shows its task only as a picture, so this one is ours."""

import numpy as np

ROWS = 100
NOISE = 0.25
BEST_LOG_JOINT = -ROWS * (np.log(2 * np.pi * NOISE**2) + 1) / 2
"""What the true distribution scores on average."""


def simulate(rng, rows=ROWS):
    x = rng.normal(size=rows)
    y = 0.6 * np.sin(2 * x) + np.where(x > 0.4, -0.8, 0.4) + NOISE * rng.normal(size=rows)
    return y, x[:, None]
