import os

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("O", "1")  # CmdStan's optimisation level: compiling is most of the Stan tests' time.

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the slow Stan files first, so that no worker is left compiling alone at the end."""
    items.sort(key=lambda item: item.path.parent.name != "stan")
