"""Compute moments over all n! orderings, by dynamic programming over the 2ⁿ subsets.

`table[S, j]` is the log score of row j given the rows in the bit mask S. An ordering is a path from the
empty set to the full one, and a uniform ordering that reaches S came from each of its subsets equally often.
"""

from collections.abc import Iterator

import numpy as np

from predcp.exchangeability._estimate import Figures, Statistic, Zero, unbounded


def figures(table: np.ndarray) -> Figures:
    n = table.shape[1]
    if zeros := {(int(past).bit_count() + 1, int(row)) for past, row in np.argwhere(np.isneginf(table))}:
        return unbounded(n, Statistic(0.0), [Zero(None, *zero) for zero in sorted(zeros)])
    mean, variance = np.zeros(2**n), np.zeros(2**n)
    for subsets, pasts, rows in _levels(n):
        arrivals = mean[pasts] + table[pasts, rows]
        mean[subsets] = arrivals.mean(axis=1)
        variance[subsets] = variance[pasts].mean(axis=1) + arrivals.var(axis=1)
    total = Statistic(variance[-1])
    shares = Statistic(_step_shares(table, mean), np.zeros(n))
    return Figures(Statistic(mean[-1]), total, Statistic(0.0), total, total, shares)


def is_possible(table: np.ndarray) -> bool:
    """Return whether any ordering has positive probability."""
    best = np.zeros(len(table))
    for subsets, pasts, rows in _levels(table.shape[1]):
        best[subsets] = (best[pasts] + table[pasts, rows]).max(axis=1)
    return bool(best[-1] > -np.inf)


def _levels(n: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, for each size from 1 to n, the subsets, each without one of its rows in turn, and those rows."""
    masks = np.arange(2**n)
    sizes = np.bitwise_count(masks)
    for size in range(1, n + 1):
        subsets = masks[sizes == size]
        rows = np.nonzero(subsets[:, None] >> np.arange(n) & 1)[1].reshape(-1, size)
        yield subsets, subsets[:, None] ^ (1 << rows), rows


def _step_shares(table: np.ndarray, mean_before: np.ndarray) -> np.ndarray:
    """Return the covariance of each step's score, less its row's mean score, with the log joint."""
    n = table.shape[1]
    levels = list(_levels(n))
    by_row = sum(
        np.bincount(rows.ravel(), table[pasts, rows].ravel()) / rows.size for _, pasts, rows in levels
    )
    mean_after, shares = np.zeros(2**n), np.zeros(n)
    for step, (subsets, pasts, rows) in reversed(list(enumerate(levels))):
        onward = table[pasts, rows] + mean_after[subsets, None]
        np.add.at(mean_after, pasts, onward / (n - step))
        excess = table[pasts, rows] - np.take(by_row, rows)
        shares[step] = np.mean(excess * (mean_before[pasts] + onward - mean_before[-1]))
    return shares
