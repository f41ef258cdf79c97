"""Turning an image, or clicks, into a label."""
