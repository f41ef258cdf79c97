"""A site's final label as something to learn from, and to judge by."""

import numpy as np

from renal.store.datastore import Datastore
from renal.store.records import Label, Scan
from renal_core.errors import LabelError, RenalError
from renal_core.formats.label_files import from_layers
from renal_core.labels import IGNORED, Mr, Us, coding_named, present_values
from renal_core.models import Model
from renal_core.mr_sides import with_sides
from renal_core.volume import Array, Volume
from renal_infers.modality import check_modality
from renal_trainers.cases import Example

_KIDNEYS = frozenset({Mr.kidney_right, Mr.kidney_left})


def example_of(store: Datastore, scan: Scan, final: Label, model: Model) -> Example:
    """Raises ``RenalError`` if it cannot be used."""
    image, label = store.read_scan(scan, keep=False), store.read_label(final)
    check_modality(image, model)
    if not label.same_grid(image):
        raise RenalError("the scan has changed since it was labelled")
    if label.modality != model.modality:
        label = from_layers([(label, coding_named("renal", label.modality))], image)
    if model.modality == "SM" and not image.calibrated:
        raise LabelError("its scale is not known; give --um-per-px")
    if model.modality == "MR":
        # The network is blind to side, and a header may be wrong about it.
        label = with_sides(label, image)
    stated = final.info.get("labelled") or ()
    drawn = frozenset(value for name, value in model.labels.items() if name in stated)
    return Example(image, label, labelled=drawn or _labelled(label, model))


def reference_of(example: Example) -> Array:
    """In a clip with some frames drawn, the others say nothing."""
    values = example.label.array
    if example.label.modality != "US" or not values.any():
        return values
    return np.where(values.any(axis=(0, 1)), values, np.uint8(IGNORED))


def judged_classes(model: Model, labelled: frozenset[int]) -> dict[str, list[int]]:
    """The values of each class that a label can judge, as the model's network knows them."""
    classes = {name: [value] for name, value in model.labels.items() if value in labelled}
    if model.modality == "MR" and labelled & _KIDNEYS:
        others = {name: values for name, values in classes.items() if values[0] not in _KIDNEYS}
        return {"kidneys": sorted(map(int, _KIDNEYS))} | others
    if model.modality == "US":
        classes.pop(Us.parenchyma.name, None)
        return {"kidney": list(model.labels.values())} | classes
    return classes


def _labelled(label: Volume, model: Model) -> frozenset[int] | None:
    """The classes that the annotator drew, going by those in the label; None for all in use."""
    present = frozenset(present_values(label.array)).intersection(model.labels.values())
    if model.modality == "MR":
        # A scan of the kidneys shows the liver, so a label without one has left it out.
        return present if present == {Mr.liver} else present | _KIDNEYS
    return (present or None) if model.modality != "CT" else None
