// The side panel: opens the case's label, drives the tools, and submits.

import { isInside, sweep } from "./brush.js";
import { make, measurementTables } from "./measurements.js";
import { drawOverlay } from "./overlay.js";
import { Case } from "./server.js";
import { EDIT_TOOL } from "./views.js";

const BRUSHES = ["paint", "erase"];
const FIRST_SHOWN = ["tumor", "cyst", "kidney_right", "kidney_left", "liver"];
const PENDING_POLL_MS = 2000;
const LEASE_RENEWAL_MS = 60_000;

const $ = (id) => document.getElementById(`renal-${id}`);
const controls = $("controls").elements;

export const scan = JSON.parse($("panel").dataset.scan);
const server = new Case(scan);
const valueOf = (name) => scan.segments.find((segment) => segment.name === name)?.value;
/** The viewer's indices as the server's, or back: a mirrored grid's slices are shown in reverse. */
const otherOrder = ([i, j, k]) => [i, j, scan.reversed ? views.shape[2] - 1 - k : k];

let views, commands, doubt;
/** The label is `blank` until the server's has been loaded into it, and then the `drawing`. */
let blank, drawing;
let final = null;
/** Where the brush last was, during a stroke. */
let strokeEnd = null;
let busy = true;
let mayLeave = false;

/** A fault in OHIF itself, which stays on screen. */
export function showFault(cause) {
  $("fault").textContent = `${cause} Reload the page.`;
}

/** Shows why an action failed. The drawing stays as it is. */
function fail(error, retry) {
  const loggedOut = error.status === 401;
  $("cause").textContent = loggedOut ? "You are logged out. Your drawing is kept." : error.message;
  $("login").hidden = !loggedOut;
  $("retry").onclick = retry;
  $("problem").hidden = false;
}

export async function start(openViews, commandsManager) {
  [views, commands] = [openViews, commandsManager];
  await attempt("Opening the label…", openLabel);
}

/** Runs one action at a time. Meanwhile nothing can be drawn that its result would overwrite. */
async function attempt(message, action) {
  $("problem").hidden = true;
  $("progress").textContent = message;
  busy = true;
  refresh();
  try {
    await action();
  } catch (error) {
    fail(error, () => attempt(message, action));
  }
  busy = false;
  refresh();
}

function refresh() {
  document.body.classList.toggle("renal-busy", busy);
  $("progress").hidden = !busy;
  $("editing").disabled = $("submit").disabled = busy || !drawing;
  $("next").disabled = $("skip").disabled = busy;
  $("undo").disabled = !drawing?.canUndo;
  $("redo").disabled = !drawing?.canRedo;
  $("result").classList.toggle("outdated", Boolean(drawing?.unsaved));
  const [state, words] = describeState();
  $("state").dataset.state = state;
  $("state").textContent = words;
  if (drawing) views.all.forEach(redraw);
}

function describeState() {
  if (!drawing) return ["none", ""];
  if (drawing.unsaved) return ["unsaved", "Changes not submitted"];
  if (!final) return ["draft", "The model's draft, not submitted"];
  if (!final.pending) return ["archived", `In the ${scan.place}, by ${final.client_id}`];
  const cause = final.problem ? `: ${final.problem}` : "";
  return ["pending", `Saved, not yet in the ${scan.place}${cause}`];
}

function redraw(viewport) {
  const clicks = drawing.clicks.filter(({ name }) => name === controls.segment.value);
  drawOverlay(views, viewport, clicks, controls.doubt.checked ? doubt : null);
}

async function openLabel() {
  blank ??= await views.newDrawing(scan);
  final = await server.finalInfo();
  await hold();
  const { file, figures } = final ? await finalLabel() : await server.draft();
  await blank.load(file);
  drawing = blank;
  drawing.markSaved();
  final ? showResult(figures) : showDoubtfulSlices(figures);
  drawing
    .middleOf(FIRST_SHOWN.map(valueOf).filter(Boolean))
    ?.forEach((index, axis) => views.jumpTo({ axis, index }));
  listen();
}

async function hold() {
  const other = final ? null : await server.hold();
  $("holder").textContent = other ? `${other} is working on this case too.` : "";
}

async function finalLabel() {
  const [file, figures] = await Promise.all([
    server.finalLabel(final.version),
    server.measurements(final.version),
  ]);
  return { file, figures };
}

async function restart() {
  const { file, figures } = await server.draft();
  await drawing.load(file);
  showDoubtfulSlices(figures);
}

function showDoubtfulSlices({ doubtful_slices: slices }) {
  const shown = (slices ?? []).map(({ axis, index }) => ({
    axis,
    index: otherOrder([index, index, index])[axis],
  }));
  const buttons = shown.map((slice) =>
    Object.assign(make("button", `${views.planeName(slice.axis)} ${views.sliceNumber(slice)}`), {
      type: "button",
      onclick: () => views.jumpTo(slice),
    }),
  );
  $("doubtful").replaceChildren(...buttons);
}

function showResult(measurements) {
  $("tables").replaceChildren(...measurementTables(measurements));
  $("result").hidden = false;
}

async function submit() {
  const { measurements, version, pending } = await server.submit(await drawing.file());
  drawing.markSaved();
  final = { version, pending, client_id: "you" };
  showResult(measurements);
  $("result").scrollIntoView({ block: "nearest" });
}

async function followPending() {
  const watched = final;
  if (!watched?.pending) return;
  const latest = await server.finalInfo().catch(() => null);
  if (latest) Object.assign(watched, { pending: latest.pending, problem: latest.problem });
  refresh();
}

