"""A reviewer's program: the log prior density from the dict alone, as docs/describe.md defines it.

It imports nothing but NumPy and SciPy. Divergences come from quadrature, and slopes from differences.
"""

from functools import reduce

import numpy as np
from scipy import integrate, linalg, sparse, special, stats


def log_prior(record, point):
    """The point has a value for each variable. The result is on their own scales, with no Jacobian."""
    at = Values(record, point)
    total = sum(
        np.sum(log_density(x["distribution"], at(variable(x["name"])), at)) for x in record["variables"]
    )
    total += sum(np.sum(at(x["expression"])) for x in record["potentials"])
    return total + sum(log_budget(x, at) for x in record["budgets"])


def variable(name):
    return {"variable": name}


def changed(x, y, at, add):
    x = np.array(x, float)
    np.add.at(x, at, y) if add else x.__setitem__(at, y)
    return x


FUNCTIONS = {
    "add": lambda *x: reduce(np.add, x),
    "multiply": lambda *x: reduce(np.multiply, x),
    "index": lambda x, *at: x[at],
    "slice": slice,
    "set_at": lambda x, y, *at: changed(x, y, at, False),
    "add_at": lambda x, y, *at: changed(x, y, at, True),
    "stack": lambda *x: np.stack(x),
    "concatenate": lambda *x, axis: np.concatenate(x, axis),
    "astype": lambda x, dtype: np.asarray(x).astype(dtype),
    "matmul": lambda a, b: a @ b,
    "cholesky": linalg.cholesky,
    "inv": linalg.inv,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1mexp": lambda x: np.log(-np.expm1(x)),
}


class Values:
    def __init__(self, record, point):
        self.record, self.point, self.steps = record, point, {}

    def given(self, name, value):
        return Values(self.record, self.point | {name: value})

    def __call__(self, x):
        match x:
            case None:
                return None
            case {"variable": name} if name in self.point:
                return np.asarray(self.point[name])
            case {"variable": name}:
                return self(next(y["expression"] for y in self.record["deterministics"] if y["name"] == name))
            case {"array": name}:
                y = self.record["arrays"][name]
                values = self(y["values"])
                return (
                    sparse.csr_array((values, (y["rows"], y["columns"])), y["shape"])
                    if "rows" in y
                    else values
                )
            case {"step": i}:
                if i not in self.steps:
                    self.steps[i] = self.apply(**self.record["steps"][i])
                return self.steps[i]
        return y.astype(float) if (y := np.array(x)).dtype.kind == "U" else y

    def apply(self, function, arguments, **options):
        found = FUNCTIONS.get(function) or getattr(np, function, None) or getattr(special, function)
        options = {key: tuple(x) if isinstance(x, list) else x for key, x in options.items()}
        return found(*map(self, arguments), **options)


def zero_sum(x, sigma, n_zerosum_axes):
    kept = np.prod(1 - 1 / np.array(x.shape[-n_zerosum_axes:]))
    return -((x / sigma) ** 2) / 2 - kept * np.log(sigma * np.sqrt(2 * np.pi))


