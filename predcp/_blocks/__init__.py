"""Distributions of effects."""
