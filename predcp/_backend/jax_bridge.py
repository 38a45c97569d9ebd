"""Call NumPy code from JAX, which is optional and slow to import, and so is imported only when called for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.compile import optdb
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter

from predcp._backend import Array


def on_host(
    function: Callable[..., np.ndarray], x: Array, *others: Array, extra: tuple[int, ...] = ()
) -> Array:
    """Call a function of float64 arrays whose result has the shape of x, and then the `extra` axes."""
    import jax

    x = jax.numpy.asarray(x)

    @np.errstate(all="ignore")
    def call(*arrays: Array) -> np.ndarray:
        return function(*(np.asarray(array, dtype=float) for array in arrays)).astype(x.dtype)

    like = jax.ShapeDtypeStruct((*x.shape, *extra), x.dtype)
    return jax.pure_callback(call, like, x, *others, vmap_method="broadcast_all" if extra else "sequential")


def differentiable(value_and_slope: Callable[[np.ndarray], np.ndarray]) -> Callable[[Array], Array]:
    """Make an elementwise function of a vector usable under `jit`, `vmap` and one `grad`.

    PyTensor could translate a graph instead, but importing its JAX backend changes JAX's precision for the
    whole program.
    """
    import jax

    def both(x: Array) -> Array:
        return on_host(lambda x: value_and_slope(np.ravel(x)).T.reshape(*x.shape, 2), x, extra=(2,))

    @jax.custom_jvp
    def function(x: Array) -> Array:
        return both(x)[..., 0]

    @function.defjvp
    def push_forward(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        result = both(primals[0])
        return result[..., 0], result[..., 1] * tangents[0]

    return function


def run_on_host(kind: Any) -> None:
    """Let PyTensor's JAX backend call the `compute` method of one of our ops.

    The rewrite changes no graph. It is how we learn that such an op is being compiled for JAX.
    """

    @node_rewriter([kind])
    def register(fgraph: Any, node: Any) -> None:
        from pytensor.link.jax.dispatch import jax_funcify

        jax_funcify.register(kind, lambda op, **_: lambda *arrays: on_host(op.compute, *arrays))

    name = f"predcp_{kind.__name__}_in_jax"
    optdb.register(name, dfs_rewriter(register), "jax", position=100, overwrite_existing=True)
