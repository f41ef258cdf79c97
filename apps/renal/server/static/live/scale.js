// A scale that the user sets from the depth scale. It holds while that part of the frame looks
// the same, because nothing else in a video tells that the depth was changed.

const MARGIN_PX = 24;
const BRIGHT = 100;
const CHANGED_SHARE = 0.1;

/** In millimetres, or without a scale in pixels. A scale is [between rows, between columns]. */
export function distance([[x0, y0], [x1, y1]], scale) {
  const [down, across] = scale ?? [1, 1];
  return Math.hypot((x1 - x0) * across, (y1 - y0) * down);
}

export class UserScale {
  #reader;
  #marks;
  #verdicts = new WeakMap();

  constructor(shot, ends, millimetres) {
    const shape = shot.header.mm_per_px ?? [1, 1];
    this.mmPerPx = shape.map((side) => (side * millimetres) / distance(ends, shape));
    this.header = shot.header;
    const [xs, ys] = [0, 1].map((axis) => ends.map((end) => Math.round(end[axis])));
    this.corner = [xs, ys].map((values) => Math.min(...values) - MARGIN_PX);
    const [width, height] = [xs, ys].map(([a, b]) => Math.abs(a - b) + 2 * MARGIN_PX);
    this.#reader = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    this.#marks = this.#around(shot);
  }

  holdsFor(shot) {
    const { source, size } = shot.header;
    if (source !== this.header.source || `${size}` !== `${this.header.size}`) return false;
    if (!this.#verdicts.has(shot)) this.#verdicts.set(shot, this.#looksTheSame(shot));
    return this.#verdicts.get(shot);
  }

  #looksTheSame(shot) {
    const now = this.#around(shot);
    let bright = 0;
    let changed = 0;
    for (let green = 1; green < now.length; green += 4) {
      bright += this.#marks[green] > BRIGHT;
      changed += Math.abs(now[green] - this.#marks[green]) > BRIGHT;
    }
    return changed <= CHANGED_SHARE * bright;
  }

  #around({ picture }) {
    const { width, height } = this.#reader.canvas;
    this.#reader.drawImage(picture, -this.corner[0], -this.corner[1]);
    return this.#reader.getImageData(0, 0, width, height).data;
  }
}
