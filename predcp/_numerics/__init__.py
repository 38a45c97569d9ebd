"""Define special functions and numerical methods, which know nothing of models."""
