"""Training data for CT."""
