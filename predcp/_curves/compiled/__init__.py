"""Compute a sum over rows with random parts as one op, which Numba runs from a table.

`surface` fits the table, `points` sums it over some points, `interpolation` condenses many rows to a few
points by a `chebyshev` series, `library` compiles all that, and `sum_op` puts it into a graph.

The formulas stay with the families: nothing here knows any of them.
"""
