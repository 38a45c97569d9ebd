"""Show what a model's priors say about its predictions, before any fit."""

from predcp._audit.audit import audit

__all__ = ["audit"]
