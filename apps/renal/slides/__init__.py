"""Whole slides: their results, reports, annotations and regions."""
