"""This is the Bambi front end."""
