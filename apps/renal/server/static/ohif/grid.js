// The server's voxel grid, as its uint8 NIfTI-1 files state it, and the viewer's slices on it.

const UINT8 = 2;
const SAME_PLACE_VOXELS = 0.25;

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

const through = (blob, stream) => new Response(blob.stream().pipeThrough(stream));

/** A file's header, shape and slices, and the DICOM patient position of any voxel. */
export async function readNifti(file) {
  const buffer = await through(file, new DecompressionStream("gzip")).arrayBuffer();
  const view = new DataView(buffer);
  const [short, float] = [(at) => view.getInt16(at, true), (at) => view.getFloat32(at, true)];
  if (short(70) !== UINT8) throw new Error("The server sent a label that is not of bytes.");
  const shape = [42, 44, 46].map(short);
  const [start, area] = [float(108), shape[0] * shape[1]];
  const rows = [280, 296, 312].map((row) => [0, 4, 8, 12].map((column) => float(row + column)));
  const rasToLps = [-1, -1, 1];
  return {
    header: buffer.slice(0, start),
    shape,
    slices: Array.from(
      { length: shape[2] },
      (_, k) => new Uint8Array(buffer, start + k * area, area),
    ),
    position: (ijk) => rows.map((row, axis) => rasToLps[axis] * (dot(row, ijk) + row[3])),
  };
}

export function writeNifti(header, slices) {
  return through(new Blob([header, ...slices]), new CompressionStream("gzip")).blob();
}

/**
 * Throws unless voxel (i, j, k) of the viewer's `planes` lies where that of the file does.
 *
 * The order of the slices is not taken on trust: three corners of every one must coincide.
 */
export function checkSameGrid(planes, { shape, position }) {
  const apart = (a, b) => Math.hypot(...a.map((mm, axis) => mm - b[axis]));
  const origin = position([0, 0, 0]);
  const voxelMm = Math.max(
    ...[
      [1, 0, 0],
      [0, 1, 0],
      [0, 0, 1],
    ].map((step) => apart(position(step), origin)),
  );
  const corners = [
    [0, 0],
    [shape[0] - 1, 0],
    [0, shape[1] - 1],
  ];
  const fits = (plane, k) =>
    plane.columns === shape[0] &&
    plane.rows === shape[1] &&
    corners.every(
      ([i, j]) =>
        apart(pixelPosition(plane, i, j), position([i, j, k])) <= SAME_PLACE_VOXELS * voxelMm,
    );
  if (planes.length !== shape[2] || !planes.every(fits)) {
    throw new Error(
      `The ${planes.length} slices on screen do not lie where the server's ${shape[2]} do, ` +
        "so no label can be drawn on them. If the series is still arriving, reload later.",
    );
  }
}

function pixelPosition(plane, i, j) {
  const [across, down] = [i * plane.columnPixelSpacing, j * plane.rowPixelSpacing];
  return [0, 1, 2].map(
    (axis) =>
      Number(plane.imagePositionPatient[axis]) +
      across * plane.rowCosines[axis] +
      down * plane.columnCosines[axis],
  );
}
