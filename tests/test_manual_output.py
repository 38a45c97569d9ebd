"""What the reference pages show below an example is what the example prints and logs."""

import logging
import re
import sys

import pytest

from tests.helpers import ROOT

EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


@pytest.mark.parametrize("page", ["pymc.md", "choosing-a-prior.md", "families.md", "updating.md"])
def test_a_page_shows_what_its_examples_say(page, capsys, caplog, monkeypatch):
    caplog.set_level("INFO", "pymc.predcp")
    monkeypatch.setattr(logging.getLogger("pymc.predcp"), "handlers", [logging.StreamHandler(sys.stdout)])
    scope = {}
    for code, shown in EXAMPLE.findall((ROOT / "docs" / page).read_text(encoding="utf-8")):
        exec(code, scope)
        assert capsys.readouterr().out == shown
