// One viewer's exam: the frozen frame, its callipers, and the confirmed views. Each viewer has
// their own, so freezing stops no one else's picture.

import { distance, UserScale } from "./scale.js";

export const DIMENSIONS = { coronal: ["length"], transverse: ["width", "thickness"] };

const MM_PER_PX_RANGE = [0.001, 5];

export const lengthText = (ends, scale) => `${distance(ends, scale).toFixed(scale ? 1 : 0)} ${scale ? "mm" : "px"}`;

export class Exam {
  /** The newest shot. */
  live = null;
  /** A reading that can be edited: { shot, view, callipers, userScale }. */
  frozen = null;
  /** The ends of the ruler, while the scale is being set. */
  ruler = null;
  /** Which of `handles` the keys move. */
  picked = 0;
  views = {};
  #userScale = null;
  #lastRuler = null;

  /** What is on the screen. */
  get reading() {
    return this.frozen ?? (this.live && this.#proposal(this.live));
  }

  /** The points that can be moved. */
  get handles() {
    return this.ruler ?? (this.frozen ? callipersOf(this.frozen).flat() : []);
  }

  get volumeMl() {
    const views = Object.values(this.views);
    if (views.length < 2 || !views.every(scaleOf)) return null;
    const sizes = views.flatMap((view) => callipersOf(view).map((ends) => distance(ends, scaleOf(view))));
    return sizes.reduce((product, size) => product * size, Math.PI / 6000);
  }

  /** Whether a scale was set for this source, and no longer fits it. */
  get scaleIsStale() {
    const { reading } = this;
    return !scaleOf(reading) && this.#userScale?.header.source === reading.shot.header.source;
  }

  show(shot) {
    const old = this.live;
    this.live = shot;
    if (old && !old.kept) old.picture.close();
  }

  freeze(shot = this.live) {
    if (!shot) throw new Error("There is no frame to freeze.");
    shot.kept = true;
    const [width, height] = shot.header.size;
    const cross = [[[0.3, 0.5], [0.7, 0.5]], [[0.5, 0.35], [0.5, 0.65]]];
    const byHand = cross.map((ends) => ends.map(([x, y]) => [x * width, y * height]));
    const proposal = this.#proposal(shot);
    this.#edit({ ...proposal, callipers: proposal.callipers ?? byHand });
  }

  thaw() {
    this.frozen = this.ruler = null;
  }

  reopen(view) {
    if (this.views[view]) this.#edit({ ...this.views[view], edited: true });
  }

  setView(view) {
    Object.assign(this.#held(), { view, edited: true });
    this.picked = 0;
  }

  moveHandle(to) {
    const handle = this.handles[this.picked];
    if (!handle) return;
    const { size } = this.frozen.shot.header;
    for (const axis of [0, 1]) handle[axis] = Math.min(Math.max(to[axis], -0.5), size[axis] - 0.5);
    this.frozen.edited = true;
  }

  /** Returns the names of views that were dropped, being of another patient or this same frame. */
  confirm() {
    const reading = this.#held();
    const { subject, source, frame } = reading.shot.header;
    const clashes = ({ shot: { header } }) =>
      (subject && header.subject && subject !== header.subject) || (header.source === source && header.frame === frame);
    const dropped = Object.keys(this.views).filter((view) => view !== reading.view && clashes(this.views[view]));
    for (const view of dropped) delete this.views[view];
    reading.edited = false;
    this.views[reading.view] = copyOf(reading);
    return dropped;
  }

  startRuler() {
    const [width, height] = this.#held().shot.header.size;
    const fits = this.#lastRuler?.every(([x, y]) => x < width && y < height);
    this.ruler = fits ? this.#lastRuler : [[0.95 * width, 0.2 * height], [0.95 * width, 0.6 * height]];
    this.picked = 0;
  }

  setScale(millimetres) {
    const scale = new UserScale(this.frozen.shot, this.ruler, millimetres);
    if (!scale.mmPerPx.every((side) => side >= MM_PER_PX_RANGE[0] && side <= MM_PER_PX_RANGE[1])) {
      throw new Error("No scanner has that scale. Check the ruler's ends, and that the distance is in cm.");
    }
    this.#userScale = scale;
    this.#lastRuler = this.ruler;
    this.ruler = null;
    for (const reading of [this.frozen, ...Object.values(this.views)]) {
      const open = reading.shot === this.frozen.shot || !scaleOf(reading);
      if (open && scale.holdsFor(reading.shot)) reading.userScale = scale.mmPerPx;
    }
  }

  #held() {
    if (!this.frozen) this.freeze();
    return this.frozen;
  }

  #edit(reading) {
    Object.assign(this, { frozen: copyOf(reading), ruler: null, picked: 0 });
  }

  #proposal(shot) {
    const { view = "coronal", callipers } = shot.header.kidney ?? {};
    const userScale = this.#userScale?.holdsFor(shot) ? this.#userScale.mmPerPx : null;
    return { shot, view, callipers, userScale };
  }
}

export const scaleOf = (reading) => reading.userScale ?? reading.shot.header.mm_per_px;

/** Those that the reading's view uses. */
export const callipersOf = ({ callipers, view }) => callipers?.slice(0, DIMENSIONS[view].length) ?? [];

const copyOf = (reading) => ({ ...reading, callipers: structuredClone(reading.callipers) });
