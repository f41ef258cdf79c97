"""What is particular to training on stained tissue."""
