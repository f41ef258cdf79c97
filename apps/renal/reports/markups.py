"""The measured lines as a 3D Slicer markups file (.mrk.json)."""

import json

from renal.reports.style import measured_lines
from renal_core.measurements.anatomy import Anatomy
from renal_core.volume import LPS_TO_RAS

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources"
    "/Schema/markups-schema-v1.0.3.json#"
)


def markups_json(anatomy: Anatomy) -> str:
    markups = [
        {
            "type": "Line",
            "name": line.name,
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "locked": True,
            "controlPoints": [
                {
                    "id": str(number),
                    "label": f"{line.name}-{number}",
                    "position": (LPS_TO_RAS[:3, :3] @ point).round(3).tolist(),
                    "positionStatus": "defined",
                }
                for number, point in enumerate((line.segment.start_mm, line.segment.end_mm), 1)
            ],
        }
        for line in measured_lines(anatomy)
    ]
    return json.dumps({"@schema": _SCHEMA, "markups": markups}, indent=1) + "\n"
