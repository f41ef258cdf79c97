// A scale that the user sets from the depth scale. It holds while that part of the frame looks
// the same, because nothing else in a video tells that the depth was changed. Where no marks show,
// it holds for that one frame.

const MARGIN_PX = 24;
/** A mark differs from its ground by half the range around the ruler, within these limits. */
const [LEAST_CONTRAST, MOST_CONTRAST] = [20, 100];
const MARK_PX = 3;
const CHANGED_SHARE = 0.1;

/** In millimetres, or without a scale in pixels. A scale is [between rows, between columns]. */
export function distance([[x0, y0], [x1, y1]], scale) {
  const [down, across] = scale ?? [1, 1];
  return Math.hypot((x1 - x0) * across, (y1 - y0) * down);
}

export class UserScale {
  #reader;
  #greys;
  #contrast;
  #marked;
  #verdicts = new WeakMap();

  constructor(shot, ends, millimetres) {
    const shape = shot.header.mm_per_px ?? [1, 1];
    this.mmPerPx = shape.map((side) => (side * millimetres) / distance(ends, shape));
    this.header = shot.header;
    const [xs, ys] = [0, 1].map((axis) => ends.map((end) => Math.round(end[axis])));
    this.corner = [xs, ys].map((values) => Math.min(...values) - MARGIN_PX);
    const [width, height] = [xs, ys].map(([a, b]) => Math.abs(a - b) + 2 * MARGIN_PX);
    this.#reader = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    const greys = (this.#greys = this.#around(shot));
    const sorted = greys.toSorted();
    this.#contrast = Math.min(Math.max((sorted.at(-1) - sorted[0]) / 2, LEAST_CONTRAST), MOST_CONTRAST);
    // Only edges count, so that a grey bar or a bright screen does not outweigh the marks.
    this.#marked = this.#differing(greys.subarray(MARK_PX * width)) + this.#differing(greys.subarray(MARK_PX));
    this.#verdicts.set(shot, true);
  }

  holdsFor(shot) {
    const { source, size } = shot.header;
    if (source !== this.header.source || `${size}` !== `${this.header.size}`) return false;
    if (!this.#verdicts.has(shot)) this.#verdicts.set(shot, this.#looksTheSame(shot));
    return this.#verdicts.get(shot);
  }

  #looksTheSame(shot) {
    return this.#differing(this.#around(shot)) < CHANGED_SHARE * this.#marked;
  }

  #differing(greys) {
    return greys.reduce((count, grey, at) => count + (Math.abs(grey - this.#greys[at]) > this.#contrast), 0);
  }

  #around({ picture }) {
    const { width, height } = this.#reader.canvas;
    this.#reader.drawImage(picture, -this.corner[0], -this.corner[1]);
    return this.#reader.getImageData(0, 0, width, height).data.filter((_, at) => at % 4 === 1);
  }
}
