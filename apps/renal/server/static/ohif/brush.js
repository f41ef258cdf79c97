// The brush. OHIF's own leaves gaps in a quick stroke, and is squeezed on oblique slices.

/**
 * Calls `paint(i, j, k)` for each voxel within `radiusMm` of the line between two points.
 *
 * The points are fractional indices. With a `flatAxis`, only their own slice on it is painted.
 */
export function sweep([from, to], { radiusMm, flatAxis }, { shape, spacing }, paint) {
  const [[i0, i1], [j0, j1], [k0, k1]] = shape.map((size, axis) => {
    const reach = axis === flatAxis ? 0 : radiusMm / spacing[axis];
    const [low, high] = [
      Math.min(from[axis], to[axis]) - reach,
      Math.max(from[axis], to[axis]) + reach,
    ];
    return [Math.max(Math.ceil(low), 0), Math.min(Math.floor(high), size - 1)];
  });
  const [dx, dy, dz] = spacing.map((mm, axis) => (to[axis] - from[axis]) * mm);
  const length2 = dx * dx + dy * dy + dz * dz || 1;
  for (let k = k0; k <= k1; k++) {
    for (let j = j0; j <= j1; j++) {
      for (let i = i0; i <= i1; i++) {
        const x = (i - from[0]) * spacing[0];
        const y = (j - from[1]) * spacing[1];
        const z = (k - from[2]) * spacing[2];
        const along = Math.min(Math.max((x * dx + y * dy + z * dz) / length2, 0), 1);
        if ((x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2 <= radiusMm ** 2)
          paint(i, j, k);
      }
    }
  }
  // A brush finer than a voxel still marks the one under it.
  const under = to.map(Math.round);
  if (isInside(under, shape)) paint(...under);
}

export const isInside = (ijk, shape) =>
  ijk.every((index, axis) => index >= 0 && index < shape[axis]);
