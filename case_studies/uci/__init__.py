"""Variational residual networks on the UCI regression sets: the slides' Table 2, and a study of depth."""
