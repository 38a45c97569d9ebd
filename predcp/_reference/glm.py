"""Define the reference for a Gaussian component of a generalised linear model."""

from typing import Any, Self

from predcp._backend import inputs
from predcp._families import family_class, named
from predcp._reference import by_class
from predcp._reference.component import Component
from predcp._reference.design import Design, matrix, shape
from predcp._storage import Stored


class GLM(Stored):
    """This is the reference η = offset, for the model η = offset + Xθ with θ_d ~ N(0, τ·scales_d²).

    κ(τ) is the mean over rows of the expected KL divergence from the reference, in nats per row.
    X is used as given, and is not centred. Data containers are read once, here: `pm.set_data` does not
    change the prior, and a minibatch stands for all of its data.

    Parameters
    ----------
    X : array, list, DataFrame, SciPy sparse matrix or tensor
        Rows by columns. A vector is one column.
    family : str
        One of those under Notes.
    offset : number or one per row; may be random
        The rest of the linear predictor, on the scale of the link. In the categorical and multinomial
        families, where each class has coefficients of its own, it has one value for each class, or is a table
        of rows by classes.
    scales : number or one per column; may be random
        The sd of each coefficient at τ = 1.
    weights : one per row
        Makes the mean over rows a weighted one. For `divergence="joint"`, which depends on how many rows
        there are, a row of weight 2 is that row twice.
    **parameters : each a number or one per row; may be random
        Those of the family. `cutpoints` and `classes` are the same for all rows.

    Notes
    -----
    Each family is shown with its keywords, of which those in square brackets may be left out.

    - Identity link: `normal(sigma)`, `student_t(nu, sigma)`, `laplace(b)`, `logistic_residuals(s)`.
    - Log link, for counts: `poisson`, `negative_binomial(alpha)`.
    - Log link, for positive values: `gamma(alpha)`, `gamma_fixed_rate(beta)`, `gamma_fixed_sd(sigma)`,
      `exponential`, `weibull(alpha)`, `wald(lam)`.
    - Logit link: `bernoulli`, `binomial(trials)`, `beta(kappa)`, `beta_binomial(trials, kappa)`.
    - Other binary links: `bernoulli_probit`, `bernoulli_cloglog`, `binomial_probit(trials)`,
      `binomial_cloglog(trials)`.
    - Ordered classes, with P(y ≤ k) = F(cutpoints_k − η): `cumulative_logit(cutpoints, [trials])`,
      `cumulative_probit(cutpoints, [trials], [sigma])`, `cumulative_cloglog(cutpoints, [trials])`.
    - The same for P(y = k | y ≥ k): `stopping_ratio_logit(cutpoints, [trials])`,
      `stopping_ratio_probit(cutpoints, [trials])`, `stopping_ratio_cloglog(cutpoints, [trials])`.
    - Softmax: `categorical([classes])`, `multinomial([classes], trials)`. The number of classes may come from
      the offset or from v.
    - With η the log of a second parameter: `normal_sigma`, `student_t_sigma(nu)`, `gamma_alpha`,
      `gamma_sigma(mu)`, `negative_binomial_alpha(mu)`, `beta_kappa(mu)`.
    - Before another's name, as in "censored_weibull": `censored_([lower], [upper])`,
      `truncated_([lower], [upper])`, `zero_inflated_(psi)`, `hurdle_(psi)`.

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
        **parameters: Any,
    ) -> None:
        X, scales = matrix(X), inputs.vector(scales, "scales", "non-negative")
        rows, columns = shape(X)
        inputs.check_length(scales, "scales", columns, "column")
        self._reference = _component(family, parameters, Design.of(X, scales), rows, offset, weights)

    @classmethod
    def from_variance(
        cls, v: Any, family: str, *, offset: Any = 0.0, weights: Any = None, **parameters: Any
    ) -> Self:
        """Return the reference for any Gaussian component whose variance in row n is τ·v_n.

        `v` is a number or one per row, and may be random. For a varying intercept it is 1. In the categorical
        and multinomial families it may be a table of rows by classes, with zeros for a reference class.

        Examples
        --------
        >>> GLM.from_variance(1.0, "poisson", offset=[0.0, 0.7])
        <GLM: poisson, 2 rows>
        """
        v = inputs.array(v, "v")
        if v.ndim != 2 or not family_class(family, by_class=True).by_class:
            v = inputs.vector(v, "v", "non-negative")
        glm = cls.__new__(cls)
        glm._reference = _component(family, parameters, Design(v), inputs.length(v), offset, weights)
        return glm

    def __repr__(self) -> str:
        family = self._reference.family
        rows = (inputs.length(self._reference.weights) or 1) // family.rows_per_observation
        return f"<GLM: {family.name}{f', {rows} rows' if rows > 1 else ''}>"


def _component(
    name: str, parameters: dict[str, Any], design: Design, rows: int | None, offset: Any, weights: Any
) -> Component:
    if family_class(name, by_class=True).by_class:
        return by_class.component(name, parameters, design, offset, weights)
    return Component.of(named(name, parameters), design, rows, offset, weights)
