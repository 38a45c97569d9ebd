"""The arithmetic of coordinates in which a model's effects are nearly independent normals.

`tables` sums over the rows of a pilot fit once, and `maps` has the formulas that read those tables. Nothing
here knows of PyMC's models.
"""
