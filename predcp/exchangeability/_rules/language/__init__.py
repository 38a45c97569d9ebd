"""Define a rule from a causal language model.

`prompt` turns rows into tokens, `token_tree` lays many prompts over one another, `transformer` runs the model
on them, and `rule` renormalises over the outcomes. Only `transformer` imports PyTorch.
"""
