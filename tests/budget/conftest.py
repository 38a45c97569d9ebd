import pytest

from predcp._pymc import budget_marginals


@pytest.fixture(autouse=True)
def rough_table(monkeypatch, request):
    """The table's figures are half the cost of a call, and few tests read them."""
    if request.path.name not in ("test_table.py", "test_manual.py"):
        monkeypatch.setattr(budget_marginals, "_DRAWS", 2)
        monkeypatch.setattr(budget_marginals, "_CURVES", 2)
        monkeypatch.setattr(budget_marginals, "_TOTALS", 8)
