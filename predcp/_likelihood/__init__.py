"""The parts from which `_families` builds each family: its base classes, links, KL curves and outcomes."""
