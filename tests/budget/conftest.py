import pytest


@pytest.fixture(autouse=True)
def rough_table_unless_it_is_read(request):
    if request.path.name not in ("test_default.py", "test_table.py", "test_manual.py"):
        request.getfixturevalue("rough_table")
