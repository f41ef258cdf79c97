"""Uncertainty, and choosing the next case."""
