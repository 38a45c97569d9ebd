"""A sum over rows with random parts, as one op that Numba runs from a table.

`surface` fits the table, `points` sums it over some points, `rows` condenses many rows to a few points by
a `series`, `library` compiles all that, `ops` puts it into a graph and `numbers` calls it from NumPy.

The formulas stay with the families: nothing here knows any of them.
"""
