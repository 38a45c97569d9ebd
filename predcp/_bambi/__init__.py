"""The Bambi front end."""
