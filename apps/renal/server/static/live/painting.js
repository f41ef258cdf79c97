// A label being made: one value a pixel, with undo.

export const IGNORED = 255;

const UNDO_STEPS = 20;
const OPACITY = 100;

export class Painting {
  /** How many changes have been made, and how many of them the server has. */
  edits = 0;
  savedEdits = 0;
  #earlier = [];

  constructor({ width, height }, colours) {
    Object.assign(this, { width, height, colours, values: new Uint8Array(width * height) });
    this.overlay = new OffscreenCanvas(width, height);
  }

  get unsaved() {
    return this.edits !== this.savedEdits;
  }

  /** Call before each change that one undo should take back. */
  remember() {
    this.#earlier = [...this.#earlier.slice(1 - UNDO_STEPS), this.values.slice()];
    this.edits++;
  }

  undo() {
    if (!this.#earlier.length) return;
    this.replace(this.#earlier.pop());
    this.edits++;
  }

  replace(values) {
    this.values = values.map((value) => (value === IGNORED ? 0 : value));
    this.#tint();
  }

  /** Classes nest in a kidney: the parenchyma's mask spares the central complex within it. */
  addNested(mask, value) {
    this.replace(this.values.map((old, at) => (mask[at] ? Math.max(old, value) : old)));
  }

  /** A line is left where it meets another of its class, so that the two are counted apart. */
  addApart(mask, value) {
    const { values, width } = this;
    const around = [-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1];
    const holds = (at, step) => values[at + step] === value && Math.abs(((at + step) % width) - (at % width)) <= 1;
    const meets = (at) => values[at] !== value && around.some((step) => holds(at, step));
    this.replace(values.map((old, at) => (mask[at] ? (meets(at) ? 0 : value) : old)));
  }

  stroke(from, to, radius, value) {
    const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    const [[left, right], [top, bottom]] = [this.width, this.height].map((size, axis) => [
      Math.max(Math.floor(Math.min(from[axis], to[axis]) - radius), 0),
      Math.min(Math.ceil(Math.max(from[axis], to[axis]) + radius), size),
    ]);
    for (let row = top; row < bottom; row++) {
      for (let column = left; column < right; column++) {
        const [x, y] = [column + 0.5 - from[0], row + 0.5 - from[1]];
        const along = Math.min(Math.max((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0), 1);
        if (Math.hypot(x - along * dx, y - along * dy) <= radius) this.values[row * this.width + column] = value;
      }
    }
    if (left < right && top < bottom) this.#tint(left, top, right - left, bottom - top);
  }

  /** A canvas that shows a mask in one colour. */
  tinted(mask, colour) {
    const image = new ImageData(this.width, this.height);
    const pixel = [...colour, 1.5 * OPACITY];
    mask.forEach((inside, at) => inside && image.data.set(pixel, 4 * at));
    const canvas = new OffscreenCanvas(this.width, this.height);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  #tint(left = 0, top = 0, width = this.width, height = this.height) {
    const image = new ImageData(width, height);
    for (let at = 0; at < width * height; at++) {
      const colour = this.colours[this.values[(top + Math.floor(at / width)) * this.width + left + (at % width)]];
      if (!colour) continue;
      image.data.set(colour, 4 * at);
      image.data[4 * at + 3] = OPACITY;
    }
    this.overlay.getContext("2d").putImageData(image, left, top);
  }
}
