"""Measurements of labels: pure functions, with units in their names."""

#: The rim of parenchyma that is taken out with a tumour, unless another is asked for.
DEFAULT_MARGIN_MM = 5.0
