"""Curves of any predictor, estimated from fixed draws of its weights."""
