"""Segmenting and measuring many scans into one table, here or on a Ray cluster."""
