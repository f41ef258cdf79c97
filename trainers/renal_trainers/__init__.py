"""Data sampling, augmentation and the training loop."""
