"""The files that are timed. Each is made once, from the public scans or from phantoms."""

import os
import shutil
from functools import wraps
from itertools import product

import numpy as np

import renal
from benchmarks.speed.harness import alone
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.resample import Lattice, resample
from renal_core.volume import Volume

SMALL_CT, USUAL_CT, LARGE_CT = 60, 300, 900
FRAME_SIDE = 512
UM_PER_PX = 0.25

_CORE_WIDTH_UM, _CORE_SHARE = 900, 0.74


def kept(name):
    """For a function that writes an input, which then takes the run and gives the path."""

    def decorate(write):
        @wraps(write)
        def path_of(run, *arguments):
            path = run.inputs / name.format(*arguments)
            if not path.exists():
                write(run, run.scratch / path.name, *arguments)
                (run.scratch / path.name).rename(path)
            return path

        return path_of

    return decorate


def study(run, scans, finals=()):
    """A new study folder. ``scans`` and ``finals`` are pairs of a name and a file or folder."""
    (folder := run.fresh()).mkdir()
    for place, files in ((folder, scans), (folder / "labels" / "final", finals)):
        for name, source in files:
            place.mkdir(parents=True, exist_ok=True)
            target = place / (name + "".join(source.suffixes))
            copy = os.link if source.is_relative_to(run.inputs) else shutil.copyfile
            if source.is_dir():
                shutil.copytree(source, target, copy_function=copy)
            else:
                copy(source, target)
    return folder


def copies(path, count):
    return [(f"{name_of(path)}-{number}", path) for number in range(count)]


def named(folder, count=None):
    """The first volumes of a folder, with their names."""
    return [(name_of(path), path) for path in sorted(folder.glob("*.nii.gz"))[:count]]


def name_of(path):
    return path.name.partition(".")[0]


def ct_title(slices):
    return f"512 × 512 × {slices}"


@kept("ct{}.nii.gz")
def ct(run, path, slices):
    """The whole KiTS scan, 400 mm across and 305 mm long, with a scanner's air and noise."""
    view, shape = read_volume(whole_ct(run)).canonical(), (slices, 512, 512)
    step = np.array([view.shape[0] / slices, *(400 / 512 / view.spacing_mm[1:])])
    lattice = Lattice((np.array(view.shape) - 1 - step * (np.array(shape) - 1)) / 2, step, shape)
    planes, rng = resample(view.array, lattice).astype(np.int16), np.random.default_rng(0)
    for plane in planes:
        plane[plane < -480] = -1000
        plane += (14 * rng.standard_normal(plane.shape, np.float32)).astype(np.int16)
    write_volume(Volume(planes.T, lattice.affine(view)[:, [2, 1, 0, 3]]), path)


def whole_ct(run):
    return run.data / "ct_kits_whole/test/case_00000.nii.gz"


@kept("scrap.nii.gz")
def scrap_ct(run, path):
    """A cube of about 90 mm from the middle of the abdomen."""
    view = read_volume(whole_ct(run)).thinned(3)
    reach = (45 // view.spacing_mm).astype(int)
    starts = np.array(view.shape) // 2 - reach
    write_volume(view.crop(tuple(map(slice, starts, starts + 2 * reach, strict=True))), path)


@kept("label{}.nii.gz")
def ct_label(run, path, slices):
    write_volume(renal.segment(ct(run, slices)).label, path)


@kept("series{}")
def ct_dicom(run, path, slices):
    """Uncompressed, a file for each slice."""
    from renal_core.formats.ct_series import ct_series
    from tests.support.dicom import write_files

    write_files(ct_series(read_volume(ct(run, slices)), f"slices{slices}"), path)


@kept("polycystic.nii.gz")
def polycystic_mr(run, path):
    alone(_simulate_mr, run.data, path)


def _simulate_mr(data, path):
    from renal_trainers.mr.anatomy import from_btcv
    from renal_trainers.mr.simulation import simulate
    from renal_trainers.public import pairs

    anatomy = from_btcv(*next(pairs(data / "ct_btcv/test", hold_out=False)))
    rng = np.random.default_rng(0)
    scan, _ = simulate(anatomy, rng, coronal=True, kidney_ml=4500, pixel_mm=0.86)
    stored = (scan.array * (1000 / scan.array.max())).astype(np.int16)
    write_volume(Volume(stored, scan.affine), path)


@kept("ultrasound{}.dcm")
def ultrasound(_, path, count):
    """Generated frames, as calibrated DICOM."""
    from renal_core.us_phantom import us_phantom
    from tests.support.ultrasound import region, write_dicom

    made = [us_phantom("coronal", seed, (FRAME_SIDE,) * 2) for seed in range(min(count, 10))]
    tissue = region((0, 0, FRAME_SIDE - 1, FRAME_SIDE - 1), made[0][2] / 10)
    write_dicom(path, [made[at % len(made)][0] for at in range(count)], [tissue])


@kept("tile.png")
def tile(run, path):
    """The public PAS tile with the least glass, taken to be at 1 µm a pixel."""
    from PIL import Image

    from renal_trainers.pas.public import tiles

    images = [tile.image() for tile in tiles(run.data, "train") if tile.source == "hubmap"]
    Image.fromarray(min(images, key=lambda image: (image[..., 1] > 200).mean())).save(path)


def tissue_mask(side_um, cores):
    """Slanting cores on a square slide, at 1 µm a pixel."""
    import cv2

    mask, size = np.zeros((side_um, side_um), np.uint8), (_CORE_SHARE * side_um, _CORE_WIDTH_UM)
    for place in np.linspace(0, side_um, cores + 2)[1:-1]:
        cv2.fillPoly(mask, [cv2.boxPoints(((side_um / 2, place), size, 12)).astype(int)], 1)
    return mask


@kept("slide{}x{}.svs")
def slide(run, path, side_um, cores):
    """A JPEG pyramid, whose cores are cut from a mosaic of the tile."""
    import cv2
    import imagecodecs
    import tifffile
    from PIL import Image

    from tests.support.slides import level_options

    piece, mask = np.asarray(Image.open(tile(run))), tissue_mask(side_um, cores)
    colours = np.pad(piece, [(0, side_um - n) for n in piece.shape[:2]] + [(0, 0)], "symmetric")
    colours[mask == 0] = 240

    def finest(step=int(256 * UM_PER_PX)):
        glass = imagecodecs.jpeg8_encode(np.full((256, 256, 3), 240, np.uint8))
        for y, x in product(range(0, side_um, step), repeat=2):
            box = np.s_[y : y + step, x : x + step]
            some = mask[box].any()
            yield imagecodecs.jpeg8_encode(cv2.resize(colours[box], (256, 256))) if some else glass

    side = round(side_um / UM_PER_PX)
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(finest(), shape=(side, side, 3), dtype="u1", **level_options(path, UM_PER_PX, 1))
        for shrink in (4, 16, 32):
            colours = cv2.resize(colours, (side // shrink,) * 2, interpolation=cv2.INTER_AREA)
            file.write(colours, **level_options(path, UM_PER_PX, shrink))
