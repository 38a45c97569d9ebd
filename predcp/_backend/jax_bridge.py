"""Call NumPy code from JAX. Import this only once a JAX array has been seen."""

from collections.abc import Callable

import jax
import numpy as np

from predcp._backend.arrays import Array


def called_back(value_and_slope: Callable[[np.ndarray], np.ndarray]) -> Callable[[Array], Array]:
    """Make an elementwise function of a vector usable under `jit`, `vmap` and one `grad`.

    PyTensor could translate a graph instead, but importing its JAX backend changes JAX's precision for the
    whole program.
    """

    def both(x: Array) -> Array:
        def on_host(x: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return value_and_slope(np.ravel(x).astype(float)).T.reshape(*x.shape, 2).astype(x.dtype)

        like = jax.ShapeDtypeStruct((*x.shape, 2), x.dtype)
        return jax.pure_callback(on_host, like, x, vmap_method="broadcast_all")

    @jax.custom_jvp
    def function(x: Array) -> Array:
        return both(x)[..., 0]

    @function.defjvp
    def push_forward(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        result = both(primals[0])
        return result[..., 0], result[..., 1] * tangents[0]

    return function
