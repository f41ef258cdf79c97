// The labelling page: prompt SAM, keep its mask as a class, touch it up, and submit.

import { $, acting, ask, bindControls, complain, form, say, sharpContext } from "./common.js";
import { IGNORED, Painting } from "./painting.js";

const CLICK_PX = 5;
const MAX_ZOOM = 16;
const LEASE_RENEWAL_MS = 60_000;

const scan = JSON.parse(document.body.dataset.case);
const query = `image=${encodeURIComponent(scan.image)}`;
const colours = Object.fromEntries(scan.classes.map(({ idx, colour }) => [idx, colour]));
const stage = $("stage");
const noPrompt = () => ({ box: null, inside: [], outside: [] });
const bitmapAt = async (address, options) => createImageBitmap(await (await ask(address, options)).blob());
const post = (body) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

let picture = await bitmapAt(`picture?${query}`);
const painting = new Painting(picture, colours);
let [tool, value, prompt, zoom, centre] = ["prompt", 1, noPrompt(), 1, [picture.width / 2, picture.height / 2]];
/** SAM's answer to `prompt`, and the drag that is under way. */
let offer, drag;

const actions = {
  tool: (name) => (tool = name),
  pick: (picked) => (value = Number(picked)),
  undo: () => painting.undo(),
  drop: () => ([prompt, offer] = [noPrompt(), null]),
  keep() {
    if (!offer) return;
    painting.remember();
    painting[scan.tile ? "addApart" : "addNested"](offer.mask, value);
    actions.drop();
  },
  async prompt(change) {
    const before = prompt;
    const asked = (prompt = { ...prompt, ...change });
    const answer = await bitmapAt(`mask?${query}`, post(asked)).catch((error) => {
      if (asked === prompt) prompt = before;
      throw error;
    });
    if (asked !== prompt) return;
    const context = new OffscreenCanvas(answer.width, answer.height).getContext("2d", { willReadFrequently: true });
    context.drawImage(answer, 0, 0);
    const mask = context.getImageData(0, 0, answer.width, answer.height).data.filter((_, at) => at % 4 === 0);
    offer = { mask, overlay: painting.tinted(mask, [255, 255, 255]) };
  },
  async start(from) {
    const values = new Uint8Array(await (await ask(`label?${query}&start=${from}`)).arrayBuffer());
    if (from === "model") painting.remember();
    painting.replace(values);
  },
  async submit(extent) {
    if (offer) throw new Error("Keep or drop the white mask first.");
    const empty = !painting.values.some(Boolean);
    if (empty && scan.tile) throw new Error("Nothing is marked.");
    if (empty && !confirm("Nothing is marked. Submit this as a frame with no kidney?")) return;
    const values = extent === "some" ? painting.values.map((old) => old || IGNORED) : painting.values;
    const label_info = scan.classes.map(({ name, idx }) => ({ name, idx }));
    const body = form({ label_info }, { label: new File([values], "label.bin") });
    const { edits } = painting;
    const { version } = await (await ask(`../datastore/label?${query}`, { method: "PUT", body })).json();
    painting.savedEdits = edits;
    say(`Saved as the final label, version ${version}.`);
  },
  async next() {
    const { id } = await (await ask(`../activelearning/${scan.strategy}`, post({ model: scan.model }))).json();
    if (id && id !== scan.image) open(id);
    else say(id ? "This is the next case. Submit it, or skip it in the worklist." : "No other case is waiting.");
  },
  async frame(at) {
    const next = await bitmapAt(`picture?${query}&frame=${at}`);
    if (at === $("position").value) picture = next;
  },
  async cut() {
    open((await (await ask(`cut?${query}&frame=${$("position").value}`, post({}))).json()).image);
  },
};

const open = (id) => location.assign(`?image=${encodeURIComponent(id)}`);
const act = acting(actions, render);

/** Screen pixels to a picture's pixel. */
const step = () => zoom * Math.min(stage.clientWidth / picture.width, stage.clientHeight / picture.height);

function placeOf({ offsetX, offsetY }) {
  return [offsetX - stage.clientWidth / 2, offsetY - stage.clientHeight / 2].map((away, axis) => centre[axis] + away / step());
}

const within = (point) => point.map((place, axis) => Math.min(Math.max(place, 0), axis ? picture.height : picture.width));

