// Joins the exam and the room to the page's controls.

import { drawExam, drawReading, grab } from "./drawing.js";
import { callipersOf, DIMENSIONS, Exam, lengthText, scaleOf } from "./exam.js";
import { $, acting, ask, bindControls, complain, form, say, sharpContext } from "./common.js";
import { Panel } from "./panel.js";
import { Room } from "./room.js";
import { listen, mayListen } from "./voice.js";
import { enterAr, mayEnterAr } from "./xr.js";

const VIEWS = Object.keys(DIMENSIONS);
const KEYS = {
  " ": ["freeze"],
  c: ["view", "coronal"],
  t: ["view", "transverse"],
  Enter: ["confirm"],
  Escape: ["cancel"],
  s: ["scale"],
  r: ["save"],
  n: ["pick"],
  ",": ["step", -1],
  ".": ["step", 1],
  ArrowLeft: ["nudge", [-1, 0]],
  ArrowRight: ["nudge", [1, 0]],
  ArrowUp: ["nudge", [0, -1]],
  ArrowDown: ["nudge", [0, 1]],
};

const exam = new Exam();
const room = new Room(encodeURIComponent(new URLSearchParams(location.search).get("room") || "main"), exam, changed);
const stage = $("stage");
/** The last record saved of this kidney, and the shots that it was made from. */
let saved = null;
let changes = 0;
let renderDue = false;
let saving = false;
let session, stopListening, drag;

const actions = {
  freeze: () => (exam.frozen ? actions.resume() : exam.freeze()),
  hold: () => exam.frozen ?? exam.freeze(),
  resume() {
    exam.thaw();
    return room.clip && room.replay();
  },
  view: (view) => exam.setView(view),
  pick: () => (exam.picked = (exam.picked + 1) % (exam.handles.length || 1)),
  nudge(step, event) {
    const handle = exam.handles[exam.picked];
    if (handle) exam.moveHandle(handle.map((value, axis) => value + step[axis] * (event?.shiftKey ? 10 : 1)));
  },
  step: (by) => room.clip && room.seek((exam.reading?.shot.header.frame ?? 0) + by),
  seek: (frame) => room.seek(frame),
  best: (view) => room.seek(room.clip.best_frames[view]),
  reopen: (view) => exam.reopen(view),
  scale: () => exam.startRuler(),
  setScale: () => exam.setScale(10 * $("distance").valueAsNumber),
  cancel: () => (exam.ruler = null),
  confirm() {
    if (exam.ruler) return actions.setScale();
    const before = subjectOfViews();
    if (replacesSaved(exam.reading)) {
      newKidney();
      say("The last kidney is saved, so this view starts a new one.");
    }
    const [dropped] = exam.confirm();
    followPatient(before, subjectOfViews());
    if (dropped) say(`The ${dropped} view was dropped: it was this same frame, or another patient's.`);
    if (room.source?.running) exam.thaw();
  },
  async save() {
    if (saving) return;
    saving = true;
    await saveRecord().finally(() => (saving = false));
  },
  reset() {
    newKidney();
    $("subject").value = "";
  },
  async label() {
    actions.hold();
    const { shot, userScale } = exam.frozen;
    const subject = shot.header.subject ?? $("subject").value;
    const body = form({ subject, mm_per_px: userScale }, { frame: new Blob([shot.packet]) });
    const { image } = await (await ask("cases", { method: "POST", body })).json();
    say("The frame is in the datastore.", { link: { textContent: "Label it", href: `../prompts/?image=${encodeURIComponent(image)}` } });
  },
  open: () => $("file").click(),
  async play(file) {
    say(`Opening ${file.name}`);
    await room.start("file", { body: form({}, { file }) });
    if (!room.source?.problem) say("");
  },
  choose: (source) => (source.startsWith("camera?") ? room.camera(source.slice("camera?".length)) : room.start(source)),
  stop: () => room.stop(),
  async voice() {
    if (stopListening) return stopListening();
    stopListening = await listen(act, (problem) => {
      stopListening = null;
      if (problem) complain(problem);
      changed();
    });
  },
  async ar() {
    if (session) return session.end();
    session = await enterAr(new Panel(exam, panelLines, panelButtons), () => changes, changed);
    session.addEventListener("end", () => {
      session = null;
      changed();
    });
  },
};

const act = acting(actions, changed);

function newKidney() {
  [exam.views, saved, $("side").value] = [{}, null, ""];
}

const subjectOfViews = () => Object.values(exam.views).find(({ shot }) => shot.header.subject)?.shot.header.subject;

/** Whether all views are saved, and this is another frame for one of them. */
function replacesSaved(reading) {
  const isSaved = ({ shot }) => saved?.shots.includes(shot);
  return exam.views[reading?.view] && !isSaved(reading) && Object.values(exam.views).every(isSaved);
}

/** One patient's ID and side must not carry over to frames that may be another's. */
function followPatient(before, after) {
  if (after === before) return;
  if (after || $("subject").value === before) $("subject").value = after ?? "";
  if (before) $("side").value = "";
}

/** It is a new version of the last record if it keeps one of that record's frames. */
async function saveRecord() {
  const entries = Object.entries(exam.views);
  if (!entries.length) throw new Error("Confirm a view first.");
  const each = (value) => Object.fromEntries(entries.map(([name, view]) => [name, value(view)]));
  const shots = entries.map(([, { shot }]) => shot);
  const params = {
    id: shots.some((shot) => saved?.shots.includes(shot)) ? saved.id : null,
    subject: $("subject").value,
    side: $("side").value || null,
    views: each((view) => ({ callipers: callipersOf(view), mm_per_px: view.userScale })),
  };
  const body = form(params, each(({ shot }) => new Blob([shot.packet])));
  const record = await (await ask("records", { method: "POST", body })).json();
  saved = { id: record.id, shots };
  say(`Saved as version ${record.version}.`, { link: { textContent: "Open the record", href: `records/${record.id}/page` } });
  await listRecords();
}

