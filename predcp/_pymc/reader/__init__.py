"""Prove from a model's graph what one of its scales does to the predictions."""
