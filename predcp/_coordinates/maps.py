"""Map the sampler's coordinates z to a variable x, and back.

Whatever their tables hold, the maps of effects are affine and triangular, with a positive diagonal. So each
is a bijection, and the tables decide only how fast the model samples.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array
from predcp._backend.tree import SymbolicTree
from predcp._kernel import times, updated


@dataclass(frozen=True, eq=False)
class PartMap(SymbolicTree):
    """The data estimate t·e with noise variance n, where e is standard normal and t is the `spread`. Then

        e = R · [t·estimate / (n + t²) + √(n / (n + t²)) · z]

    is e's posterior mean plus its sd times z. R is the `rotation`, along which the estimate is taken.
    """

    elements: np.ndarray
    spread: Array
    estimate: Array
    noise: Array
    rotation: np.ndarray | None
    slopes: tuple[tuple[int, sparse.csr_array], ...]
    """These say how the estimate falls as t·e rises, for earlier parts of the same variable."""
    wide: np.ndarray | None
    """Along this direction, z is first stretched by 1 plus its squared length."""

    def backward(self, z: TensorVariable, earlier: list[TensorVariable]) -> tuple[Array, Array]:
        """Return e, and the log of the Jacobian."""
        constant = 0.0 if self.rotation is None else np.linalg.slogdet(self.rotation)[1]
        if self.wide is not None:
            z, constant = _stretched(z, self.wide), constant + np.log1p(self.wide @ self.wide)
        e, log_jacobian = updated(self.spread, self._estimate(earlier), self.noise, z)
        return e if self.rotation is None else times(self.rotation, e), log_jacobian + np.float64(constant)

    def forward(self, e: TensorVariable, earlier: list[TensorVariable]) -> TensorVariable:
        e = e if self.rotation is None else pt.dot(np.linalg.inv(self.rotation), e)
        total = self.noise + self.spread**2
        z = (e - self.spread * self._estimate(earlier) / total) * (total / self.noise) ** 0.5
        return z if self.wide is None else _shrunk(z, self.wide)

    def _estimate(self, earlier: list[TensorVariable]) -> Array:
        return sum((times(-slope, earlier[position]) for position, slope in self.slopes), self.estimate)


@dataclass(frozen=True, eq=False)
class EffectsMap(SymbolicTree):
    """The variable is x = mean + lift(sd · e), and each part of e has a map of its own."""

    mean: Array
    sd: Array
    shape: tuple[int, ...]
    """This is the shape of e and of z."""
    lift: Any
    """This is None, or a linear transform that keeps volumes. Its `backward` is the lift."""
    parts: tuple[PartMap, ...]

    def backward(self, z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Return x, and the log of the Jacobian."""
        found, effects, total = [], list[TensorVariable](), _log_product(self.sd, np.prod(self.shape))
        for part in self.parts:
            e, log_jacobian = part.backward(
                pt.specify_shape(z.ravel()[part.elements], part.elements.shape), effects
            )
            found.append(e)
            effects.append(part.spread * e)
            total += log_jacobian
        x = self.sd * self._joined(found)
        return self.mean + (x if self.lift is None else self.lift.backward(x)), total

    def forward(self, x: TensorVariable) -> TensorVariable:
        x = x - self.mean if self.lift is None else self.lift.forward(x - self.mean)
        e = (pt.specify_shape(x, self.shape) / self.sd).ravel()
        effects = [part.spread * e[part.elements] for part in self.parts]
        return self._joined([part.forward(e[part.elements], effects) for part in self.parts])

    def _joined(self, found: list[TensorVariable]) -> TensorVariable:
        order = np.argsort(np.concatenate([part.elements for part in self.parts]))
        return pt.concatenate(found)[order].reshape(self.shape)


