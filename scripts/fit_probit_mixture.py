"""Print the constants of predcp/_numerics/probit_mixture.py.

The logistic density is fitted by a mixture of centred normals, in relative error, on [-30, 30].
The weights are linear given the scales, so only the scales are searched.
"""

import numpy as np
from scipy import optimize, stats

TERMS, REACH = 14, 30.0
X = REACH * (1 - np.cos(np.linspace(0, np.pi, 400)))[:, None] / 2


def ratios(log_scales: np.ndarray) -> np.ndarray:
    return np.exp(stats.norm.logpdf(X, scale=np.exp(log_scales)) - stats.logistic.logpdf(X))


def weights(log_scales: np.ndarray) -> np.ndarray:
    basis = ratios(log_scales)
    norms = np.linalg.norm(basis, axis=0)
    return np.linalg.lstsq(basis / norms, np.ones(len(X)))[0] / norms


if __name__ == "__main__":
    start = 2 * np.log(np.linspace(0.7**0.5, (REACH**0.5 + 1) ** 0.5, TERMS))
    fit = optimize.least_squares(
        lambda a: ratios(a) @ weights(a) - 1, start, method="lm", xtol=1e-15, ftol=1e-15, gtol=1e-15
    )
    for p, a in zip(weights(fit.x) / weights(fit.x).sum(), np.exp(fit.x), strict=True):
        print(f"        ({p:.16e}, {a:.12f}),")
    print(f"# largest relative error {np.abs(fit.fun).max():.1e}")
