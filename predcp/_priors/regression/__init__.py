"""The arithmetic of one prior for all of a predictor's coefficients. Nothing here knows of PyMC.

`moments` sums over the rows once, and `terms` sorts the columns into terms. `standardising` finds the matrix
that makes coefficients of standard elements, and `confounding` centres them given those that keep their
priors. `joint` parts that into a prior for each variable.
"""