@dataclass(frozen=True, eq=False)
class GroupMap(SymbolicTree):
    """Each group has k correlated effects x = mean + root·e, where e is standard normal.

    The data give a score s and an information RᵀR about M·e, where M is the `loading`. So e has the
    posterior precision I + MᵀRᵀR·M / noise, and the linear term Mᵀs / noise. Each of its elements is taken
    given those before it. The groups lie along the last axis of every array, so that all are taken at once.
    """

    mean: Array
    root: Array
    """This is lower triangular, or a number."""
    shape: tuple[int, ...]
    groups: np.ndarray
    """A column holds the positions of one group's effects in x."""
    loading: TensorVariable
    scores: tuple[Array, ...]
    information_root: np.ndarray
    noise: Array
    wide: tuple[np.ndarray, ...]
    """Along each of these directions, z is first stretched by 1 plus its squared length."""

    def backward(self, z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Return x, and the log of the Jacobian."""
        z, (k, count) = z.ravel()[self.groups], self.groups.shape
        for direction in self.wide:
            z = _stretched(z, direction.reshape(k, count))
        e, total = pt.zeros((0, count), "float64"), np.sum([np.log1p(x @ x) for x in self.wide])
        for c, (mean, slopes, precision) in enumerate(self._conditionals()):
            e = pt.concatenate([e, (mean + pt.sum(slopes * e, axis=0) + z[c] / pt.sqrt(precision))[None]])
            total -= pt.log(precision).sum() / 2
        root = self._root()
        x = pt.add(*(root[:, d, None] * e[d] for d in range(k)), 0.0) if np.ndim(self.root) else self.root * e
        return self.mean + self._joined(x), total + _log_product(abs(pt.diagonal(root)), k * count)

    def forward(self, x: TensorVariable) -> TensorVariable:
        e = pt.linalg.solve_triangular(self._root(), (x - self.mean).ravel()[self.groups], lower=True)
        z = pt.stack(
            [
                (e[c] - mean - pt.sum(slopes * e[:c], axis=0)) * pt.sqrt(precision)
                for c, (mean, slopes, precision) in enumerate(self._conditionals())
            ]
        )
        for direction in reversed(self.wide):
            z = _shrunk(z, direction.reshape(self.groups.shape))
        return self._joined(z)

    def _conditionals(self) -> list[tuple[Array, Array, Array]]:
        """Return each element's mean at zero, its slopes on the earlier ones, and its precision."""
        (k, count), M = self.groups.shape, self.loading
        A = pt.dot(self.information_root.transpose(1, 0, 2).reshape(-1, k), M).reshape((k, count, k)).mT
        P = pt.add(*(A[i][:, None] * A[i] for i in range(k)), 0.0) / self.noise
        b = pt.add(*(M[i][:, None] * score for i, score in enumerate(self.scores)), 0.0) / self.noise
        found = []
        for c in reversed(range(k)):  # This is Gaussian elimination, with the identity left out of P.
            precision = 1 + abs(P[c, c])  # Only rounding could make that negative.
            slopes = P[c, :c] / -precision
            found.append((b[c] / precision, slopes, precision))
            P, b = P[:c, :c] + slopes[:, None] * P[c, :c], b[:c] + slopes * b[c]
        return found[::-1]

    def _root(self) -> TensorVariable:
        return pt.as_tensor(self.root * (np.tri if np.ndim(self.root) else np.eye)(len(self.groups)))

    def _joined(self, by_group: TensorVariable) -> TensorVariable:
        return by_group.ravel()[np.argsort(self.groups.ravel())].reshape(self.shape)


@dataclass(frozen=True, eq=False)
class CholeskyMap(SymbolicTree):
    """For a packed Cholesky factor, z has log sds on the diagonal, and artanh partial correlations below.

    An LKJ prior leaves those independent, whereas in PyMC's coordinates each row is a funnel. An entry of the
    factor is its row's sd, times its tanh z, times sech z for each entry to its left.
    """

    shape: tuple[int, ...]

    def backward(self, z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Return the packed factor, and the log of the Jacobian."""
        row, column, to_the_left = self._places()
        log_sech = np.log(2) + z - pt.softplus(2 * z)
        size = pt.exp(z[np.flatnonzero(row == column)[row]] + times(to_the_left, log_sech))
        log_jacobian = pt.sum((row == column) * (row + 1.0) * z + 1.0 * (row - column) * log_sech)
        return size * pt.where(row == column, 1.0, pt.tanh(z)), log_jacobian

    def forward(self, x: TensorVariable) -> TensorVariable:
        row, column, to_the_left = self._places()
        partial = pt.arcsinh(x / pt.sqrt(pt.dot(to_the_left.T, x * x) + (row == column)))
        return pt.where(row == column, pt.log(pt.dot(to_the_left, x * x) + x * x) / 2, partial)

    def _places(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        row, column = np.tril_indices(int(np.sqrt(2 * self.shape[0])))
        return row, column, 1.0 * (row[:, None] == row) * (column[:, None] > column)


type Map = EffectsMap | GroupMap | CholeskyMap


def _log_product(x: Array, size: Any) -> TensorVariable:
    """Return the sum of log x, over the `size` elements to which x broadcasts."""
    return pt.log(pt.as_tensor(x).astype("float64")).mean() * np.float64(size)


def _stretched(z: TensorVariable, direction: np.ndarray) -> TensorVariable:
    """Return (I + w·wᵀ)·z, whose Jacobian is 1 + wᵀw."""
    return z + direction * pt.sum(direction * z)


def _shrunk(z: TensorVariable, direction: np.ndarray) -> TensorVariable:
    return z - direction * pt.sum(direction * z) / (1 + np.sum(direction**2))
