// OHIF reads this as it starts.
window.PUBLIC_URL = "/ohif/";
window.browserImportFunction = (address) => import(address);

window.config = async () => {
  // OHIF's own modes hold a SEG export that fails silently, so only ours is loaded.
  window.modes.length = 0;
  window.extensions.splice(0, Infinity, "@ohif/extension-default", "@ohif/extension-cornerstone");
  const { scan, showFault } = await import("./panel.js");
  addEventListener("unhandledrejection", ({ reason }) =>
    showFault(`The viewer failed: ${reason?.message}.`),
  );
  return {
    routerBasename: "/ohif/",
    extensions: [],
    modes: ["/ohif/renal/mode.js"],
    activateViewportBeforeInteraction: false,
    showStudyList: false,
    showLoadingIndicator: true,
    showPatientInfo: "visible",
    investigationalUseDialog: { option: "never" },
    strictZSpacingForVolumeViewport: true,
    maxNumberOfWebWorkers: 3,
    httpErrorHandler: () => showFault("Part of the scan did not load."),
    defaultDataSourceName: "archive",
    dataSources: [
      {
        namespace: "@ohif/extension-default.dataSourcesModule.dicomweb",
        sourceName: "archive",
        configuration: {
          name: "archive",
          qidoRoot: scan.root,
          wadoRoot: scan.root,
          imageRendering: "wadors",
          thumbnailRendering: "wadors",
          enableStudyLazyLoad: true,
          bulkDataURI: { enabled: false },
        },
      },
    ],
  };
};
