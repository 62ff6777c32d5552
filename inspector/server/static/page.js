// Stands where Jupyter would: it gives the view a model, whose other end is our server.

const LOOK_MS = 2000;
const socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
const chooser = document.querySelector(".oi-chooser");
const regions = {};
const listeners = {};
const model = {
  get: (name) => regions[name],
  on: (event, handler) => (listeners[event] ??= []).push(handler),
  send: (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message)),
};
let view = null;

const emit = (event, message) => listeners[event]?.forEach((handler) => handler(message));
const choose = (path) => model.send({ kind: "choose", path });
const inChooser = (selector) => chooser.querySelector(selector);

function startView() {
  view = new View(model, document.querySelector("main"), new AbortController().signal);
  view.find(".oi-silence").textContent = "Waiting for onnx-inspector…";
  // It has the whole window already, so that button makes way.
  const open = Object.assign(document.createElement("button"), { className: "oi-tool", textContent: "Open file…" });
  open.addEventListener("click", () => choose(sessionStorage.folder ?? "."));
  view.find('[data-own="fullscreen"]').replaceWith(open);
  const { style } = view.find(".oi-panes");
  style.cssText = sessionStorage.panes ?? "";
  addEventListener("pagehide", () => (sessionStorage.panes = style.cssText));
  inChooser(".oi-cancel").hidden = false;
  view.focus();
}

function fileButton({ name, path, folder }) {
  const button = document.createElement("button");
  Object.assign(button, { textContent: folder ? `${name}/` : name, className: folder ? "" : "oi-model" });
  // By the second click of a double click, another folder's row is under the pointer.
  button.addEventListener("click", (event) => event.detail > 1 || choose(path));
  return button;
}

const handlers = {
  regions(changed) {
    Object.assign(regions, changed);
    for (const name of Object.keys(changed)) emit(`change:${name}`);
    if (!view) startView();
    document.title = `${view.find(".oi-name-bar .oi-strong").textContent} – ONNX Inspector`;
  },
  answer: (message) => emit("msg:custom", message),
  listing({ folder, rows }) {
    inChooser("input").value = sessionStorage.folder = folder;
    inChooser(".oi-files").replaceChildren(...rows.map(fileButton));
    handlers.refusal("");
  },
  refusal(text) {
    inChooser(".oi-error").textContent = text;
    if (!chooser.open) chooser.showModal();
  },
  question: ({ text, choice }) => confirm(text) && model.send({ ...choice, sure: true }),
  restart: () => location.reload(),
};

socket.addEventListener("message", ({ data }) => {
  for (const [kind, content] of Object.entries(JSON.parse(data))) handlers[kind](content);
});
socket.addEventListener("close", () => (document.querySelector(".oi-lost").hidden = false));
inChooser("input").addEventListener("keydown", ({ key, target }) => key === "Enter" && choose(target.value));
inChooser(".oi-demo").addEventListener("click", () => choose(null));
inChooser(".oi-cancel").addEventListener("click", () => chooser.close());
chooser.addEventListener("close", () => (view ? view.focus() : chooser.showModal()));
setInterval(() => model.send({ kind: "look" }), LOOK_MS);
