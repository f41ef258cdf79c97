"""Meshes as files, written by Open3D."""

from pathlib import Path
from typing import Any

import numpy as np

from renal.reports.style import structures_of
from renal_core.errors import LabelError, UnavailableError
from renal_core.files import replacing
from renal_core.labels import PALETTE
from renal_core.meshes import Mesh, mesh_of
from renal_core.volume import LPS_TO_RAS, Array, Volume

#: glTF is in metres, with y up and the front towards z.
_RAS_TO_GLTF = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]]) / 1000


def structure_meshes(label: Volume, step_mm: float | None = None) -> dict[str, Mesh]:
    found = {
        name: mesh_of(label.with_array(label.array == value), step_mm)
        for name, value in structures_of(label).items()
    }
    return {name: mesh for name, mesh in found.items() if mesh}


def write_stl(meshes: dict[str, Mesh], folder: Path, name: str) -> list[Path]:
    """A file for each structure, in LPS millimetres, which is how Slicer reads STL."""
    open3d, paths = _open3d(meshes), []
    for structure, mesh in meshes.items():
        paths.append(folder / f"{name}_{structure}.stl")
        surface = _converted(open3d, mesh, LPS_TO_RAS[:3, :3]).compute_triangle_normals()
        with replacing(paths[-1]) as partial:
            _check(open3d.io.write_triangle_mesh(str(partial), surface), paths[-1])
    return paths


def write_glb(meshes: dict[str, Mesh], folder: Path, name: str) -> list[Path]:
    """One coloured file, centred on the origin, as viewers of glTF expect."""
    open3d, path = _open3d(meshes), folder / f"{name}.glb"
    scene = open3d.geometry.TriangleMesh()
    for structure, mesh in meshes.items():
        linear = (np.array(PALETTE[structure]) / 255) ** 2.2
        scene += _converted(open3d, mesh, _RAS_TO_GLTF).paint_uniform_color(linear)
    scene.translate(-scene.get_axis_aligned_bounding_box().get_center()).compute_vertex_normals()
    # The older writer, open3d.io's, makes GLB files that Open3D itself cannot read.
    tensors = open3d.t.geometry.TriangleMesh.from_legacy(scene)
    tensors.triangle.erase("normals")
    with replacing(path) as partial:
        _check(open3d.t.io.write_triangle_mesh(str(partial), tensors), path)
    return [path]


WRITERS = {"stl": write_stl, "glb": write_glb}


def _open3d(meshes: dict[str, Mesh]) -> Any:
    if not meshes:
        raise LabelError("the label holds nothing to make a mesh of")
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise UnavailableError(
            f"meshes need Open3D, which does not load ({error}); on Debian or Ubuntu, "
            "install libusb-1.0-0, libgl1 and libegl1"
        ) from error
    return open3d


def _converted(open3d: Any, mesh: Mesh, from_ras: Array) -> Any:
    return open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(mesh.vertices_mm @ from_ras.T),
        open3d.utility.Vector3iVector(np.ascontiguousarray(mesh.triangles)),
    )


def _check(written: bool, path: Path) -> None:
    if not written:
        raise OSError(f"cannot write {path}")
