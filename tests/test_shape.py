"""The shape of the code: its layers, what a new curve or block may assume, and what importing it changes."""

import ast
import graphlib
import io
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.tensor.random.op import RandomVariable
from scipy import linalg

import predcp
from predcp._backend import private_api
from predcp._backend.ops import dist_params
from predcp._blocks.base import ZERO, Basis, Block, Effects, effects_of
from predcp._blocks.icar import Eigenvectors
from predcp._curves import RowSum
from predcp._families import FAMILIES
from predcp._likelihood.row_kl import Ceiling, ExponentialGrowth, PowerGrowth, RowKL
from predcp._storage import Stored
from tests.helpers import ROOT
from tests.released import recipes
from tests.released.test_released import assert_same, pickles
from tests.reparameterize.test_map import assert_same_posterior, moved
from tests.replace.test_shapes import G, logp, poisson_logpdf

LAYERS = [
    "_storage",
    "_backend",
    "_display",
    "_numerics",
    "_likelihood",
    "_families",
    "_blocks",
    "_kernel",
    "_coordinates",
    "_curves",
    "_reference",
    "_priors",
    "_description",
    "_pymc",
    "_bambi",
    "_whole_model",
    "_statement",
    "_report",
    "_audit",
    "stan",
    "nn",
    "exchangeability",
    "_migration",
    "__init__",
]
SOURCES = {path.relative_to(ROOT / "predcp"): path for path in (ROOT / "predcp").rglob("*.py")}


def imports(path):
    """Yield the parts of each name that a file imports, by a statement or by a string, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.Call) and re.search("import_module|__import__", ast.unparse(node.func)):
            if isinstance(name := node.args[0], ast.Constant):
                yield name.value.split(".")
            elif not ast.unparse(name).startswith("f'{__name__}."):  # It could be anything.
                yield ["predcp", "_migration"]


def reached_above(layer, path):
    reached = {[*parts, "__init__"][1] for parts in imports(path) if parts[0] == "predcp"}
    return {x if x in LAYERS else "__init__" for x in reached} - set(LAYERS[: LAYERS.index(layer) + 1])


def test_imports_run_one_way():
    for name, path in SOURCES.items():
        assert not reached_above(name.parts[0].removesuffix(".py"), path), name


@pytest.mark.parametrize(
    "source",
    [
        "import predcp",
        "import predcp.exchangeability",
        "from predcp import GLM",
        "def late():\n    from predcp._migration import format_1",
        "import_module('predcp.exchangeability')",
        "importlib.import_module(f'predcp.{name}')",
    ],
)
def test_each_way_to_import_upwards_is_seen(source, tmp_path):
    (path := tmp_path / "module.py").write_text(source)
    assert reached_above("_storage", path)


def test_no_files_import_each_other_in_a_circle():
    paths = {("predcp", *x.with_suffix("").parts): path for x, path in SOURCES.items()}
    paths = {name[:-1] if name[-1] == "__init__" else name: path for name, path in paths.items()}

    def home(parts):
        return next((tuple(parts[:n]) for n in range(len(parts), 0, -1) if tuple(parts[:n]) in paths), None)

    graph = {name: set(map(home, imports(path))) - {name} for name, path in paths.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= paths.keys()  # A circle raises.


def test_other_libraries_private_names_are_imported_in_one_place():
    def is_private(parts):
        return parts[0] != "predcp" and any(re.match("_[a-z]", part) for part in parts)

    found = {name.name for name, path in SOURCES.items() if any(map(is_private, imports(path)))}
    assert found == {"private_api.py"}


def test_each_stan_name_is_in_the_library():
    for name in filter(None, (family.stan for family in FAMILIES.values())):
        assert f"real predcp_{name}_lpdf(" in predcp.stan.source()


def test_importing_it_changes_no_other_graph():
    script = """
import pickle, sys, numpy as np, pytensor, pytensor.tensor as pt
from pytensor.compile.mode import get_mode
from pytensor.graph.fg import FunctionGraph

