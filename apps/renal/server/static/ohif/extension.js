// Our OHIF extension: which images make up the scan, and how they are laid out.

import { scan } from "./panel.js";
import { TOOL_GROUP } from "./views.js";

export const PROTOCOL = "renal";
export const STACK = "@ohif/extension-default.sopClassHandlerModule.stack";
export const SLICES = "renal.sopClassHandlerModule.slices";

/** The first is the large one. */
const PLANES = [...new Set([scan.plane, "axial", "coronal", "sagittal"])];
const PLACES = [
  { x: 0, y: 0, width: 0.64, height: 1 },
  { x: 0.64, y: 0, width: 0.36, height: 0.5 },
  { x: 0.64, y: 0.5, width: 0.36, height: 0.5 },
];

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
        properties: { rows: 2, columns: 2, layoutOptions: PLACES },
      },
      viewports: PLANES.map((orientation) => ({
        viewportOptions: {
          viewportId: orientation,
          viewportType: "volume",
          orientation,
          toolGroupId: TOOL_GROUP,
          syncGroups: [{ type: "voi", id: "window", source: true, target: true }],
        },
        displaySets: [{ id: "scan", options: { voi: scan.window } }],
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
