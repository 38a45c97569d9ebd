"""The PyMC front end."""
