"""Three tasks, each with its prompt and the Bayesian model that its data are drawn from."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

COEFFICIENTS = np.array(list(itertools.product(np.linspace(-1.5, 1.5, 13), repeat=3)))
"""The table's prior is uniform on these intercepts and slopes."""


class Task(NamedTuple):
    instruction: str
    heading: str
    template: Any
    outcomes: list[str]
    simulate: Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray | None]]
    bayes: Callable[..., np.ndarray]
    """For `from_sequence`."""


def urn(colours):
    def simulate(rng, rows):
        return rng.choice(colours, rows, p=rng.dirichlet(np.ones(colours))), None

    def bayes(X, y, seed):
        steps = np.arange(len(y))
        return np.log(np.eye(colours)[y].cumsum(axis=0)[steps, y] / (colours + steps))

    return simulate, bayes


def students(rng, rows):
    X = rng.integers(-2, 3, (rows, 2))
    intercept, *slopes = rng.choice(COEFFICIENTS)
    return (intercept + X @ slopes > rng.logistic(size=rows)).astype(int), X


def logistic_bayes(X, y, seed):
    eta = COEFFICIENTS[:, :1] + COEFFICIENTS[:, 1:] @ X.T
    evidence = special.logsumexp(special.log_expit(eta * (2 * y - 1)).cumsum(axis=1), axis=0)
    return np.diff(evidence, prepend=np.log(len(COEFFICIENTS)))


def student(x):
    return f"\nstudy {x[0] + 3}, sleep {x[1] + 7}: {{y}}"


TASKS = {
    "coin": Task(
        "A bent coin is flipped many times. Each flip is heads or tails.",
        "Flips:",
        " {y},",
        ["tails", "heads"],
        *urn(2),
    ),
    "urn": Task(
        "Balls are drawn from an urn and put back. Each is red, green or blue.",
        "Draws:",
        " {y},",
        ["red", "green", "blue"],
        *urn(3),
    ),
    "table": Task(
        "These are students' hours of study and sleep, and their results: pass or fail.",
        "Students:",
        student,
        ["fail", "pass"],
        students,
        logistic_bayes,
    ),
}
