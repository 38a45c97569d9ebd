"""Write the logistic function as Σ p·Φ(x/a), which makes its Gaussian expectations closed forms.

The idea is from Monahan and Stefanski (1992), "Normal scale mixture approximations to F*(z) and
computation of the logistic-normal integral". Their constants minimise the absolute error; these, from
scripts/fit_probit_mixture.py, hold the density to a relative error of 1e-7 out to |x| = 30.

Arguments carry a trailing axis for the terms, which `mix` sums away. Adding N(0, s) noise to x
turns each scale a into b = √(a² + s).
"""

import math

import numpy as np

from predcp._backend import Array, xp

WEIGHTS, SCALES = np.array(
    [
        (2.4989494970951371e-03, 0.722538188058),
        (3.6211525179853939e-02, 0.914877010322),
        (1.3253302227974723e-01, 1.134199017672),
        (2.2649984945594767e-01, 1.388817695834),
        (2.3987879060512218e-01, 1.681134668567),
        (1.8290594040969102e-01, 2.010062137329),
        (1.0749661757605238e-01, 2.372575594669),
        (4.9338511568902031e-02, 2.766318979732),
        (1.7334936945727668e-02, 3.191974164824),
        (4.4519736076332360e-03, 3.654569287800),
        (7.6912617758708661e-04, 4.164622729641),
        (7.7273408339945397e-05, 4.740465493647),
        (3.4469709525087122e-06, 5.415745108323),
        (3.6317348046526109e-08, 6.273049199155),
    ]
).T.copy()


def mix(terms: Array) -> Array:
    return xp.total(terms * WEIGHTS, axis=-1)


def normal_pdf(z: Array) -> Array:
    u = z * -math.sqrt(0.5)  # As in the gradient of `normal_cdf`, so that a graph computes it once.
    return xp.exp(-u * u) * (2 * math.pi) ** -0.5


def normal_cdf(z: Array) -> Array:
    return 0.5 * xp.erfc(z * -math.sqrt(0.5))


def softplus(x: Array, b: Array) -> Array:
    """Return the expectation of log(1 + exp(x + noise))."""
    z = x / b
    return mix(x * normal_cdf(z) + b * normal_pdf(z))
