"""Test whether order has an effect on the log joint, beyond a rule's own noise.

Shuffling the runs among the orderings is exact if every ordering has the same noise. A Monte Carlo rule's
does not: it is noisier when an outlying row comes early, and the log of a noisy average is too low, by about
half its variance. Both set the orderings apart though the model is Bayesian. So a second test allows for
them, and order has an effect only if both tests say so.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special, stats

from predcp.exchangeability._estimate import is_rounding
from predcp.exchangeability._orderings import Scores
from predcp.exchangeability._permutation import permutation_p_value, resampled_p_value


def p_value(datasets: Sequence[Scores], level: float, rng: np.random.Generator) -> float:
    varying = [scores.cells for scores in datasets if _varies(_finite(scores.cells.sum(axis=-1)))]
    seeded = any(scores.seeded for scores in datasets)
    if not varying:
        return 1.0
    if varying[0].shape[1] == 1:
        return np.nan if seeded else 0.0
    plain = _shuffled(_standardised(_finite(cells.sum(axis=-1)) for cells in varying), level, rng)
    if not seeded or not all(np.isfinite(cells).all() for cells in varying):
        return plain
    return max(plain, _with_own_noise(_standardised(map(_pooled, varying)), level, rng))


def _varies(joints: np.ndarray) -> bool:
    return not is_rounding(np.ptp(joints), joints.mean())


def _finite(joints: np.ndarray) -> np.ndarray:
    """Put −∞ just below the other values. That treats all cells alike, so the test keeps its level."""
    finite = joints[np.isfinite(joints)]
    lowest = finite.min() - max(np.ptp(finite), 1 + abs(finite.min())) if finite.size else 0.0
    return np.maximum(joints, lowest)


def _pooled(cells: np.ndarray) -> np.ndarray:
    """Centre each ordering's log joints on that of its replicates' mean prediction, which is less biased."""
    joints = cells.sum(axis=-1)
    together = special.logsumexp(cells, axis=1, b=1 / cells.shape[1]).sum(axis=-1)
    return joints + (together - joints.mean(axis=1))[:, None]


def _standardised(joints: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([stats.zscore(cells / np.abs(cells).max(), axis=None) for cells in joints])


def _shuffled(joints: np.ndarray, level: float, rng: np.random.Generator) -> float:
    """The statistic is the share of variance between orderings, summed over data sets."""

    def between(stack: np.ndarray) -> np.ndarray:
        return (stack.reshape(len(stack), -1, joints.shape[-1]).mean(axis=-1) ** 2).sum(axis=-1)

    return permutation_p_value(joints.reshape(len(joints), -1), between, level, rng)


def _with_own_noise(joints: np.ndarray, level: float, rng: np.random.Generator) -> float:
    """Resample so that each ordering keeps the size of its noise, and has no effect.

    Random signs do that best, but a few orderings have too few patterns of them for a small p-value, however
    plain the effect. Normal noise has no such floor, and is otherwise the more cautious.
    """
    sds = joints.std(axis=-1, ddof=1, keepdims=True)
    ways = lambda x: x * rng.choice([-1, 1], x.shape), lambda x: sds * rng.standard_normal(x.shape)
    return min(resampled_p_value(joints, _studentised, level, way) for way in ways)


def _studentised(stack: np.ndarray) -> np.ndarray:
    """Return the variance due to order, over a measure of its error that follows the noisiest orderings."""
    within = stack.var(axis=-1, ddof=1)
    excess = stack.mean(axis=-1).var(axis=-1, ddof=1) - within.mean(axis=-1) / stack.shape[-1]
    return excess.mean(axis=-1) / np.maximum(np.sqrt((within**2).mean(axis=(1, 2))), 1e-12)
