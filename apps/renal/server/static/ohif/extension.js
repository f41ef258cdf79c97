// Our OHIF extension: which images make up the scan, and how they are laid out.

import { scan } from "./panel.js";
import { TOOL_GROUP } from "./views.js";

export const PROTOCOL = "renal";
export const STACK = "@ohif/extension-default.sopClassHandlerModule.stack";
export const SLICES = "renal.sopClassHandlerModule.slices";

const PLANES = {
  axial: { x: 0, y: 0, width: 0.64, height: 1 },
  coronal: { x: 0.64, y: 0, width: 0.36, height: 0.5 },
  sagittal: { x: 0.64, y: 0.5, width: 0.36, height: 0.5 },
};
const SOFT_TISSUE = { windowWidth: 400, windowCenter: 50 };

const protocol = {
  id: PROTOCOL,
  protocolMatchingRules: [],
  displaySetSelectors: {
    scan: {
      seriesMatchingRules: [
        { attribute: "SOPClassHandlerId", constraint: { equals: STACK }, required: true },
      ],
    },
  },
  stages: [
    {
      viewportStructure: {
        layoutType: "grid",
        properties: { rows: 2, columns: 2, layoutOptions: Object.values(PLANES) },
      },
      viewports: Object.keys(PLANES).map((orientation) => ({
        viewportOptions: {
          viewportId: orientation,
          viewportType: "volume",
          orientation,
          toolGroupId: TOOL_GROUP,
          syncGroups: [{ type: "voi", id: "window", source: true, target: true }],
        },
        displaySets: [{ id: "scan", options: { voi: SOFT_TISSUE } }],
      })),
    },
  ],
};

export default {
  id: "renal",

  getHangingProtocolModule: () => [{ name: PROTOCOL, protocol }],

  /** Keeps the scan's own slices: its series may also hold a scout or another phase. */
  getSopClassHandlerModule({ extensionManager }) {
    const stack = extensionManager.getModuleEntry(STACK);
    const own = new Set(scan.instances);
    const getDisplaySetsFromSeries = (instances) => {
      const slices = instances.filter(({ SOPInstanceUID }) => own.has(SOPInstanceUID));
      return slices.length ? stack.getDisplaySetsFromSeries(slices) : [];
    };
    return [{ name: "slices", sopClassUids: stack.sopClassUids, getDisplaySetsFromSeries }];
  },
};
