// The label on screen, with its history.

import { checkSameGrid, readNifti, writeNifti } from "./grid.js";

export const SEGMENTATION_ID = "renal";

const UNDO_STEPS = 50;

/**
 * A state is a list of slices and the clicks that led to it. States never change, and share the
 * slices that they have in common, so a stroke costs only the slices that it touched.
 */
export class Drawing {
  #live;
  #planes;
  #header;
  #reversed;
  #states = [];
  #at = -1;
  #saved;
  #touched = new Set();
  /** The files that states came from, so that a run of clicks compresses nothing. */
  #files = new WeakMap();

  /**
   * `imageIds` are the scan's slices, and `labelIds` those of the label that OHIF shows.
   * If `reversed`, the server's files have them in the other order.
   */
  constructor(imageIds, labelIds, reversed) {
    this.#reversed = reversed;
    this.#planes = imageIds.map((id) => cornerstone.metaData.get("imagePlaneModule", id));
    this.#live = labelIds.map((id) => cornerstone.cache.getImage(id).voxelManager.getScalarData());
  }

  get #state() {
    return this.#states[this.#at];
  }

  get clicks() {
    return this.#state?.clicks ?? [];
  }

  get unsaved() {
    return this.#state !== this.#saved || this.#touched.size > 0;
  }

  get canUndo() {
    return this.#at > 0;
  }

  get canRedo() {
    return this.#at < this.#states.length - 1;
  }

  valueAt([i, j, k]) {
    return this.#live[k][j * this.#planes[k].columns + i];
  }

  /** A voxel of the first of `values` that the label holds, on the middle one of its slices. */
  middleOf(values) {
    const middle = (list) => list[list.length >> 1];
    for (const value of values) {
      const k = middle([...this.#live.keys()].filter((at) => this.#live[at].includes(value)));
      if (k === undefined) continue;
      const { columns } = this.#planes[k];
      const filled = [...this.#live[k].keys()].filter((at) => this.#live[k][at] === value);
      const j = Math.floor(middle(filled) / columns);
      return [middle(filled.filter((at) => Math.floor(at / columns) === j)) % columns, j, k];
    }
  }

  /** A file from the server, once it is known to lie on the viewer's slices. */
  async read(file) {
    const volume = await readNifti(file);
    checkSameGrid(this.#otherOrder(this.#planes), volume);
    return { ...volume, slices: this.#otherOrder(volume.slices) };
  }

  async load(file, clicks = []) {
    const { header, slices } = await this.read(file);
    this.#header = header;
    this.#show(slices);
    this.#touched = new Set(slices.keys());
    this.record(clicks);
    this.#files.set(this.#state, file);
  }

  /** Gives a value to the voxels that `visit` calls back with. `record` ends the stroke. */
  paint(value, visit) {
    const [{ columns }, changed] = [this.#planes[0], new Set()];
    visit((i, j, k) => {
      if (this.#live[k][j * columns + i] === value) return;
      this.#live[k][j * columns + i] = value;
      changed.add(k);
    });
    changed.forEach((k) => this.#touched.add(k));
    if (changed.size) render([...changed]);
  }

  /** What is on screen, as a file. */
  async file() {
    this.record();
    const slices = this.#otherOrder(this.#state.slices);
    return this.#files.get(this.#state) ?? writeNifti(this.#header, slices);
  }

  markSaved() {
    this.#saved = this.#state;
  }

  /** Makes what is on screen a step of the history, if it differs from the last. */
  record(clicks = this.clicks) {
    const before = this.#state?.slices ?? [];
    const blank = new Uint8Array(this.#live[0].length);
    const slices = this.#live.map((slice, k) => {
      const old = before[k] ?? blank;
      return this.#touched.has(k) && !sameBytes(slice, old) ? slice.slice() : old;
    });
    this.#touched.clear();
    if (clicks === this.clicks && slices.every((slice, k) => slice === before[k])) return;
    this.#states = [...this.#states.slice(0, this.#at + 1).slice(-UNDO_STEPS), { slices, clicks }];
    this.#at = this.#states.length - 1;
  }

  /** Undoes with -1, and redoes with 1. */
  step(by) {
    this.record();
    if (!this.#states[this.#at + by]) return;
    this.#at += by;
    this.#show(this.#state.slices);
  }

  #otherOrder(slices) {
    return this.#reversed ? slices.toReversed() : slices;
  }

  #show(slices) {
    slices.forEach((slice, k) => this.#live[k].set(slice));
    render([...slices.keys()]);
  }
}

function render(slices) {
  cornerstoneTools.segmentation.triggerSegmentationEvents.triggerSegmentationDataModified(
    SEGMENTATION_ID,
    slices,
  );
}

function sameBytes(a, b) {
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return false;
  return true;
}
