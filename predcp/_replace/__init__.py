"""Read a scale's reference off a model's graph, and swap its prior."""

from predcp._replace.replace import replace_prior

__all__ = ["replace_prior"]