export function press(viewportId, world) {
  if (busy || !drawing) return;
  const { point } = views.locate(viewportId, world);
  if (BRUSHES.includes(controls.tool.value)) {
    strokeEnd = point;
    drag(viewportId, world);
  } else {
    correct(point.map(Math.round), controls.tool.value === "add");
  }
}

export function drag(viewportId, world) {
  if (busy || !strokeEnd) return;
  const { axis, point } = views.locate(viewportId, world);
  const line = [strokeEnd.with(axis, point[axis]), point];
  const brush = {
    radiusMm: controls.radius.valueAsNumber,
    flatAxis: controls.ball.checked ? null : axis,
  };
  const value = controls.tool.value === "erase" ? 0 : valueOf(controls.segment.value);
  drawing.paint(value, (paint) => sweep(line, brush, views, paint));
  strokeEnd = point;
}

function release() {
  strokeEnd = null;
  drawing.record();
  refresh();
}

function showBrush({ target, clientX, clientY }) {
  const viewport = views.all.find(({ element }) => element.contains(target));
  $("brush").hidden = !viewport || !BRUSHES.includes(controls.tool.value);
  if (!viewport) return;
  const pixels =
    (controls.radius.value * viewport.element.clientHeight) / viewport.getCamera().parallelScale;
  const { colour } = scan.segments.find(({ name }) => name === controls.segment.value);
  const color = controls.tool.value === "erase" ? "white" : `rgb(${colour})`;
  Object.assign($("brush").style, {
    left: `${clientX}px`,
    top: `${clientY}px`,
    width: `${pixels}px`,
    color,
  });
}

function correct(ijk, adds) {
  if (!isInside(ijk, views.shape)) return;
  const name = controls.segment.value;
  attempt("Correcting…", async () => {
    // The server enforces every click, so those that a stroke or this click overrules are dropped.
    const stands = (click) =>
      (drawing.valueAt(click.ijk) === valueOf(click.name)) === click.adds &&
      `${click.ijk}` !== `${ijk}`;
    const clicks = [...drawing.clicks.filter(stands), { name, ijk, adds }];
    const own = clicks
      .filter((click) => click.name === name)
      .map((click) => ({ ...click, ijk: otherOrder(click.ijk) }));
    await drawing.load(await server.corrected(await drawing.file(), name, own), clicks);
  });
}

/** Goes to the next case after `first`, unless the user would rather keep their changes. */
function leave(first = () => {}) {
  if (drawing?.unsaved && !confirm("Your changes are not submitted. Leave them?")) return;
  attempt("Finding the next case…", async () => {
    await first();
    mayLeave = true;
    location.assign("/ohif/");
  });
}

function applyTools() {
  if (controls.tool.value) commands.run("setToolActiveToolbar", { toolName: EDIT_TOOL });
  $("radius").textContent = `${controls.radius.value} mm`;
  views.showLabel(controls.shown.checked);
  refresh();
}

function step(by) {
  drawing.step(by);
  refresh();
}

function onKey(event) {
  if (event.target.type === "text" || strokeEnd || event.altKey || busy) return;
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    if (key === "z") step(event.shiftKey ? 1 : -1);
  } else if (key === "[" || key === "]") {
    controls.radius.stepUp(key === "]" ? 2 : -2);
    applyTools();
  } else {
    $("controls")
      .querySelector(`[data-key="${CSS.escape(key)}"]`)
      ?.click();
  }
}

function listen() {
  const { MOUSE_UP, MOUSE_CLICK, TOOL_ACTIVATED } = cornerstoneTools.Enums.Events;
  // Cornerstone's events do not bubble, so they are caught on their way down.
  const capture = (type, listener) => document.addEventListener(type, listener, true);
  for (const type of [MOUSE_UP, MOUSE_CLICK]) capture(type, release);
  capture(cornerstone.Enums.Events.IMAGE_RENDERED, ({ detail }) => {
    views.all.filter(({ id }) => id === detail.viewportId).forEach(redraw);
  });
  cornerstone.eventTarget.addEventListener(TOOL_ACTIVATED, ({ detail }) => {
    if (detail.toolName !== EDIT_TOOL) controls.tool.forEach((radio) => (radio.checked = false));
  });
  capture("pointermove", showBrush);
  document.addEventListener("keydown", onKey);
  $("controls").oninput = applyTools;
  setInterval(followPending, PENDING_POLL_MS);
  setInterval(() => drawing.unsaved && hold().catch(console.warn), LEASE_RENEWAL_MS);
  applyTools();
}

controls.doubt.onchange = () => {
  if (doubt || !controls.doubt.checked) return;
  controls.doubt.checked = false;
  attempt("Mapping the uncertainty…", async () => {
    doubt = await drawing.read(await server.uncertainty());
    controls.doubt.checked = true;
  });
};
// After a mouse click, the arrow keys must move through the slices and not through the structures.
$("panel").onclick = ({ detail: clickCount }) =>
  clickCount && setTimeout(() => document.activeElement.blur());
$("undo").onclick = () => step(-1);
$("redo").onclick = () => step(1);
$("restart").onclick = () => attempt("Segmenting…", restart);
$("submit").onclick = () => attempt("Submitting…", submit);
$("next").onclick = () => leave();
$("skip").onclick = () => {
  const reason = prompt("Why should this case be skipped?")?.trim();
  if (reason) leave(() => server.skip(reason));
};
addEventListener("beforeunload", (event) => {
  if (drawing?.unsaved && !mayLeave) event.preventDefault();
  mayLeave = false;
});
for (const { name, colour } of scan.segments)
  $(`swatch-${name}`).style.background = `rgb(${colour})`;
