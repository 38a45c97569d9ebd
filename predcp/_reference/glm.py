"""The reference for a Gaussian component of a generalised linear model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from predcp._backend import arrays as xp
from predcp._backend import inputs
from predcp._backend.arrays import Array
from predcp._backend.row_mask import masked
from predcp._curves import Curve, FairCoin, Linear, Marginal, Rows, fix
from predcp._families import FAMILIES, Family
from predcp._families.bernoulli import Bernoulli
from predcp._families.evidence import LARGEST_OFFSET, BernoulliEvidence, NormalEvidence
from predcp._reference.design import Design, matrix, shape
from predcp._reference.snapshot import Snapshot
from predcp._reference.spectrum import spectrum

_DIVERGENCES = ("kl", "fisher", "evidence", "joint")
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
        Makes the mean over rows a weighted one. For `divergence="joint"`, which depends on how many rows
        there are, a row of weight 2 is that row twice.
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
        given, X, scales = X, matrix(X), inputs.vector(scales, "scales", "non-negative")
        rows, columns = shape(X)
        inputs.check_length(scales, "scales", columns, "column")
        nuisance = {"sigma": sigma, "trials": trials, "alpha": alpha}
        self._set_up(Design.of(X, scales), "X (times scales)", rows, family, offset, weights, nuisance)
        self._columns: tuple[Snapshot, Array] | None = Snapshot(given, X), scales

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

        Examples
        --------
        >>> GLM.from_variance(1.0, "poisson", offset=[0.0, 0.7])
        <GLM: poisson, 2 rows>
        """
        v = inputs.vector(v, "v", "non-negative")
        nuisance = {"sigma": sigma, "trials": trials, "alpha": alpha}
        reference = cls.__new__(cls)
        reference._set_up(Design(v), "v", inputs.length(v), family, offset, weights, nuisance)
        reference._columns = None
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
        self._family = FAMILIES[inputs.choice(family, "family", FAMILIES)]
        offset = inputs.vector(offset, "offset")
        weights = inputs.vector(1.0 if weights is None else weights, "weights", "non-negative")
        nuisance = _nuisance(self._family, nuisances)
        per_row = {"offset": offset, "weights": weights, str(self._family.nuisance): nuisance}
        for name, values in per_row.items():
            rows = rows or inputs.length(values)
            inputs.check_length(values, name, rows, "row")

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
        weights = masked(weights, rows)
        self._total_weight = xp.total(weights)
        self._share = weights / self._total_weight
        with np.errstate(divide="ignore"):
            self._log_size, self._location = self._family.standardise(offset, nuisance)
        self._design, self._row_count = design, rows
        self._is_random = xp.is_symbolic(design.squares, design.variances, offset, weights, nuisance)
        self._curves: dict[str, Curve] = {}

    def _curve(self, divergence: str) -> Curve:
        divergence = inputs.choice(divergence, "divergence", _DIVERGENCES)
        if divergence not in self._curves:
            if divergence == "joint":
                self._curves[divergence] = self._joint()
            elif divergence == "evidence":
                self._curves[divergence] = self._evidence()
            elif divergence == "fisher" or self._family.linear:
                self._curves[divergence] = self._fisher_limit()
            else:
                self._curves[divergence] = self._expected_kl()
        return self._curves[divergence]

    def _known_ceiling(self, divergence: str) -> float:
        """The most that κ can be, whatever values the random parts take."""
        log_ceiling = self._curve(divergence).log_ceiling()
        if xp.is_symbolic(log_ceiling):
            rows = self._bernoulli_evidence if divergence.lower() == "evidence" else self._rows
            log_ceiling = rows(self._design.fixed_pattern()).log_ceiling()
        return np.inf if log_ceiling is None or xp.is_symbolic(log_ceiling) else float(xp.exp(log_ceiling))

    def _rows(self, v: Array) -> Rows:
        return Rows(self._family, self._share, self._log_size, self._location, v)

    def _expected_kl(self) -> Curve:
        rows = self._rows(self._design.v())
        if self._design.variances is not None:
            rows = replace(rows, unit=self._design.total(self._share), moves=self._design.moving_rows())
        return _cheapest(rows)

    def _information(self) -> tuple[Array, Array]:
        """Each row's Fisher information, as the log of the largest and as a share of that."""
        log_information = self._log_size + self._family.log_information(self._location)
        top = xp.largest(log_information)
        return top, xp.exp(log_information - top) if log_information.ndim else 1.0

    def _rows_and_information(self) -> tuple[Array, Array]:
        """How many rows count, and their mean Fisher information."""
        top, relative = self._information()
        return self._total_weight, xp.exp(top) * (
            xp.total(self._share * relative) if np.ndim(relative) else 1
        )

    def _fisher_limit(self) -> Linear:
        top, relative = self._information()
        return Linear(top + xp.log(self._design.total(self._share * relative) / 2))

    def _evidence(self) -> Marginal:
        if self._family.name == "normal":
            top, relative = self._information()
            rows = Rows(NormalEvidence(), self._share, 0.0, 0.0, relative * self._design.v())
            return Marginal(_cheapest(rows), top, self._fisher_limit())
        if reason := self._why_no_evidence():
            remedy = "divergence='joint'" + ("" if self._columns else " with predcp.GLM(X, ...)")
            raise ValueError(f"divergence='evidence' {reason}. Use {remedy}, or the default, 'kl'.")
        return Marginal(_cheapest(self._bernoulli_evidence(self._design.v())), 0.0, self._fisher_limit())

    def _why_no_evidence(self) -> str | None:
        if self._family.name != "bernoulli":
            return f"covers the normal and bernoulli families, not the {self._family.name}"
        if xp.is_symbolic(self._location):
            return "needs a fixed offset in the bernoulli family, because κ vanishes as the offset crosses 0"
        if np.abs(self._location).max() > LARGEST_OFFSET:
            return f"is accurate only where the offset is between −{LARGEST_OFFSET:g} and {LARGEST_OFFSET:g}"
        counts = xp.is_symbolic(self._share) or self._share != 0
        if not np.any(counts & (self._design.fixed_pattern() != 0) & (self._location**2 > 0)):
            return (
                "is zero at every scale, because the offset is 0 in all the rows that the coefficients "
                "affect, and there they raise the probability as often as they lower it"
            )
        return None

    def _bernoulli_evidence(self, v: Array) -> Rows:
        family = BernoulliEvidence()
        return Rows(family, self._share, *family.standardise(self._location, 1.0), v)

    def _joint(self) -> Marginal:
        if self._columns is None:
            raise ValueError(
                "divergence='joint' needs X, and GLM.from_variance knows only each row's variance. "
                "Build the reference with predcp.GLM(X, ...), or use divergence='kl'."
            )
        (snapshot, scales), (log_factor, relative) = self._columns, self._information()
        if scales.ndim == 0:
            log_factor, scales = log_factor + 2 * xp.log(scales), 1.0
        eigenvalues = spectrum(snapshot.read(), self._share * self._total_weight * relative, scales**2)
        rows = Rows(NormalEvidence(), 1 / self._total_weight, 0.0, 0.0, eigenvalues)
        return Marginal(_cheapest(rows), log_factor, self._fisher_limit())


