"""Run the tutorials that need more than a build of the site has, and store their output: `make tutorials`.

They are those whose front matter sets `execution_mode: cache`. Sphinx loads this as an extension, which fills
MyST-NB's cache from what is stored, or stops the build if the code has changed since.
"""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jupyter_cache import get_cache
from myst_nb.core.read import read_myst_markdown_notebook
from nbclient import NotebookClient
from sphinx.application import Sphinx
from sphinx.errors import ConfigError

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"
# What each kernel gets, here and in the build. Progress bars mean nothing on a page.
ENVIRONMENT = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "PYTHONWARNINGS": 'ignore:IProgress not found,ignore:install "ipywidgets"',
}
LOCAL = re.compile(r"://|(?<![\w)])/[\w.-]+/")  # An address or an absolute path.


def to_store(folder: Path) -> dict[Path, nbformat.NotebookNode]:
    """The code cells of each such tutorial, by the file that holds their output."""
    found = {}
    for page in sorted(folder.glob("*.md")):
        notebook = read_myst_markdown_notebook(page.read_text(encoding="utf-8"))
        if notebook.metadata.get("mystnb", {}).get("execution_mode") == "cache":
            notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
            found[folder / "outputs" / f"{page.stem}.ipynb"] = notebook
    return found


def code(notebook: nbformat.NotebookNode) -> list:
    return [notebook.metadata.kernelspec, *((cell.source, cell.metadata) for cell in notebook.cells)]


def store(path: Path, notebook: nbformat.NotebookNode) -> None:
    with TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=folder)
    for number, cell in enumerate(notebook.cells):
        cell.id = str(number)  # In place of a random one, so that a rerun changes only what differs.
        for output in cell.outputs:
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            if LOCAL.search(text):
                raise ValueError(f"{path.stem} prints a path or an address. Silence it:\n{text}")
    path.parent.mkdir(exist_ok=True)
    nbformat.write(notebook, path)


def fill_cache(app: Sphinx) -> None:
    cache = get_cache(app.env.mystnb_config.execution_cache_path)
    for path, notebook in to_store(Path(app.srcdir, "tutorials")).items():
        if not path.exists() or code(nbformat.read(path, 4)) != code(notebook):
            raise ConfigError(
                f"The stored output of tutorials/{path.stem}.md is not that of its code. "
                f"Run `make tutorials`, and commit docs/tutorials/outputs/{path.name}."
            )
        cache.cache_notebook_file(str(path), check_validity=False, overwrite=True)


def setup(app: Sphinx) -> None:
    os.environ.update(ENVIRONMENT)
    app.connect("builder-inited", fill_cache, priority=600)  # After MyST-NB has read its settings.


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    for path, notebook in to_store(TUTORIALS).items():
        print(f"Running {path.stem}…", flush=True)
        store(path, notebook)
