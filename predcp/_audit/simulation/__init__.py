"""Judge the prior of any variable by simulation, in any model that PyMC can draw from.

`preparation` draws the `variables` from their priors, and has `fit` find values that suit the data. About
those, `moves` measures how far each prior moves the `predictions`. `verdicts` judges that, `remedies` names
priors that would do, and `findings` writes the rows and the warnings.
"""
