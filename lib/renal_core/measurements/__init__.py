"""Measurements of labels: pure functions, with units in their names."""
