"""Which scans must stay on one side of the validation split: a patient's, a slide's, a clip's."""

import re

from renal.patients.person import patient_id
from renal.store.records import Scan
from renal_core.labels import FLAT

#: The end of a file name that tells a patient's scans apart.
_VISIT = re.compile(
    r"([-_ ]((s|v|t|ses|visit|scan|series|phase|run|acq|fu)-?\d+|\d{4}-?\d\d-?\d\d|pre|post"
    r"|baseline|follow-?up|native|plain|arterial|venous|portal|nephrographic|delayed|ct"
    r"|mri?|t2w|ax|axial|cor|coronal))+$",
    re.IGNORECASE,
)

#: The end of a picture's name that says that it is part of a slide or a clip.
_PART = re.compile(
    r"(?<=.)([-_ ]+(tile|patch|roi|region|crop|frame|f|x)[-_ ]?\d[-_ \dxywh]*| ?\[.*x=.*\])$",
    re.IGNORECASE,
)
_NUMBERS = re.compile(r"([-_ ]\d+){1,2}$")


def patient_of(scan: Scan) -> str:
    """DICOM's PatientID, the ``group``, or else the id without an ending such as ``_visit2``.

    Where an anonymiser gave everyone the same PatientID, the study stands for the patient.
    """
    info = scan.info
    anonymous = info.get("PatientID") and info.get("StudyInstanceUID")
    if stated := patient_id(info) or info.get("group") or anonymous:
        return str(stated)
    if scan.modality in FLAT and _PART.search(scan.id):
        return _PART.sub("", scan.id)
    bare = (_NUMBERS if scan.modality in FLAT else _VISIT).sub("", scan.id)
    return bare if re.search(r"\d", bare) else scan.id
