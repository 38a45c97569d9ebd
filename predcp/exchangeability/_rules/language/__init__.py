"""A rule from a causal language model.

`prompt` turns rows into tokens, `tree` lays many prompts over one another, `network` runs the model on them,
and `rule` renormalises over the outcomes. Only `network` imports PyTorch.
"""
