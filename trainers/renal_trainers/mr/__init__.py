"""Training data for MR."""
