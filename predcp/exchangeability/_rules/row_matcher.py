"""Lay any past out over the fixed rows of a compiled model."""

from typing import NamedTuple

import numpy as np

from predcp.exchangeability._caller import UnusableAnswer


class Layout(NamedTuple):
    """Observation i is at `[layer[i], model_row[i]]` in the two arrays, which are layers by rows."""

    y: np.ndarray
    weights: np.ndarray
    layer: np.ndarray
    model_row: np.ndarray


class RowMatcher:
    """Each row of the model can hold any observation that has its features.

    The data themselves fit in one layer. Simulated data may use a row many times, and then take more.
    """

    def __init__(self, X: np.ndarray | None, y: np.ndarray) -> None:
        self.filler, self._featureless = y, X is None
        self.alike: dict[bytes, list[int]] = {}
        for model_row, key in enumerate(_keys(X, len(y))):
            self.alike.setdefault(key, []).append(model_row)

    def lay_out(self, X: np.ndarray | None, y: np.ndarray) -> Layout:
        """The two arrays do not depend on the order of the observations."""
        if (X is None) != self._featureless:
            raise UnusableAnswer("needs the same features as it was made with. Pass X to both or to neither")
        if self.filler.dtype.kind != "f" and (fractions := y[y % 1 != 0]).size:
            raise UnusableAnswer(
                f"has a discrete likelihood, but met y = {fractions[0]}. Pass the model's own y"
            )
        keys, used = _keys(X, len(y)), dict.fromkeys(self.alike, 0)
        layer, model_row = np.zeros((2, len(y)), dtype=int)
        for i in np.argsort(y):
            if (model_rows := self.alike.get(keys[i])) is None:
                raise UnusableAnswer(
                    f"met the features {np.frombuffer(keys[i])}, which are not a row of the X given to "
                    "from_pymc. Build the model on every row that it will be asked about"
                )
            layer[i], position = divmod(used[keys[i]], len(model_rows))
            model_row[i] = model_rows[position]
            used[keys[i]] += 1
        # An unused row holds its own observed value, at weight zero, which is sure to be in its support.
        values = np.tile(self.filler, (layer.max(initial=0) + 1, 1))
        weights = np.zeros(values.shape)
        values[layer, model_row], weights[layer, model_row] = y, 1.0
        return Layout(values, weights, layer, model_row)


def _keys(X: np.ndarray | None, rows: int) -> list[bytes]:
    """Return each row's bytes. Adding zero turns −0.0 into 0.0."""
    return [b""] * rows if X is None else [row.tobytes() for row in np.asarray(X, dtype=float) + 0.0]
