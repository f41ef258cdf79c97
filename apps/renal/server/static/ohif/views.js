// OHIF's three views of the scan, spoken to in the scan's voxel indices.

import { Drawing, SEGMENTATION_ID } from "./drawing.js";
import { dot } from "./grid.js";

export const TOOL_GROUP = "mpr";
export const EDIT_TOOL = "RenalEdit";

const LABELMAP = { segmentationId: SEGMENTATION_ID, type: "Labelmap" };

export class Views {
  #services;
  #volume;
  #segments = [];

  /** Resolves once the scan is on screen. */
  static open(services) {
    const views = new Views();
    views.#services = services;
    const service = services.cornerstoneViewportService;
    // A view that remembers being "axial" turns back at each reset, endlessly if it is restored.
    cornerstone.eventTarget.addEventListener(
      cornerstone.Enums.Events.ELEMENT_ENABLED,
      ({ detail }) => {
        delete cornerstone.getEnabledElement(detail.element).viewport.viewportProperties
          .orientation;
      },
    );
    return new Promise((resolve) => {
      // This fires again whenever a view is enlarged or put back.
      service.subscribe(service.EVENTS.VIEWPORT_VOLUMES_CHANGED, ({ viewportInfo }) => {
        const viewport = service.getCornerstoneViewport(viewportInfo.getViewportId());
        views.#volume = cornerstone.cache.getVolume(viewport.getVolumeId());
        views.#align(viewport);
        views.#showLabel(viewport);
        resolve(views);
      });
    });
  }

  get all() {
    const { cornerstoneViewportService: service, viewportGridService: grid } = this.#services;
    return [...grid.getState().viewports.keys()]
      .map((id) => service.getCornerstoneViewport(id))
      .filter((viewport) => viewport?.getActors().length);
  }

  get shape() {
    return this.#volume.dimensions;
  }

  get spacing() {
    return this.#volume.spacing;
  }

  /** Adds an empty label of `segments`, each a name, a value and a colour. */
  async newDrawing({ segments, reversed }) {
    const { segmentationService } = this.#services;
    const { imageIds } = this.#volume;
    const [displaySet] = this.#services.displaySetService.getActiveDisplaySets();
    await segmentationService.createLabelmapForDisplaySet(
      { ...displaySet, imageIds, isDynamicVolume: false },
      {
        segmentationId: SEGMENTATION_ID,
        segments: Object.fromEntries(segments.map(({ name, value }) => [value, { label: name }])),
      },
    );
    this.#segments = segments;
    for (const viewport of this.all) await this.#showLabel(viewport);
    const { Labelmap } = segmentationService.getSegmentation(SEGMENTATION_ID).representationData;
    return new Drawing(imageIds, Labelmap.imageIds, reversed);
  }

  showLabel(shown) {
    const style = { fillAlpha: shown ? 0.3 : 0, outlineWidth: shown ? 1 : 0 };
    this.#services.segmentationService.setStyle({ type: LABELMAP.type }, style);
  }

  toWorld(ijk) {
    return this.#volume.imageData.indexToWorld(ijk, [0, 0, 0]);
  }

  /** A point in a view as fractional indices, on the very slice shown, and that slice's axis. */
  locate(viewportId, world) {
    const { axis, index } = this.sliceOf(this.all.find(({ id }) => id === viewportId));
    return { axis, point: this.#toIndices(world).with(axis, index) };
  }

  /** The voxel axis that a view looks along, and its index on that axis. */
  sliceOf(viewport) {
    const { viewPlaneNormal, focalPoint } = viewport.getCamera();
    const axis = this.#nearestAxis(viewPlaneNormal);
    return { axis, index: Math.round(this.#toIndices(focalPoint)[axis]) };
  }

  planeName(axis) {
    const parts = this.#direction(axis).map(Math.abs);
    return ["Sagittal", "Coronal", "Axial"][parts.indexOf(Math.max(...parts))];
  }

  /** A slice's number as OHIF's corner text counts it. */
  sliceNumber({ axis, index }) {
    const { viewPlaneNormal } =
      cornerstone.CONSTANTS.MPR_CAMERA_VALUES[this.planeName(axis).toLowerCase()];
    return dot(viewPlaneNormal, this.#direction(axis)) > 0 ? index + 1 : this.shape[axis] - index;
  }

  jumpTo({ axis, index }) {
    const point = this.toWorld([0, 0, 0].with(axis, index));
    this.all.find((viewport) => this.sliceOf(viewport).axis === axis)?.jumpToWorld(point);
  }

  #toIndices(world) {
    return this.#volume.imageData.worldToIndex(world, [0, 0, 0]);
  }

  #direction(axis) {
    return [...this.#volume.direction.slice(3 * axis, 3 * axis + 3)];
  }

  #nearestAxis(vector) {
    const parts = [0, 1, 2].map((axis) => Math.abs(dot(this.#direction(axis), vector)));
    return parts.indexOf(Math.max(...parts));
  }

  /** Turns a view of an oblique scan onto its slices, which are what the brush paints. */
  #align(viewport) {
    const snap = (vector) => {
      const direction = this.#direction(this.#nearestAxis(vector));
      return direction.map((part) => part * Math.sign(dot(direction, vector)));
    };
    const camera = viewport.getCamera();
    const [viewPlaneNormal, viewUp] = [camera.viewPlaneNormal, camera.viewUp].map(snap);
    if (dot(viewPlaneNormal, camera.viewPlaneNormal) < 1 - 1e-7) {
      viewport.setOrientation({ viewPlaneNormal, viewUp });
    }
  }

  async #showLabel(viewport) {
    if (!this.#segments.length) return;
    const { segmentationService } = this.#services;
    await segmentationService.addSegmentationRepresentation(viewport.id, LABELMAP);
    for (const { value, colour } of this.#segments) {
      segmentationService.setSegmentColor(viewport.id, SEGMENTATION_ID, value, [...colour, 255]);
    }
  }
}
