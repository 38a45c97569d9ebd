"""A tutorial's stored output reaches its page, and only while its code is the code that ran."""

import shutil

import pytest

from tests.helpers import ROOT

pytest.importorskip("myst_nb")
from sphinx.cmd.build import main as sphinx_build

from scripts import stored_outputs

PAGE = """---
file_format: mystnb
kernelspec: {name: python3}
mystnb: {execution_mode: cache}
---

# A title

```{code-cell}
import os
print(os.environ["WORD"])
```
"""


@pytest.fixture
def page(tmp_path, monkeypatch):
    for name, value in stored_outputs.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)  # So that what the build sets is undone.
    monkeypatch.syspath_prepend(ROOT / "scripts")
    (folder := tmp_path / "docs/tutorials").mkdir(parents=True)
    (folder.parent / "_static").mkdir()
    shutil.copy(ROOT / "docs/conf.py", folder.parent)
    (folder.parent / "index.md").write_text("# Home\n```{toctree}\ntutorials/page\n```\n")
    (folder / "page.md").write_text(PAGE)
    return folder / "page.md"


def store(page):
    ((path, notebook),) = stored_outputs.to_store(page.parent).items()
    stored_outputs.store(path, notebook)


def test_the_text_may_change_but_not_the_code(page, tmp_path, monkeypatch, capsys):
    def builds():
        return sphinx_build(["-q", "-E", str(tmp_path / "docs"), str(tmp_path / "site")]) == 0

    assert not builds()
    assert "make tutorials" in capsys.readouterr().err

    monkeypatch.setenv("WORD", "earlier-run")
    store(page)
    monkeypatch.setenv("WORD", "later-run")
    page.write_text(PAGE.replace("A title", "Another title"))
    assert builds()
    html = (tmp_path / "site/tutorials/page.html").read_text(encoding="utf-8")
    assert "earlier-run" in html
    assert "Another title" in html

    page.write_text(PAGE.replace("import os", "import os, sys"))
    assert not builds()
    assert "make tutorials" in capsys.readouterr().err


def test_a_path_is_not_stored(page, tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", f"Compiled {tmp_path}")
    with pytest.raises(ValueError, match="prints a path"):
        store(page)
    assert not (page.parent / "outputs").exists()
