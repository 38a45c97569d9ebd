"""Judge the hierarchical scales that the reader found, by the κ and the variance that their effects add."""
