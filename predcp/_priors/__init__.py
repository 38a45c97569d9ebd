"""Define priors on κ, and the priors on scales that the change of variables makes of them."""
