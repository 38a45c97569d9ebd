import inspect
import re
from contextlib import contextmanager, nullcontext
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from scipy import integrate

import predcp
from tests import oracle

ROOT = Path(__file__).parents[1]

# Numba takes seconds for each graph, so the broad sweeps are interpreted, and a few tests use each backend.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")
# Even those few rewrites are most of the cost of a gradient. This merges equal nodes, and lets
# pm.compile turn a failed check of a parameter into −∞. It also drops a sum over a scalar, which is in the
# density of a CAR and which NumPy refuses.
AS_BUILT = Mode(
    linker="py",
    optimizer=RewriteDatabaseQuery(
        include=["minimum_compile", "merge", "canonicalize_db", "local_useless_reduce"]
    ),
)
# The rewrites that users get, less those that change only the speed.
REWRITTEN = Mode(linker="py", optimizer="fast_run").excluding("fusion", "BlasOpt", "inplace")

# An offset and the scales of three columns.
EXTREME_REFERENCES = [(0.0, [1e-8, 1, 1e8]), (-3.9, [1e-8] * 3), (400.0, [1.0] * 3)]


def mostly_slow(cases, *quick):
    """Return the cases of a test, with all but the quick ones marked as slow. CI runs one of every kind."""
    assert quick
    assert all(x in cases for x in quick), quick
    return [
        pytest.param(*x if isinstance(x, tuple) else [x], marks=() if x in quick else pytest.mark.slow)
        for x in cases
    ]


def reference(family, **changes):
    arguments = {"offset": oracle.OFFSET, "scales": oracle.SCALES} | oracle.NUISANCE[family] | changes
    return predcp.GLM(arguments.pop("X", oracle.X), family, **arguments)


@contextmanager
def interpreting():
    """Make PyMC interpret every graph as it was built, that of a model's initial point included."""
    with (
        pytensor.config.change_flags(mode=AS_BUILT, cxx=""),
        mock.patch.object(pytensor.compile.mode, "FAST_COMPILE", AS_BUILT),
    ):
        yield


def function(inputs, outputs, mode=AS_BUILT):
    # Given a C++ compiler, the interpreter spends seconds on any op that has an inner graph. The other modes
    # keep it, because PyTensor fuses their loops differently without one.
    flags = {"cxx": ""} if mode in (INTERPRETED, AS_BUILT, REWRITTEN) else {}
    with pytensor.config.change_flags(**flags):
        compiled = pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore", random_seed=1)

    def call(*values):
        with pytensor.config.change_flags(**flags), np.errstate(all="ignore"):
            return compiled(*values)

    return call


def value_and_gradient(inputs, output, mode=AS_BUILT):
    """Differentiate as PyMC does: after its rewrites, unless the graph is only to be interpreted."""
    if mode not in (AS_BUILT, INTERPRETED):
        output = rewrite_pregrad(output)
    gradient = pytensor.grad(output.sum(), inputs, disconnected_inputs="ignore")
    return function(inputs, [output, *gradient], mode)


def mass(logpdf, low=-140.0, high=140.0):
    """The integral of a density of x between two values of log x."""
    t = np.linspace(low, high, 14001)
    return integrate.simpson(np.exp(logpdf(np.exp(t)) + t), x=t)


def mended_hsgp():
    """Bambi 0.21.0 cannot build any `hsgp()` under PyMC 6.5.1, which refuses its `drop_first=False`."""
    original = pm.gp.HSGP
    if "drop_first" in inspect.signature(original).parameters:
        return nullcontext()

    def without_drop_first(drop_first=False, **arguments):
        assert not drop_first
        return original(**arguments)

    return mock.patch.object(pm.gp, "HSGP", without_drop_first)


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.S | re.M)


def links_and_text(page):
    """What a browser would fetch or run, and what it would show."""
    links, text = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            links.extend(value for key, value in attributes if key in ("src", "href", "onerror"))

        def handle_data(self, data):
            text.append(data)

    Reader().feed(page)
    return links, text
