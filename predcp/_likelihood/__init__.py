"""Define the parts from which each family is built: its base classes, links, KL curves and outcomes."""