function boxOf({ from, to }) {
  const [[x0, y0], [x1, y1]] = [from, to].map(within);
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

function render() {
  const context = sharpContext(stage);
  context.clearRect(0, 0, stage.clientWidth, stage.clientHeight);
  context.transform(step(), 0, 0, step(), stage.clientWidth / 2 - step() * centre[0], stage.clientHeight / 2 - step() * centre[1]);
  for (const layer of [picture, painting.overlay, offer?.overlay]) if (layer) context.drawImage(layer, 0, 0);
  const box = drag && tool === "prompt" ? boxOf(drag) : prompt.box;
  Object.assign(context, { strokeStyle: "#ffc857", lineWidth: 2 / step() });
  if (box) context.strokeRect(box[0], box[1], box[2] - box[0], box[3] - box[1]);
  for (const [kind, colour] of [["inside", "#3ddc97"], ["outside", "#ff5252"]]) {
    context.fillStyle = colour;
    for (const [x, y] of prompt[kind]) context.fillRect(x - 4 / step(), y - 4 / step(), 8 / step(), 8 / step());
  }
  for (const button of document.querySelectorAll("[data-do=tool], [data-do=pick]")) {
    button.ariaPressed = [tool, `${value}`].includes(button.dataset.with);
  }
  for (const button of document.querySelectorAll("#keep, #drop")) button.disabled = !offer;
}

function follow(event) {
  if (!drag) return;
  const to = placeOf(event);
  if (tool !== "prompt") painting.stroke(drag.to, to, $("radius").value / step(), tool === "brush" ? value : 0);
  drag.to = to;
  render();
}

function finish({ shiftKey }) {
  const done = drag;
  drag = null;
  if (!done || tool !== "prompt") return;
  const [left, top, right, bottom] = boxOf(done);
  const kind = shiftKey ? "outside" : "inside";
  const isBox = Math.min(right - left, bottom - top) * step() > CLICK_PX;
  act("prompt", isBox ? { ...noPrompt(), box: boxOf(done) } : { [kind]: [...prompt[kind], within(done.to)] });
}

async function hold() {
  const { holder, yours } = await (await ask(`../activelearning/hold?${query}`, post({}))).json();
  if (holder && !yours) say(`${holder} is working on this case.`, { problem: true });
}

async function startLabelling() {
  if (scan.labelled) await act("start", "final");
  stage.onpointerdown = (event) => {
    if (event.button) return;
    stage.setPointerCapture(event.pointerId);
    drag = { from: placeOf(event), to: placeOf(event) };
    if (tool !== "prompt") painting.remember();
    follow(event);
  };
  Object.assign(stage, { onpointermove: follow, onpointerup: finish, onpointercancel: () => (drag = null) });
  for (const button of document.querySelectorAll(".class")) {
    button.firstChild.style.background = `rgb(${colours[button.dataset.with]})`;
  }
  if (!scan.labelled) hold().catch(complain);
  setInterval(() => painting.unsaved && hold().catch(complain), LEASE_RENEWAL_MS);
  $("sam").textContent = "SAM is reading the picture, which can take a minute. The brush works meanwhile.";
  $("sam").textContent = await ask(`prepare?${query}`, post({})).then(
    () => "SAM is ready.",
    ({ message }) => `Only the brush works: ${message}`,
  );
}

stage.onwheel = (event) => {
  event.preventDefault();
  const [under, before] = [placeOf(event), zoom];
  zoom = Math.min(Math.max(zoom * Math.exp(-event.deltaY / 400), 1), MAX_ZOOM);
  centre = within(under.map((place, axis) => place + ((centre[axis] - place) * before) / zoom));
  if (zoom === 1) centre = [picture.width / 2, picture.height / 2];
  render();
};
addEventListener("beforeunload", (event) => painting.unsaved && event.preventDefault());
new ResizeObserver(render).observe(stage);
bindControls(act, {
  ...Object.fromEntries(scan.classes.map(({ idx }) => [idx, ["pick", idx]])),
  p: ["tool", "prompt"],
  b: ["tool", "brush"],
  e: ["tool", "eraser"],
  z: ["undo"],
  Enter: ["keep"],
  Escape: ["drop"],
});
if (scan.frames > 1) $("position").oninput = ({ target }) => act("frame", target.value);
else await startLabelling();
