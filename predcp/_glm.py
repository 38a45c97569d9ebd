"""The reference for a Gaussian component of a generalised linear model."""

from typing import Any, Self

import numpy as np

from predcp import _inputs
from predcp import _math as xp
from predcp._curves import Curve, Linear, Rows, fix
from predcp._design import Design, matrix, shape
from predcp._families import FAMILIES, Family
from predcp._math import Array
from predcp._row_mask import ROW_MASK

_DIVERGENCES = ("kl", "fisher")
_MEANINGS = {"sigma": "the residual sd", "trials": "the number of trials", "alpha": "the shape"}


class GLM:
    """The reference η = offset, for the model η = offset + Xθ with θ_d ~ N(0, τ·scales_d²).

    κ(τ) is the mean over rows of the expected KL divergence from the reference, in nats per row.
    X is used as given, and is not centred. Data containers are read once, here: `pm.set_data` does not
    change the prior, and a minibatch stands for all of its data.

    Parameters
    ----------
    X : array, list, DataFrame, SciPy sparse matrix or tensor
        Rows by columns. A vector is one column.
    family : str
        "normal", "bernoulli", "binomial", "poisson", "gamma" or "negative_binomial".
    offset : number or one per row; may be random
        The rest of the linear predictor, on the scale of the link.
    scales : number or one per column; may be random
        The sd of each coefficient at τ = 1.
    weights : one per row
        Makes the mean over rows a weighted one.
    sigma, trials, alpha : number or one per row; may be random
        The normal's sd, the binomial's trials, and the shape of the gamma or negative binomial.

    Examples
    --------
    >>> GLM([[1.0, -0.5], [0.3, 2.0], [-1.3, -1.5]], "bernoulli", offset=-1.0)
    <GLM: bernoulli, 3 rows>
    """

    def __init__(
        self,
        X: Any,
        family: str,
        *,
        offset: Any = 0.0,
        scales: Any = 1.0,
        weights: Any = None,
        sigma: Any = None,
        trials: Any = None,
        alpha: Any = None,
    ) -> None:
        X, scales = matrix(X), _inputs.vector(scales, "scales", "non-negative")
        rows, columns = shape(X)
        _inputs.check_length(scales, "scales", columns, "column")
        nuisance = {"sigma": sigma, "trials": trials, "alpha": alpha}
        self._set_up(Design.of(X, scales), "X (times scales)", rows, family, offset, weights, nuisance)

    @classmethod
    def from_variance(
        cls,
        v: Any,
        family: str,
        *,
        offset: Any = 0.0,
        weights: Any = None,
        sigma: Any = None,
        trials: Any = None,
        alpha: Any = None,
    ) -> Self:
        """The reference for any Gaussian component whose variance in row n is τ·v_n.

        `v` is a number or one per row, and may be random. For a varying intercept it is 1.

        >>> GLM.from_variance(1.0, "poisson", offset=[0.0, 0.7])
        <GLM: poisson, 2 rows>
        """
        v = _inputs.vector(v, "v", "non-negative")
        nuisance = {"sigma": sigma, "trials": trials, "alpha": alpha}
        reference = cls.__new__(cls)
        reference._set_up(Design(v), "v", _inputs.length(v), family, offset, weights, nuisance)
        return reference

    def __repr__(self) -> str:
        return f"<GLM: {self._family.name}{f', {self._row_count} rows' if self._row_count else ''}>"

    def _set_up(
        self,
        design: Design,
        design_name: str,
        rows: int | None,
        family: str,
        offset: Any,
        weights: Any,
        nuisances: dict[str, Any],
    ) -> None:
        self._family = FAMILIES[_inputs.choice(family, "family", FAMILIES)]
        offset = _inputs.vector(offset, "offset")
        weights = _inputs.vector(1.0 if weights is None else weights, "weights", "non-negative")
        nuisance = _nuisance(self._family, nuisances)
        per_row = {"offset": offset, "weights": weights, str(self._family.nuisance): nuisance}
        for name, values in per_row.items():
            rows = rows or _inputs.length(values)
            _inputs.check_length(values, name, rows, "row")

        pattern = design.fixed_pattern()
        if not np.isfinite(pattern).all():
            raise ValueError(f"{design_name} is too large to square in float64. Rescale it.")
        moves = pattern != 0
        for name, values in [(design_name, pattern), ("weights", weights), ("trials", nuisance)]:
            moves = moves & (xp.is_symbolic(values) or values != 0)
            if not moves.any():
                where = "" if name == design_name else " in the rows that the coefficients affect"
                raise ValueError(
                    f"{name} is all zero{where}, so predictions cannot move and no prior follows. "
                    f"Pass {name} with a value other than zero."
                )

        # One weight for each row, so that sums over rows have the right length whatever else is a scalar.
        weights = weights * _ones(rows, design.v(), offset, nuisance)
        if (mask := ROW_MASK.get()) is not None and rows is not None:
            _inputs.check_length(mask, "The mask of the prediction rule", rows, "row")
            weights = weights * mask
        self._share = weights / xp.total(weights)
        with np.errstate(divide="ignore"):
            self._log_size, self._location = self._family.standardise(offset, nuisance)
        self._design, self._row_count = design, rows
        self._is_random = xp.is_symbolic(design.squares, design.variances, offset, weights, nuisance)
        self._curves: dict[str, Curve] = {}

    def _curve(self, divergence: str) -> Curve:
        divergence = _inputs.choice(divergence, "divergence", _DIVERGENCES)
        if divergence not in self._curves:
            if divergence == "fisher" or self._family.linear:
                self._curves[divergence] = self._fisher_limit()
            else:
                rows = self._rows(self._design.v())
                self._curves[divergence] = rows if rows._symbols() else fix(rows)
        return self._curves[divergence]

    def _known_ceiling(self, divergence: str) -> float:
        """The most that κ can be, whatever values the random parts take."""
        log_ceiling = self._curve(divergence).log_ceiling()
        if xp.is_symbolic(log_ceiling):
            log_ceiling = self._rows(self._design.fixed_pattern()).log_ceiling()
        return np.inf if log_ceiling is None or xp.is_symbolic(log_ceiling) else float(xp.exp(log_ceiling))

    def _rows(self, v: Array) -> Rows:
        return Rows(self._family, self._share, self._log_size, self._location, v)

    def _fisher_limit(self) -> Linear:
        log_information = self._log_size + self._family.log_information(self._location)
        top = xp.largest(log_information)
        relative = xp.exp(log_information - top) if log_information.ndim else 1.0
        return Linear(top + xp.log(self._design.total(self._share * relative) / 2))


def _nuisance(family: Family, given: dict[str, Any]) -> Array:
    for name, value in given.items():
        if name == family.nuisance and value is None:
            raise ValueError(f"The {family.name} family needs {name}, {_MEANINGS[name]}. Pass {name}=….")
        if name != family.nuisance and value is not None:
            raise ValueError(f"The {family.name} family has no {name}. Leave it out, or change the family.")
    if family.nuisance is None:
        return np.float64(1)
    if family.nuisance != "trials":
        return _inputs.vector(given[family.nuisance], family.nuisance, "positive")
    trials = _inputs.vector(given["trials"], "trials", "non-negative")
    if not xp.is_symbolic(trials) and (trials != np.round(trials)).any():
        raise ValueError("trials must be whole numbers. For fractional importance, use weights.")
    return trials


def _ones(rows: int | None, *per_row: Array) -> Array:
    unknown = [values for values in per_row if np.ndim(values) == 1]
    return xp.ones_like(unknown[0]) if rows is None and unknown else np.ones(rows or 1)
