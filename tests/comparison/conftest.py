import pytest

from case_studies.comparison import density, posterior


@pytest.fixture
def uncompiled(monkeypatch):
    """Run the density as plain Python, which is quicker than compiling it for a few points."""
    for module in density, posterior:
        for name, function in list(vars(module).items()):
            if hasattr(function, "py_func"):
                monkeypatch.setattr(module, name, function.py_func)
