// What both pages do: ask the server, tell the user, and bind their controls.

/** A reply, or an error that gives the server's reason. */
export async function ask(address, options) {
  const reply = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({}));
  throw new Error(detail ?? `The server answered ${reply.status}.`);
}

/** A multipart form with `params` as JSON, and files by field name. */
export function form(params, files) {
  const body = new FormData();
  body.set("params", JSON.stringify(params));
  for (const [name, file] of Object.entries(files)) body.set(name, file);
  return body;
}

export const $ = (id) => document.getElementById(id);

/** Shows a line over the picture, until the next. An empty one hides it. */
export function say(text, { problem = false, link } = {}) {
  const line = Object.assign($("message"), { textContent: text, hidden: !text });
  line.classList.toggle("problem", problem);
  if (link) line.append(" ", Object.assign(document.createElement("a"), link, { target: "_blank" }));
}

export const complain = (error) => say(error.message, { problem: true });

/** A function that runs an action by its name, shows its failure, and calls `changed`. */
export function acting(actions, changed) {
  return async (name, ...values) => {
    say("");
    try {
      const done = actions[name](...values);
      changed();
      await done;
    } catch (error) {
      complain(error);
    }
    changed();
  };
}

/** Buttons name their action in `data-do`, and `keys` maps a key to an action and its argument. */
export function bindControls(act, keys) {
  document.addEventListener("click", ({ target, detail }) => {
    const button = target.closest("[data-do]");
    // After a click, Space and Enter should work the page, not press this button again.
    if (button && detail) button.blur();
    if (button) act(button.dataset.do, button.dataset.with);
  });
  document.addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    const typing = target.matches("input:not([type=range]), select") && key !== "Escape";
    const own = target.matches("button, a") ? [" ", "Enter"].includes(key) : target.type === "range" && key.startsWith("Arrow");
    const action = keys[key.length === 1 ? key.toLowerCase() : key];
    if (!action || typing || own || ctrlKey || metaKey || altKey) return;
    event.preventDefault();
    act(action[0], action[1], event);
  });
}

/** The canvas's context, in CSS pixels, with as many device pixels as it now covers. */
export function sharpContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((x) => Math.round(x * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  return context;
}
