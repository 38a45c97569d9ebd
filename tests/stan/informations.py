"""Arguments for the Stan library's informations, and the variance of the score by its definition."""

from itertools import pairwise, product

import mpmath
import numpy as np

from tests.stan.parity import INFORMATIONS

INF = np.inf
ORDINARY = {
    "eta0": [0.3, 1.0, -3.5, 2.2],
    "sigma": [1.0, 2.5, 0.6, 4.0],
    "alpha": [1.0, 2.5, 0.6, 4.0],
    "nu": [0.7, 2.0, 4.0, 60.0],
    "phi": [0.2, 3.0, 12.0, 400.0],
    "p_zero": [0.02, 0.5, 0.3, 0.9],
    "cutpoints": [-1.5, 0.1, 0.4, 3.0],
    "lb": [-INF, 0.0, -1.0, 0.5],
    "ub": [1.1, INF, 0.4, 1.5],
}
# Python holds some informations above exp(−100). `HARD` goes further, against the definitions.
REACH = {
    "bernoulli_probit": (-10, 10),
    "ordered_probit": (-10, 10),
    "bernoulli_cloglog": (-80, 2),
    "censored_normal": (-35, 35),
    "truncated_normal": (-80, 7),
}
FACTORS = dict.fromkeys(["sigma", "alpha", "nu", "phi"], (1e-3, 1e3, 1e12)) | {
    "p_zero": (1e-9, 1.111),
    "cutpoints": (1e-6, 30),
    "lb": (1e-6,),
    "ub": (30, 1e6),
    ("truncated_normal", "sigma"): (0.5, 1e3, 1e12),
}
SIZES = [1e-300, 1e-30, 1e-8, 1.0, 1e8, 1e30, 1e300]
EXTREME = {
    "eta0": [0, *(sign * x for sign in (-1, 1) for x in (5, 20, 37, 100, 229, 235, 400, 720, 1e4, 1e300))],
    "sigma": SIZES[1:-1],
    "alpha": SIZES,
    "nu": SIZES,
    "phi": SIZES,
    "p_zero": [0, 1e-200, 0.5, 1],
    "lb": [-INF, -1e300, -3, 0],
    "ub": [1e-200, 1e-7, 2, 1e300, INF],
}


def ordinary(name):
    return [np.array(ORDINARY[x]) for x in INFORMATIONS[name][1].split()]


def far_out(name):
    """The ordinary arguments with one of them moved, as far as Python's formulas are precise."""
    arguments = ordinary(name)
    for i, key in enumerate(INFORMATIONS[name][1].split()):
        if key == "eta0":
            reach = REACH.get(name, (-80, 80))
            moved = [arguments[i] + share * end for end in reach for share in (0.3, 1)]
        else:
            moved = [arguments[i] * factor for factor in FACTORS.get((name, key), FACTORS[key])]
        yield from ([*arguments[:i], x, *arguments[i + 1 :]] for x in moved)


def extreme(name):
    """Every combination of extreme arguments, and how many there are."""
    names = INFORMATIONS[name][1].split()
    rows = list(product(*(EXTREME[x] for x in names if x != "cutpoints")))
    return [*np.transpose(rows), *[[-40, -1, -1, 0, 1e-9, 500]] * ("cutpoints" in names)], len(rows)


def keywords(name, arguments):
    """Those that `GLM` takes for the same family."""
    family, names = INFORMATIONS[name]
    renamed = {"eta0": "offset", "phi": "kappa", "lb": "lower", "ub": "upper"}
    given = {renamed.get(key, key): x for key, x in zip(names.split(), arguments, strict=True)}
    if "p_zero" in given:
        given["psi"] = 1 - given.pop("p_zero")
    return {"family": family} | given | ({"lower": 1} if name.startswith("zero_truncated") else {})


def of_outcomes(probabilities):
    """The information of a few outcomes, from a function that lists their probabilities."""

    def information(eta, *given):
        step = mpmath.mpf(10) ** -40
        lists = [probabilities(eta + x, *given) for x in (-step, 0, step)]
        return sum(((b - a) / (2 * step)) ** 2 / p for a, p, b in zip(*lists, strict=True) if p)

    return information


def ordered(cdf):
    return of_outcomes(
        lambda eta, cutpoints: [b - a for a, b in pairwise([0, *(cdf(x - eta) for x in cutpoints), 1])]
    )


def rare_counts(eta, alpha=None):
    """The probabilities of 1, 2, … given that the count is not 0, which has nearly all the mass."""
    mean, odds = mpmath.exp(eta), [mpmath.mpf(1)]
    for k in range(1, 30):
        odds.append(odds[-1] * mean / (k + 1) * ((k + alpha) / (mean + alpha) if alpha else 1))
    return np.array(odds) / sum(odds)


