"""Is in-context learning implicitly Bayesian? Two small language models, beside exact Bayes and SGD."""
