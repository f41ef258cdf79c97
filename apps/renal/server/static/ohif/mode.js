// Our OHIF mode: one series in three views, with its toolbar and mouse tools.

import { drag, press, scan, showFault, start } from "./panel.js";
import { PROTOCOL, SLICES, STACK } from "./extension.js";
import { EDIT_TOOL, TOOL_GROUP, Views } from "./views.js";

const HOTKEYS = {
  up: ["previousImage", "Previous slice"],
  down: ["nextImage", "Next slice"],
  "+": ["scaleUpViewport", "Zoom in"],
  "-": ["scaleDownViewport", "Zoom out"],
  "=": ["fitViewportToWindow", "Zoom to fit"],
};
const TOOLBAR = {
  WindowLevel: ["tool-window-level", "Window"],
  Pan: ["tool-move", "Pan"],
  Zoom: ["tool-zoom", "Zoom"],
  Crosshairs: ["tool-crosshair", "Crosshairs"],
};

/** OHIF's own corner text adds an instance number that is wrong for a reversed series. */
const SLICE_NUMBER = {
  id: "cornerstoneOverlayBottomRight",
  items: [{ contentF: ({ imageSliceData: at }) => `${at.imageIndex + 1}/${at.numberOfSlices}` }],
};

/** The one tool behind the panel's brush, eraser and clicks. */
class EditTool extends cornerstoneTools.BaseTool {
  static toolName = EDIT_TOOL;

  constructor(props) {
    super(props, { supportedInteractionTypes: ["Mouse"] });
  }

  preMouseDownCallback({ detail: { viewportId, currentPoints } }) {
    press(viewportId, currentPoints.world);
    return true;
  }

  mouseDragCallback({ detail: { viewportId, currentPoints } }) {
    drag(viewportId, currentPoints.world);
  }
}

function addTools({ toolGroupService, toolbarService }) {
  const { Primary, Auxiliary, Secondary, Wheel } = cornerstoneTools.Enums.MouseBindings;
  const bound = (toolName, mouseButton) => ({ toolName, bindings: [{ mouseButton }] });
  cornerstoneTools.addTool(EditTool);
  toolGroupService.createToolGroupAndAddTools(TOOL_GROUP, {
    active: [
      bound("WindowLevel", Primary),
      bound("Pan", Auxiliary),
      bound("Zoom", Secondary),
      bound("StackScroll", Wheel),
    ],
    passive: [{ toolName: EDIT_TOOL }],
    disabled: [
      {
        toolName: "Crosshairs",
        configuration: {
          disableOnPassive: true,
          getReferenceLineColor: () => "#5acce6",
          // Views stay on the scan's own slices.
          getReferenceLineDraggableRotatable: () => false,
          getReferenceLineSlabThicknessControlsOn: () => false,
        },
      },
    ],
  });
  toolbarService.addButtons(
    Object.entries(TOOLBAR).map(([id, [icon, label]]) => ({
      id,
      uiType: "ohif.radioGroup",
      props: {
        icon,
        label,
        commands: "setToolActiveToolbar",
        evaluate: "evaluate.cornerstoneTool",
      },
    })),
  );
  toolbarService.createButtonSection("primary", Object.keys(TOOLBAR));
}

export default {
  id: "renal",
  routeName: "open",
  extensions: { "/ohif/renal/extension.js": "*" },
  sopClassHandlers: [SLICES],
  hangingProtocol: PROTOCOL,
  hotkeys: Object.entries(HOTKEYS).map(([key, [commandName, label]]) => ({
    commandName,
    label,
    keys: [key],
  })),
  routes: [
    {
      layoutTemplate: () => ({
        id: "@ohif/extension-default.layoutTemplateModule.viewerLayout",
        props: {
          viewports: [
            {
              namespace: "@ohif/extension-cornerstone.viewportModule.cornerstone",
              displaySetsToDisplay: [STACK],
            },
          ],
        },
      }),
    },
  ],

  /** The address names only the scan, so the series shown is always the one that is labelled. */
  onModeInit({ query }) {
    for (const key of [...query.keys()]) query.delete(key);
    query.set("StudyInstanceUIDs", scan.study);
    query.set("SeriesInstanceUIDs", scan.series);
  },

  onModeEnter({ servicesManager: { services }, commandsManager }) {
    addTools(services);
    services.customizationService.addModeCustomizations([SLICE_NUMBER]);
    Views.open(services).then((views) => start(views, commandsManager));
  },

  onSetupRouteComplete({ servicesManager: { services } }) {
    const shown = services.displaySetService.getActiveDisplaySets();
    if (!shown.some(({ SOPClassHandlerId }) => SOPClassHandlerId === STACK)) {
      showFault("No images of this scan arrived.");
    }
  },
};
