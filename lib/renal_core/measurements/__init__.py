"""Measurements of labels: pure functions, with units in their names."""

from typing import Any

#: A label's measurements, or a part of them, as they appear in JSON.
type Figures = dict[str, Any]

#: The rim of parenchyma that is taken out with a tumour, unless another is asked for.
DEFAULT_MARGIN_MM = 5.0


def rounded(value: float) -> float:
    """Six significant digits: enough for a mouse, and free of rounding noise."""
    return float(f"{value:.6g}")


def is_truncated(figures: Figures) -> bool:
    """Whether the scan cuts off any part of the total kidney volume."""
    parts = (*figures["kidneys"].values(), *figures.get("lesions", ()))
    return any(part and part["truncated"] for part in parts)
