"""``renal evaluate``: how two sets of labels agree."""
