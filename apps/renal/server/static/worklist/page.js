// Keeps the worklist fresh, and sends what its buttons ask for.

const REFRESH_MS = 4000;
const NO_ANSWER = "The server does not answer.";
let shown = null;

function showError(message) {
  Object.assign(document.getElementById("error"), { textContent: message, hidden: !message });
}

async function refresh() {
  const reply = await fetch(location.href);
  const text = await reply.text();
  if (document.getElementById("error").textContent === NO_ANSWER) showError("");
  const main = new DOMParser().parseFromString(text, "text/html").querySelector("main:has(#next)");
  if (!main) return showError("The list is out of date. Reload the page to log in again.");
  if (text !== shown) document.querySelector("main").replaceWith(main);
  shown = text;
}

async function act({ post, delete: remove, ask }) {
  const reason = ask && prompt(ask);
  if (ask && !reason) return;
  const reply = await fetch(post ?? remove, {
    method: post ? "POST" : "DELETE",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(ask ? { reason } : {}),
  });
  showError(reply.ok ? "" : (await reply.json()).detail);
  await refresh();
}

const unreachable = () => showError(NO_ANSWER);

document.addEventListener("click", ({ target }) => {
  if (target.dataset.post || target.dataset.delete) act(target.dataset).catch(unreachable);
});
setInterval(() => document.hidden || refresh().catch(unreachable), REFRESH_MS);