def truncated_normal(eta, sigma, lb, ub):
    """The curvature of the log of the normalising constant, in an exponential family."""

    def log_constant(x):
        a, b = (lb - x) / sigma, (ub - x) / sigma
        mass = mpmath.ncdf(-a) - mpmath.ncdf(-b) if a > 0 else mpmath.ncdf(b) - mpmath.ncdf(a)
        return mpmath.log(mass) + (x / sigma) ** 2 / 2

    return mpmath.diff(log_constant, eta, 2, h=mpmath.mpf(10) ** -30)


def beta(eta, phi):
    """The score is a multiple of logit y, whose variance is known."""
    mu = mpmath.sigmoid(eta)
    return (phi * mu * (1 - mu)) ** 2 * (mpmath.psi(1, phi * mu) + mpmath.psi(1, phi * (1 - mu)))


DEFINITIONS = {
    "ordered_logistic": ordered(mpmath.sigmoid),
    "ordered_probit": ordered(mpmath.ncdf),
    "bernoulli_probit": of_outcomes(lambda eta: [mpmath.ncdf(eta), mpmath.ncdf(-eta)]),
    "bernoulli_cloglog": of_outcomes(lambda eta: [p := mpmath.exp(-mpmath.exp(eta)), 1 - p]),
    "zero_truncated_poisson_log": of_outcomes(rare_counts),
    "zero_truncated_neg_binomial_2_log": of_outcomes(rare_counts),
    "truncated_normal": truncated_normal,
    "beta_logit": beta,
}
# Far in a tail, or on each side of where the library changes its method.
HARD = [
    ("ordered_logistic", [(-200, [-1, 2]), (200, [-1, 2]), (0, [-90, 80, 80])]),
    ("ordered_probit", [(-18, [-1, 2]), (18, [-1, 2]), (1, [-14, 15]), (0, [1, 1, 1 + 9e-7, 1 + 2e-6])]),
    ("bernoulli_probit", [(-20,), (9,)]),
    ("bernoulli_cloglog", [(-200,), (5,)]),
    ("zero_truncated_poisson_log", [(-200,), (-4.7,), (-4.5,), (-0.01,), (0.01,)]),
    ("zero_truncated_neg_binomial_2_log", [(-150, 0.1), (-20, 1e-8), (-5, 0.7), (-3, 1e12), (0.1, 50)]),
    ("beta_logit", [(-300, 5), (40, 1e20), (0.3, 1e-9), (0.3, 1e9)]),
    (
        "truncated_normal",
        [
            *((eta0, 1, 0, INF) for eta0 in (-1e6, -40, -3.01, -2.99, 40)),
            *((eta0, 2, 0, ub) for eta0 in (-5.9, 0.4) for ub in (1e-9, 0.99, 1.01)),
            (500, 2, -INF, 3),
        ],
    ),
]


@mpmath.workdps(250)
def log_and_slope(name, eta0, *given):
    """The log of the information, and its derivative by eta0."""
    given = [x if np.ndim(x) else mpmath.mpf(x) for x in given]
    step = mpmath.mpf(10) ** -12
    low, high = (mpmath.log(DEFINITIONS[name](eta0 + x, *given)) for x in (-step, step))
    return np.array([(low + high) / 2, (high - low) / (2 * step)], float)


BAD = [
    *[("beta_logit", [[x], [1]], "predcp_beta_logit_information: eta0 must be fin") for x in (np.nan, -INF)],
    *[("student_t", [[3], [x]], "sigma must be positive and finite") for x in (0, INF, np.nan)],
    *[("hurdle_poisson_log", [[0], [x]], "p_zero must be between 0 and 1") for x in (-0.1, 1.1, np.nan)],
    *[("ordered_probit", [[0], x], "cutpoints must be finite, in inc") for x in ([], [1, 0], [0, INF])],
    *[("truncated_normal", [[0], [1], [x], [2]], "lb must be below ub") for x in (2, 3, np.nan)],
    ("censored_normal", [[0], [1], [0], [np.nan]], "ub must be a number"),
    ("censored_weibull_log", [[0], [1], [0]], "ub must be positive"),
    ("beta_logit", [[0, 1], [1, 2, 3]], r"a real or one per row, but their sizes are \[2, ?3\]"),
    ("beta_logit", [[], [1]], "a real or one per row"),
    *[("categorical_logit", [x, [0, 1]], "eta0 must be finite, with two") for x in ([0], [0, np.nan])],
    *[("categorical_logit", [[0, 1], x], "class_v must be .* size 2") for x in ([1], [0, 0], [-1, 1])],
    *[("weighted", [[1], x], "weights must be finite") for x in ([], [0, 0], [1, -1])],
    *[("weighted", [x, [1, 2, 3]], "w must be .* size 3") for x in ([1, 2], [-1])],
]