def refuse_joint(divergence: Any, caller: str) -> None:
    """For callers that know a component's variance in each row, but not its design."""
    if inputs.choice(divergence, "divergence", _DIVERGENCES) == "joint":
        raise ValueError(
            f"divergence='joint' needs the design matrix, which {caller} does not recover. "
            "Use divergence='kl', or write the prior yourself in PyMC: "
            "predcp.PredCP(name, predcp.GLM(X, family, ...), on='sd', divergence='joint')."
        )


def _cheapest(rows: Rows) -> Curve:
    if not rows._symbols():
        return fix(rows)
    if isinstance(rows.family, Bernoulli) and not xp.is_symbolic(rows.location) and not np.any(rows.location):
        return FairCoin(**vars(rows))
    return rows


def _nuisance(family: Family, given: dict[str, Any]) -> Array:
    for name, value in given.items():
        if name == family.nuisance and value is None:
            raise ValueError(f"The {family.name} family needs {name}, {_MEANINGS[name]}. Pass {name}=….")
        if name != family.nuisance and value is not None:
            raise ValueError(f"The {family.name} family has no {name}. Leave it out, or change the family.")
    if family.nuisance is None:
        return np.float64(1)
    if family.nuisance != "trials":
        return inputs.vector(given[family.nuisance], family.nuisance, "positive")
    trials = inputs.vector(given["trials"], "trials", "non-negative")
    if not xp.is_symbolic(trials) and (trials != np.round(trials)).any():
        raise ValueError("trials must be whole numbers. For fractional importance, use weights.")
    return trials


def _ones(rows: int | None, *per_row: Array) -> Array:
    unknown = [values for values in per_row if np.ndim(values) == 1]
    return xp.ones_like(unknown[0]) if rows is None and unknown else np.ones(rows or 1)
