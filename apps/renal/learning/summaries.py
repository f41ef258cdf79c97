"""The few figures of a draft that the worklist shows."""

from typing import Any

from renal.tables import cell
from renal_core.measurements.change import tumor_volume_ml

_KIDNEYS = {"right": ("Right, mL", "{x:ml}"), "left": ("Left, mL", "{x:ml}")}

#: For each modality and key of its summaries, a title and a format.
COLUMNS = {
    "CT": _KIDNEYS | {"tumor_ml": ("Tumour, mL", "{x:.1f}")},
    "MR": _KIDNEYS | {"liver": ("Liver, mL", "{x:ml}")},
    "US": {"view": ("View", "{x}"), "long_axis_mm": ("Long axis, mm", "{x:.0f}")},
    "SM": {"glomeruli": ("Glomeruli", "{x}"), "sclerotic": ("Sclerotic", "{x}")},
}


def summary_of(figures: dict[str, Any], modality: str) -> dict[str, Any]:
    if modality == "US":
        return {key: (figures["kidney"] or {}).get(key) for key in COLUMNS["US"]}
    if modality == "SM":
        glomeruli = figures["glomeruli"] or {}
        return {"glomeruli": glomeruli.get("count"), "sclerotic": glomeruli.get("sclerotic")}
    kidneys = {side: kidney and kidney["volume_ml"] for side, kidney in figures["kidneys"].items()}
    if modality == "MR":
        return kidneys | {"liver": figures["liver"] and figures["liver"]["volume_ml"]}
    tumor_ml = tumor_volume_ml(figures)
    if tumor_ml is None:
        return kidneys | {"tumors": None, "tumor_ml": None}
    tumors = [lesion for lesion in figures["lesions"] if lesion["kind"] == "tumor"]
    return kidneys | {"tumors": len(tumors), "tumor_ml": tumor_ml}


def cells(summary: dict[str, Any], modality: str) -> list[str]:
    shown = summary | {"tumor_ml": summary.get("tumor_ml") or None}
    return [cell(pattern, {"x": shown.get(key)}) for key, (_, pattern) in COLUMNS[modality].items()]
