"""The few figures of a draft that the worklist shows."""

from __future__ import annotations

from typing import Any

_KIDNEYS = {"right": ("Right, mL", "{:.0f}"), "left": ("Left, mL", "{:.0f}")}

#: For each modality and key of its summaries, a title and a format.
COLUMNS = {
    "CT": _KIDNEYS | {"tumor_ml": ("Tumour, mL", "{:.1f}")},
    "MR": _KIDNEYS | {"liver": ("Liver, mL", "{:.0f}")},
    "US": {"view": ("View", "{}"), "long_axis_mm": ("Long axis, mm", "{:.0f}")},
    "SM": {"glomeruli": ("Glomeruli", "{}"), "sclerotic": ("Sclerotic", "{}")},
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
    tumors = [lesion for lesion in figures["lesions"] if lesion["kind"] == "tumor"]
    return kidneys | {"tumors": len(tumors), "tumor_ml": sum(t["volume_ml"] for t in tumors)}


def cells(summary: dict[str, Any], modality: str) -> list[str]:
    shown = summary | {"tumor_ml": summary.get("tumor_ml") or None}
    return [
        "–" if shown.get(key) is None else pattern.format(shown[key])
        for key, (_, pattern) in COLUMNS[modality].items()
    ]
