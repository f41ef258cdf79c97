"""One small generated case of each modality, and a study folder that holds them all."""

from functools import cache

from PIL import Image

from renal_core.biopsy_phantom import biopsy_phantom
from renal_core.formats.volumes import write_volume
from renal_core.mr_phantom import mr_phantom
from renal_core.pictures import frames_of, picture
from renal_core.us_phantom import us_phantom
from tests.support.dicom import small_case

MODALITY_OF = {"ct": "CT", "mr": "MR", "frame": "US", "tile": "SM"}


@cache
def case(name):
    """The scan, as a file that states nothing gives it, and its label. Do not write to them."""
    if name in ("ct", "mr"):
        scan, label = small_case() if name == "ct" else mr_phantom()
        return scan.with_array(scan.array), label
    pixels, label, _ = us_phantom(size=(240, 320)) if name == "frame" else biopsy_phantom(256, 320)
    return picture(pixels[None]), picture(label[None])


def write_case(path, name):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".gz":
        write_volume(case(name)[0], path)
    else:
        Image.fromarray(frames_of(case(name)[0])[0]).save(path)
    return path


def mixed_folder(folder):
    for file in ("ct.nii.gz", "mr.nii.gz", "frame.png", "tile.jpg"):
        write_case(folder / file, file.partition(".")[0])
    return folder