async function listRecords() {
  const records = await (await ask("records?count=6")).json();
  const rows = records.map(({ id, time, subject, side, ellipsoid_volume_ml: volume }) => {
    const when = new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const textContent = [volume && `${volume.toFixed(1)} mL`, subject, side, when].filter(Boolean).join(" · ");
    const row = document.createElement("li");
    row.append(Object.assign(document.createElement("a"), { textContent, href: `records/${id}/page`, target: "_blank" }));
    return row;
  });
  $("records").replaceChildren(...rows);
}

function nextStep() {
  const missing = VIEWS.find((view) => !exam.views[view]);
  if (exam.frozen?.edited) return "Confirm to use these callipers.";
  if (missing) return `Freeze and confirm a ${missing} view.`;
  return exam.volumeMl ? "π/6 × length × width × thickness" : "Both views need a scale. Open one, and set it.";
}

/** Each dimension's name and text. */
function sizes() {
  return VIEWS.flatMap((name) => {
    const view = exam.views[name];
    return DIMENSIONS[name].map((size, at) => [size, view ? lengthText(view.callipers[at], scaleOf(view)) : "–"]);
  });
}

function panelLines() {
  const figures = sizes().map(([size, text]) => `${size[0].toUpperCase()} ${text}`);
  const volume = `${exam.volumeMl?.toFixed(1) ?? "–"} mL`;
  return [[...figures, volume].join("   ·   "), `${room.status}. ${$("message").firstChild?.textContent ?? nextStep()}`];
}

function panelButtons() {
  const button = (text, action, value) => ({ text, on: value && value === exam.reading?.view, press: () => act(action, value) });
  const views = [button("Coronal", "view", "coronal"), button("Transverse", "view", "transverse")];
  return [button(exam.frozen ? "Resume" : "Freeze", "freeze"), ...views, button("Confirm", "confirm"), button("Save", "save"), button("Exit", "ar")];
}

function changed() {
  changes++;
  if (!renderDue) requestAnimationFrame(render);
  renderDue = true;
}

function render() {
  renderDue = false;
  const { reading } = exam;
  if (!session) drawExam(sharpContext(stage), exam, stage.clientWidth, stage.clientHeight);
  $("status").dataset.state = room.status;
  write($("status"), room.status);
  write($("source"), room.source?.name ?? "");
  write($("freeze").firstChild, exam.frozen ? (room.clip ? "Replay" : "Resume") : "Freeze");
  write($("ar"), session ? "Leave AR" : "Enter AR");
  $("voice").ariaPressed = Boolean(stopListening);
  $("empty").hidden = Boolean(reading || room.source?.running);
  $("ruler").hidden = !exam.ruler;
  $("stop").hidden = !room.source?.running;
  for (const id of ["freeze", "confirm", "scale", "label", "as-coronal", "as-transverse"]) $(id).disabled = !reading;
  for (const view of VIEWS) $(`as-${view}`).ariaPressed = reading?.view === view;
  renderClip(reading?.shot.header.frame ?? 0);
  renderResults();
}

function renderClip(frame) {
  const { clip } = room;
  $("clip").hidden = !(clip?.frames > 1);
  if (!clip) return;
  $("position").max = clip.frames - 1;
  if (!$("position").matches(":active")) $("position").value = frame;
  write($("counter"), `${frame + 1} of ${clip.frames}`);
  for (const view of VIEWS) $(`best-${view}`).disabled = clip.best_frames[view] === null;
}

const thumbnails = {};

function renderResults() {
  write($("volume"), exam.volumeMl?.toFixed(1) ?? "–");
  write($("next"), nextStep());
  for (const [size, text] of sizes()) write($(size), text);
  $("save").disabled = !Object.keys(exam.views).length;
  for (const name of VIEWS.filter((view) => thumbnails[view] !== exam.views[view])) {
    const view = (thumbnails[name] = exam.views[name]);
    const canvas = $(name).querySelector("canvas");
    $(name).classList.toggle("confirmed", Boolean(view));
    canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    if (view) drawReading(canvas.getContext("2d"), view, canvas.width, canvas.height);
  }
}

/** Only if it differs, since a screen reader announces each write to an output. */
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

stage.onpointerdown = ({ offsetX, offsetY, pointerId }) => {
  drag = grab(exam, [offsetX, offsetY], stage.clientWidth, stage.clientHeight);
  stage.setPointerCapture(pointerId);
  changed();
};
stage.onpointermove = ({ offsetX, offsetY }) => {
  drag?.([offsetX, offsetY]);
  if (drag) changed();
};
stage.onlostpointercapture = () => (drag = null);
$("position").oninput = ({ target }) => act("seek", target.valueAsNumber);
$("file").onchange = ({ target }) => {
  if (target.files.length) act("play", target.files[0]);
  target.value = "";
};
$("sources").onchange = ({ target }) => {
  act("choose", target.value);
  target.value = "";
  target.blur();
};
$("side").onchange = ({ target }) => target.blur();
$("ruler").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  act("setScale");
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) act("play", event.dataTransfer.files[0]);
};
bindControls(act, KEYS);
new ResizeObserver(changed).observe(stage);
setInterval(changed, 1000);

$("room").value = decodeURIComponent(room.name);
$("voice").hidden = !mayListen;
$("ar").hidden = !(await mayEnterAr());
await Promise.all([room.listSources(), listRecords()]).catch(complain);
