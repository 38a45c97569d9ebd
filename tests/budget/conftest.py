import pytest

from predcp._pymc import budget_marginals


@pytest.fixture(autouse=True)
def rough_table(monkeypatch, request):
    """The table's figures are half the cost of a call, and only test_table.py reads them."""
    if request.path.name != "test_table.py":
        monkeypatch.setattr(budget_marginals, "_DRAWS", 2)
        monkeypatch.setattr(budget_marginals, "_CURVES", 2)
        monkeypatch.setattr(budget_marginals, "_TOTALS", 8)