TEXTBOOK = {
    "Normal": lambda x, mu, sigma: stats.norm.logpdf(x, mu, sigma),
    "HalfNormal": lambda x, sigma: stats.halfnorm.logpdf(x, 0, sigma),
    "StudentT": lambda x, nu, mu, sigma: stats.t.logpdf(x, nu, mu, sigma),
    "HalfStudentT": lambda x, nu, sigma: np.log(2) + stats.t.logpdf(x, nu, 0, sigma),
    "Cauchy": lambda x, alpha, beta: stats.cauchy.logpdf(x, alpha, beta),
    "HalfCauchy": lambda x, beta: stats.halfcauchy.logpdf(x, 0, beta),
    "LogNormal": lambda x, mu, sigma: stats.lognorm.logpdf(x, sigma, 0, np.exp(mu)),
    "Laplace": lambda x, mu, b: stats.laplace.logpdf(x, mu, b),
    "Logistic": lambda x, mu, s: stats.logistic.logpdf(x, mu, s),
    "Exponential": lambda x, lam: stats.expon.logpdf(x, 0, 1 / lam),
    "Gamma": lambda x, alpha, beta: stats.gamma.logpdf(x, alpha, 0, 1 / beta),
    "InverseGamma": lambda x, alpha, beta: stats.invgamma.logpdf(x, alpha, 0, beta),
    "Beta": lambda x, alpha, beta: stats.beta.logpdf(x, alpha, beta),
    "Uniform": lambda x, lower, upper: stats.uniform.logpdf(x, lower, upper - lower),
    "TruncatedNormal": lambda x, mu, sigma, lower, upper: stats.truncnorm.logpdf(
        x, (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma
    ),
    "Flat": np.zeros_like,
    "HalfFlat": np.zeros_like,
    "Bernoulli": lambda x, p: stats.bernoulli.logpmf(x, p),
    "Dirichlet": lambda x, a: (
        special.gammaln(a.sum(-1)) + np.sum((a - 1) * np.log(x) - special.gammaln(a), -1)
    ),
    "MvNormal": lambda x, mu, cov: stats.multivariate_normal.logpdf(x - mu, cov=cov.reshape(cov.shape[-2:])),
    "ZeroSumNormal": zero_sum,
    "SortedLogistic": lambda x, mu, s: stats.logistic.logpdf(x, mu, s).sum() + special.gammaln(len(x) + 1),
    "PowerOfHalfStudentT": lambda x, nu, sigma, power: (
        np.log(2 * abs(power) * x ** (power - 1)) + stats.t.logpdf(x**power, nu, 0, sigma)
    ),
    "LogPowerOfHalfStudentT": lambda x, nu, sigma, power: (
        np.log(2 * abs(power)) + power * x + stats.t.logpdf(np.exp(power * x), nu, 0, sigma)
    ),
}


def log_density(dist, x, at):
    family = dist["family"]
    if "log_density" in dist:
        return at.given(dist["log_density"]["of"], x)(dist["log_density"]["expression"])
    if family == "Budget":
        return 0.0
    if family == "PredCP":
        each = [log_total(dist, log_tau, at) for log_tau in np.ravel(log_variance(dist, x))]
        return np.reshape(each, x.shape) + log_slope(dist, x)
    if family == "LayerwisePredCP":
        return log_layers(dist, x, at)
    if family == "ByElement":
        which = at(dist["parameters"]["which"]).reshape(x.shape)
        return sum(np.where(which == i, log_density(y, x, at), 0) for i, y in enumerate(dist["options"]))
    if family == "LKJCholeskyCov":
        return log_lkj(dist, x, at)
    parameters = {name: at(y) for name, y in dist["parameters"].items()}
    if family == "StudentTByTerm":
        return log_by_term(x, dist["terms"], **parameters)
    return TEXTBOOK[family](x, **parameters)


def log_by_term(x, terms, nu, mu, matrix, sd):
    matrix, terms = matrix * sd, np.array([-1 if t is None else t for t in terms])
    e = np.linalg.solve(matrix, np.ravel(x - mu))
    total = stats.norm.logpdf(e[terms < 0]).sum() - np.linalg.slogdet(matrix)[1]
    for own in (e[terms == t] for t in set(terms) - {-1}):
        total += stats.multivariate_t.logpdf(own, shape=np.eye(len(own)) * (nu - 2) / nu, df=nu)
    return total


def factor(packed):
    n = int(np.sqrt(2 * len(packed)))
    (L := np.zeros((n, n)))[np.tril_indices(n)] = packed
    return L, np.linalg.norm(L, axis=1)


def log_lkj(dist, packed, at):
    """The density of the sds and the correlations, times the Jacobian to them, by differences."""

    def parts(x):
        L, sds = factor(x)
        return np.r_[sds, (L @ L.T / np.outer(sds, sds))[np.tril_indices(len(L), -1)]]

    (L, sds), eta, steps = factor(packed), at(dist["parameters"]["eta"]), np.diag(abs(packed) * 1e-5)
    jacobian = [(parts(packed + h) - parts(packed - h)) / (2 * h.sum()) for h in steps]
    k = len(L) - np.arange(1, len(L))  # The constant is that of Lewandowski, Kurowicka and Joe (2009).
    constant = np.sum((2 * eta - 2 + k) * k * np.log(2) + k * special.betaln(*[eta + (k - 1) / 2] * 2))
    total = 2 * (eta - 1) * np.log(np.diag(L) / sds).sum() - constant + np.linalg.slogdet(jacobian)[1]
    return total + np.sum(log_density(dist["parameters"]["sd_dist"], sds, at))


def log_variance(kind, x):
    return kind["power"] * (x if kind["is_log"] else np.log(x))


def log_slope(kind, x):
    """That of the log variance in x."""
    return np.log(abs(kind["power"])) - (0 if kind["is_log"] else np.log(x))


def log_budget(budget, at):
    families = {x["name"]: x["distribution"]["family"] for x in at.record["variables"]}

    def scale(x):
        value = at(variable(x["variable"]))
        return (factor(value)[1] if families[x["variable"]] == "LKJCholeskyCov" else value.ravel())[
            x["element"]
        ]

    parts = at(budget["sizes"]) * np.exp([log_variance(x, scale(x)) for x in budget["components"]])
    shares, slopes = parts / parts.sum(), [log_slope(x, scale(x)) for x in budget["components"]]
    by_share = stats.dirichlet.logpdf(shares, budget["concentrations"]) + np.log(shares).sum()
    return log_total(budget["total"], np.log(parts.sum()), at) + by_share + np.sum(slopes)


def log_total(prior, log_tau, at, h=1e-4):
    """The log density of log τ."""
    below, kappa, above = (curve(prior["curve"], np.exp(log_tau + step), at) for step in (-h, 0, h))
    ceiling = curve(prior["curve"], np.inf, at) if prior["is_truncated"] else np.inf
    density = on_kappa(prior["kappa_prior"], at)
    return density(kappa) + np.log((above - below) / (2 * h)) - log_mass(density, 0, ceiling)


def log_mass(density, low, high):
    if (low, high) == (0, np.inf):
        return 0.0
    if high < np.inf:  # The upper tail is the one that can be integrated whatever the prior.
        return np.log(-np.expm1(log_mass(density, high, np.inf)))
    return np.log(integrate.quad(lambda t: np.exp(density(np.exp(t)) + t), np.log(low), 300, limit=200)[0])


def on_kappa(prior, at):
    """The log density of κ, as a function."""
    match prior:
        case {"family": "R2", "a": a, "b": b}:
            return lambda k: stats.betaprime.logpdf(k, a, b, scale=0.5)
        case {"family": "HalfT", "nu": nu}:
            return lambda k: np.log(2) + stats.t.logpdf(np.sqrt(2 * k), nu) - np.log(2 * k) / 2
        case {"family": "Tail", "kappa": kappa, "prob": prob}:
            return lambda k: stats.expon.logpdf(k**0.5, 0, -(kappa**0.5) / np.log(prob)) - np.log(2 * k**0.5)
        case {"family": "LogCauchy", "loc": loc, "scale": scale}:
            return lambda k: stats.cauchy.logpdf(np.log(k), loc, scale) - np.log(k)
        case {"family": "LogNormalMixture", "weights": w, "means": means, "sds": sds}:
            return lambda k: np.log(np.dot(w, stats.norm.pdf(np.log(k), means, sds)) / k)
        case {"family": "Tempered", "information": w, "prior": usual}:
            return lambda k: on_kappa(usual, at)(at(w) * np.expm1(k / at(w))) + k / at(w)
    return lambda k: log_density(prior["distribution"], np.asarray(k), at)


def curve(x, tau, at):
    if x["kind"] == "linear":
        return at(x["slope"]) * tau
    if x["kind"] == "rescaled":
        return curve(x["curve"], at(x["factor"]) * tau, at)
    if x["kind"] == "formula":
        return np.exp(
            at(x["log_ceiling"]) if tau == np.inf else at.given(x["log_tau"], np.log(tau))(x["log_kappa"])
        )
    weight, size, a, v = np.broadcast_arrays(
        *(np.atleast_1d(at(x[key])) for key in ("weight", "size", "a", "v"))
    )
    return np.sum(weight * size * row_divergence(x["G"], a[:, None], v[:, None] * min(tau, 1e30)).ravel())


Z = np.arange(-14, 14, 0.002) + 0.001
WEIGHTS = stats.norm.pdf(Z) * 0.002
CDFS = {"expit": special.expit, "Φ": special.ndtr, "F": lambda x: -np.expm1(-np.exp(x))}


def bernoulli_kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def row_divergence(G, a, s):
    eta, expit = a + np.sqrt(s) * Z, special.expit
    for name, cdf in CDFS.items():
        if G.startswith(f"E KL[Bernoulli({name}(η)) ‖ Bernoulli({name}(a))]"):
            return bernoulli_kl(cdf(eta), cdf(a)) @ WEIGHTS
    return {
        "(s − 1)·exp(s/2) + 1": lambda: s * np.exp(s / 2) - np.expm1(s / 2),
        "exp(s/2) − 1": lambda: np.expm1(s / 2),
        "(s − log(1 + s))/2": lambda: (s - np.log1p(s)) / 2,
        "E (1 + exp(η))·KL[Bernoulli(expit(η)) ‖ Bernoulli(expit(a))]": lambda: (
            ((1 + np.exp(eta)) * bernoulli_kl(expit(eta), expit(a))) @ WEIGHTS
        ),
        "KL[Bernoulli(E expit(η)) ‖ Bernoulli(expit(a))]/a²": lambda: (
            bernoulli_kl(expit(eta) @ WEIGHTS[:, None], expit(a)) / a**2
        ),
    }[G]()


def log_layers(dist, x, at):
    size, alignment, width, total = at(dist["size"]), 0.0, dist["width"], 0.0
    for i, tau in enumerate(np.exp(log_variance(dist, x))):
        density = on_kappa(dist["kappa_priors"][i % len(dist["kappa_priors"])], at)
        floor, rise = 0.0 if dist["residual"] else size, size * width * tau / 2
        total += density(floor + rise) + np.log(rise) - log_mass(density, floor, np.inf)
        shift = np.sqrt(tau / (2 * np.pi))
        growth = 1 + width * (tau / 2 + 2 * shift * alignment) if dist["residual"] else width * tau / 2
        size, alignment = size * growth, (alignment + shift) / np.sqrt(growth)
    return total + np.sum(log_slope(dist, x))
