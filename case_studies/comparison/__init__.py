"""`auto_prior` against rival default priors, on real regressions and under simulated confounding."""
