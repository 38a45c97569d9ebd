"""Define what a component's predictions are compared with, and the curve that follows."""
