"""Few-shot classification: MAML, and σ-MAML under three priors on the scale of each module."""
