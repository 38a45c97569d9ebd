"""Follow a simulated curve from where it is a power of τ until it is huge or has stopped rising."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from predcp._backend import Array
from predcp._backend.progress import Meter
from predcp._curves.spline import MOST_KNOTS, Spline
from predcp._reference.sampler import Sampler
from predcp._storage import Stored

_HUGE_KAPPA = 1e12
_LEAST_RISE = 1e-3
"""A curve that gains less than this share over one unit of log τ has stopped rising."""
_LOOK_AHEAD = 6
"""For this many knots after that, it is checked that it stays put."""
_STILL = 0.01
_SEARCH_FROM, _SEARCH_STEP, _SEARCH_LIMIT = -16, 4, 140


@dataclass(frozen=True, eq=False)
class Estimate(Stored):
    start: int
    kappas: np.ndarray
    """Its axes are the knot and the pair of draws."""
    rising: int
    """This is the number of knots over which the curve rises."""
    bounded: bool

    @classmethod
    def of(cls, sampler: Sampler, subject: str) -> "Estimate":
        """Estimate the curve, or raise if it never rises. `subject` opens the messages."""
        with np.errstate(all="ignore"), closing(Meter("Estimating κ", 0, None)) as meter:
            start = _start(sampler, subject)
            rows: list[np.ndarray] = []
            rising = None
            for knot in range(MOST_KNOTS):
                meter.advance(1)
                row, last = sampler.kappas(start + knot), rows[-1].mean() if rows else 0.0
                if not np.isfinite(row).all():
                    if rising is not None or last > np.sqrt(_HUGE_KAPPA):
                        break
                    raise ValueError(
                        f"{subject} is not finite at an sd of {_sd(start + knot)}. Make predict return a "
                        "finite linear predictor for all real weights."
                    )
                rows.append(row)
                if rising is None and row.mean() <= last * (1 + _LEAST_RISE):
                    rising = knot
                if row.mean() > _HUGE_KAPPA or (rising is not None and knot >= rising + _LOOK_AHEAD):
                    break
        if (rising if rising is not None else len(rows)) < 4:
            raise ValueError(
                f"{subject} is flat or jumps near an sd of {_sd(start)}, so no density follows from it. "
                "Use a predictor that responds smoothly to small changes of the weights at phi."
            )
        bounded = rising is not None or sampler.family.bounded
        return cls(start, np.array(rows), rising or len(rows), bounded)

    def spline(self, log_factor: Array = 0.0) -> Spline:
        return Spline.through(self.start, np.log(self.mean[: self.rising]), self.bounded, log_factor)

    @property
    def mean(self) -> np.ndarray:
        return self.kappas.mean(axis=1)

    @property
    def error(self) -> np.ndarray:
        """Return the standard error, plus what one more pair could change.

        Near a ceiling the few draws that would fall short are often missing, so the spread is too small.
        """
        return np.hypot(_standard_error(self.kappas), self.mean / self.kappas.shape[1])

    def defect(self) -> tuple[str, bool] | None:
        """If the curve moves on after it stops rising, return a clause and whether that exceeds noise."""
        top = self.rising - 1
        changes = self.kappas[top:] - self.kappas[top]
        sizes = np.abs(changes.mean(axis=1)) - _STILL * self.mean[top]
        if (sizes < 0).all():
            return None
        worst = top + int(np.argmax(sizes))
        clause = (
            f"is not monotone: it stops rising at κ = {self.mean[top]:.3g}, where the sd is "
            f"{_sd(self.start + top)}, and is {self.mean[worst]:.3g} at an sd of {_sd(self.start + worst)}"
        )
        return clause, bool((sizes > 4 * _standard_error(changes)).any())


def _start(sampler: Sampler, subject: str) -> int:
    log_tau = _SEARCH_FROM
    while not sampler.stays_near(log_tau):
        if (log_tau := log_tau - _SEARCH_STEP) < -_SEARCH_LIMIT:
            raise ValueError(
                f"{subject} does not fall to zero with the scale. predict must be continuous at phi, and "
                "give the same result each time: turn off dropout and other noise."
            )
    while sampler.stays_near(log_tau + _SEARCH_STEP):
        if (log_tau := log_tau + _SEARCH_STEP) > _SEARCH_LIMIT:
            raise ValueError(
                f"{subject} is flat: predictions do not move with the weights, so no prior follows. Check "
                "that predict uses its argument, and that no later layer is zero at phi."
            )
    # The search saw few of the draws.
    while log_tau > -_SEARCH_LIMIT and not sampler.stays_near(log_tau, sampler.pairs):
        log_tau -= _SEARCH_STEP
    return log_tau


def _standard_error(by_pair: np.ndarray) -> np.ndarray:
    return by_pair.std(axis=1, ddof=1) / np.sqrt(by_pair.shape[1])


def _sd(log_tau: float) -> str:
    return f"{np.exp(log_tau / 2):.3g}"
