"""Plant one slip at a time in sound models, and count how often `audit` names it."""
