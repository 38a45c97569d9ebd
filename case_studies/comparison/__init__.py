"""`auto_prior` against the default priors of its rivals, on real multilevel data."""