def rewritten():
    X, A, a, b = np.arange(6.0).reshape(2, 3), pt.dmatrix(), pt.dvector(), pt.dvector()
    graph = FunctionGraph(outputs=[pt.dot(X, a), pt.dot(X**2, b), A @ a, pt.sqr(A) @ b])
    get_mode("NUMBA").optimizer.rewrite(graph)
    return pytensor.dprint(graph, file="str")

import pymc
before = rewritten()
pickle.loads(sys.stdin.buffer.read()).median()  # An old pickle is the first to import predcp.
assert rewritten() == before
"""
    subprocess.run([sys.executable, "-c", script], input=pickles()["prior, few rows"], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in recipes.PICKLED if not name.startswith(("replaced", "horseshoe", "bambi"))),
        *("replaced, binomial", "horseshoe, wide", "horseshoe, joint", "bambi, negative binomial"),
    ],
)
def test_a_new_pickle_names_no_private_module_but_one(name):
    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "predcp._storage" or not module.startswith("predcp"), (module, name)
            return super().find_class(module, name)

    assert_same(Reader(io.BytesIO(cloudpickle.dumps(recipes.RECIPES[name]()))).load(), name)


def test_a_pickle_from_the_future_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"format 4\. Upgrade predcp"):
        pickle.loads(pickle.dumps(predcp.R2()).replace(b"K\x03", b"K\x04"))


@pytest.mark.parametrize(("old", "name"), [("Crossing", "hurdle_psi"), ("Inflation", "zero_inflated_psi")])
def test_a_renamed_family_opens_from_format_2(old, name):
    assert pickle.loads(f"cpredcp._storage\nblank\n(I2\nV{old}\ntR.".encode()).name == name


# How G ends, then G and its elasticity.
ASYMPTOTES = [
    (ExponentialGrowth(2.0), lambda s: (2 * s + np.log(-np.expm1(-2 * s)), 2 * s / -np.expm1(-2 * s))),
    (
        ExponentialGrowth(1e-9),
        lambda s: (s / 1e9 + np.log(-np.expm1(-s / 1e9)), s / 1e9 / -np.expm1(-s / 1e9)),
    ),
    (PowerGrowth(0.5), lambda s: (np.log(s) - np.log1p(s) / 2, 1 - s / (2 + 2 * s))),
    (Ceiling(1.0), lambda s: (-np.log1p(1 / s), 1 / (1 + s))),
]


@pytest.mark.parametrize(("asymptote", "formula"), ASYMPTOTES, ids=lambda x: "" if callable(x) else str(x))
@pytest.mark.parametrize("location", [0.0, np.linspace(-1, 1, 100)], ids=["one location", "many"])
def test_a_table_follows_a_curve_however_it_ends(asymptote, formula, location):
    attributes = {"evaluate": lambda _, x, log_s: formula(np.exp(log_s)), "ceiling": lambda _, x: 1 + 0 * x}
    shape = type("Shape", (RowKL,), {"asymptote": asymptote, "__module__": __name__, **attributes})()
    v, log_tau = np.random.default_rng(0).uniform(0.5, 2, 100), np.linspace(-150, 150, 61)
    with np.errstate(all="ignore"):
        rows = RowSum(shape, np.full(100, 0.01), 0.0, location, v)
        table = rows.cheapest()
        assert table is not rows
        np.testing.assert_allclose(table.evaluate(log_tau), rows.evaluate(log_tau), rtol=1e-7, atol=1e-7)


class EquicorrelatedRV(RandomVariable):
    name, signature, dtype = "equicorrelated", "(),(),(n)->(n)", "float64"


@dataclass(frozen=True, eq=False)
class Equicorrelated(Block):
    rho: pt.TensorVariable

    def variances(self, A):
        return (1 - self.rho) * A.multiply(A).sum(axis=1) + self.rho * A.sum(axis=1) ** 2

    def basis(self, scale):
        """The mean of the four has variance 1 + 3ρ, and each contrast 1 − ρ."""
        sds = scale * pt.sqrt(1 + self.rho * np.array([3, -1, -1, -1]))
        return Basis(sds, self.shape, Eigenvectors(linalg.hadamard(4) / 2))


@private_api.logp_of.register(EquicorrelatedRV)
def _logp(op, values, rng, size, sd, rho, like, **options):
    return pm.logp(pm.MvNormal.dist(like, sd**2 * (rho + (1 - rho) * np.eye(4))), values[0])


@private_api.support_point_of.register(EquicorrelatedRV)
def _start(op, rv, *inputs):
    return pt.zeros(4)


@effects_of.register
def _read(op: EquicorrelatedRV, x):
    sd, rho, _ = dist_params(x)
    return Effects(ZERO, sd, Equicorrelated((4,), rho))


@pytest.mark.parametrize("centred", [True, False])
def test_a_new_block_whose_variance_depends_on_a_parameter_needs_only_its_own_lines(centred):
    with pm.Model() as model:
        s, rho = pm.HalfNormal("s"), pm.Uniform("rho")
        e = model.register_rv(EquicorrelatedRV()(s if centred else 1.0, rho, np.zeros(4)), "e")
        e = (e if centred else s * e) + s * pm.Normal("z", shape=4)
        pm.Poisson("y", pt.exp(e[G] - e[0]), observed=np.ones(len(G)))
    expected = poisson_logpdf(0.6, 0, np.where(G == 0, 0, 2 * (1 - 0.3) + 2))
    assert logp(predcp.replace_prior(model, "s"), "s", s=0.6, rho=0.3) == expected


@pytest.mark.usefixtures("interpreted")
def test_those_lines_give_it_coordinates_too():
    with pm.Model() as model:
        e = model.register_rv(EquicorrelatedRV()(pm.HalfNormal("s"), pm.Uniform("rho"), np.zeros(4)), "e")
        pm.Normal("y", e[G], observed=np.sin(G))
    new = predcp.reparameterize(model)
    assert moved(new) == {"e"}
    assert_same_posterior(model, new)


def test_only_the_reader_asks_what_the_ops_of_a_model_mean():
    def importers(*names):
        found = {name for name, path in SOURCES.items() if any(x[-1] in names for x in imports(path))}
        return {name.as_posix() for name in found if name.parts[:2] != ("_pymc", "read")}

    def outside(files, *folders):
        return {name for name in files if not name.startswith(folders)}

    assert not outside(importers("readings_of"), "_likelihood/", "_families/")
    # One of these registers a block, and the other draws from those that PyMC cannot.
    others = {"_pymc/coordinates.py", "_pymc/redrawn.py", "_pymc/regression/distributions.py"}
    assert outside(importers("effects_of", "definition_of"), "_blocks/") == others
    for name, path in SOURCES.items():
        if name.parts[:2] != ("_pymc", "read"):
            used = {tuple(x[3:]) for x in imports(path) if x[:3] == ["predcp", "_pymc", "read"]}
            if name.parts[:2] == ("_audit", "simulation"):  # It draws from a model with the reader's tools.
                tools = {("frozen", "FrozenModel"), ("candidates", "apparent_effects")}
                used = {x for x in used - tools if x[0] != "simulated"}
            assert used <= {("read",), ("possible_scales",), ("fit_without_effects",)}, name
            is_above = name.parts[0] in LAYERS[LAYERS.index("_priors") :]
            assert not (
                is_above and re.search(r"(summed|multiplied|rearranged)_inputs", path.read_text("utf-8"))
            ), name


def test_no_two_stored_classes_share_a_name():
    def below(cls):
        return {cls}.union(*map(below, cls.__subclasses__()))

    assert predcp.exchangeability.Result in below(Stored)
    ours = [x for x in below(Stored) if re.match(r"predcp\.(?!_migration)", x.__module__)]
    assert len({cls.__name__ for cls in ours}) == len(ours)
