"""Every library that the repository imports is declared, and not just there because another needs it."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.helpers import ROOT

MANIFEST = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOLDERS = ["predcp", "benchmarks", "case_studies", "docs", "scripts", "tests"]
OWN = {*FOLDERS, "my_rules"}  # A test writes the last.


def names(*lists):
    return {re.split(r"[^\w-]", item)[0].lower().replace("_", "-") for items in lists for item in items}


def imported(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def providers():
    return packages_distributions() | {"rattler": ["py-rattler"]}


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_import_is_declared(folder, providers):
    project = MANIFEST["project"]
    declared = names(project["dependencies"], *project["optional-dependencies"].values())
    # The package imports IPython only inside a notebook.
    declared |= {"ipython"} if folder == "predcp" else names(*MANIFEST["dependency-groups"].values())
    libraries = set(imported(folder)) - sys.stdlib_module_names - OWN
    assert libraries
    assert not {name for name in libraries if not names(providers.get(name, [name])) & declared}
