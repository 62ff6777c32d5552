// Sends keys and clicks to Python, and shows what comes back. All decisions are made there.
// presenter.py puts SKELETON, DRAWING_STYLE, OWN_KEYS and the other scripts of this folder in front of this one.

const SILENCE_MS = 2500;
const REST_MS = 1200;
// Moving a cell removes its view and makes a new one, and that must not end the session.
const GONE_MS = 2000;
const KEY_NAMES = {
  ArrowUp: "up", ArrowDown: "down", ArrowLeft: "left", ArrowRight: "right", Enter: "enter",
  Escape: "escape", PageUp: "pageup", PageDown: "pagedown", Home: "home", End: "end",
  Backspace: "backspace", Delete: "delete", F1: "f1",
};

// As the table of commands spells it.
function keyName(event) {
  const plain = KEY_NAMES[event.key] ?? (event.key.length === 1 ? event.key : null);
  if (!plain || event.getModifierState("AltGraph")) return plain;
  if (event.ctrlKey || event.metaKey) {
    // The browser's own shortcuts mind neither Caps Lock nor the alphabet.
    const letter = /^[ -~]+$/.test(plain) ? plain : event.code.replace("Key", "");
    return `${event.ctrlKey ? "ctrl" : "meta"}+${event.shiftKey ? letter.toUpperCase() : letter.toLowerCase()}`;
  }
  return plain === "enter" && (event.shiftKey || event.altKey) ? "shift+enter" : plain;
}

function tell(model, message) {
  try {
    model.send(message);
  } catch {
    // The kernel is gone. A view that waits for an answer says so.
  }
}

class View {
  constructor(model, host, signal) {
    this.model = model;
    this.signal = signal;
    this.id = Math.random().toString(36).slice(2);
    this.unanswered = 0;
    host.classList.add("oi-host");
    host.innerHTML = SKELETON;
    this.root = host.firstElementChild;
    const send = (command, argument = null) => this.send(command, argument);
    const request = (row) => this.post({ kind: "scroll", row });
    this.canvas = new Canvas(this.find(".oi-canvas"), send, signal);
    this.list = new List(this.find(".oi-list"), send, request);
    this.prompt = new Prompt(this.find(".oi-prompt"), send, () => this.focus());
    this.root.addEventListener("click", (event) => this.click(event));
    this.root.addEventListener("keydown", (event) => this.key(event));
    this.root.addEventListener("pointerenter", () => tell(model, { kind: "look" }));
    makeGrips(this.find(".oi-panes"));
    this.follow();
    // The list has no height to scroll in until it is on the page.
    const observer = new ResizeObserver(() => {
      this.list.revealCursor();
      this.fit();
    });
    // The tabs change their width with the font, and so do the names.
    for (const pane of [".oi-scroller", ".oi-detail", ".oi-tabs"]) observer.observe(this.find(pane));
    const scrolled = ({ target }) => target.matches(".oi-table") && fitNumbers(target);
    this.root.addEventListener("scroll", scrolled, { capture: true });
    signal.addEventListener("abort", () => {
      observer.disconnect();
      clearTimeout(this.resting);
    });
    tell(model, { kind: "shown" });
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  focus() {
    this.root.focus({ preventScroll: true });
  }

  // Once for a frame, however many regions have changed.
  fit() {
    this.fitting ??= requestAnimationFrame(() => {
      this.fitting = null;
      fitNames(this.root);
      this.root.querySelectorAll(".oi-table").forEach(fitNumbers);
    });
  }

  on(event, handler) {
    this.model.on(event, handler);
    this.signal.addEventListener("abort", () => this.model.off(event, handler));
  }

  watch(trait, show) {
    const update = () => {
      show(this.model.get(trait));
      this.fit();
      clearTimeout(this.resting);
      this.resting = setTimeout(() => tell(this.model, { kind: "rest" }), REST_MS);
    };
    this.on(`change:${trait}`, update);
    update();
  }

  follow() {
    this.watch("_layout", (layout) => (this.root.dataset.layout = layout));
    for (const region of this.root.querySelectorAll("[data-region]")) {
      this.watch(`_${region.dataset.region}`, (html) => (region.innerHTML = html));
    }
    this.watch("_subject", () => (this.find(".oi-detail").scrollTop = 0));
    this.watch("_list", (state) => this.list.show(state));
    this.watch("_svg", (svg) => this.canvas.show(svg, this.model.get("_highlighted")));
    this.watch("_highlighted", (key) => this.canvas.highlight(key));
    this.watch("_prompt", () => this.showPrompt());
    this.on("msg:custom", (message) => {
      if (message.still) keepStill(this.model, message.still);
      else this.answered(message);
    });
  }

  // Until every message is answered, the kernel's idea of the prompt is behind the user's.
  showPrompt() {
    if (!this.unanswered) this.prompt.show(this.model.get("_prompt"));
  }

  post(message) {
    if (!this.unanswered++) this.awaitAnswer();
    if (message.kind !== "scroll") this.canvas.anchor = null;
    this.root.setAttribute("aria-busy", true);
    tell(this.model, { ...message, view: this.id, page: this.list.pageSize });
  }

  awaitAnswer() {
    this.silence = setTimeout(() => (this.find(".oi-silence").hidden = false), SILENCE_MS);
  }

  answered({ view, clipboard }) {
    if (view !== this.id) return;
    clearTimeout(this.silence);
    this.find(".oi-silence").hidden = true;
    if (--this.unanswered) this.awaitAnswer();
    else this.root.removeAttribute("aria-busy");
    if (clipboard) navigator.clipboard?.writeText(clipboard);
    this.list.answered();
    this.showPrompt();
  }

  send(command, argument) {
    const row = this.model.get("_commands").find(({ name }) => name === command);
    if (row?.asks && argument === null) this.prompt.expect();
    this.post({ kind: "command", command, argument });
  }

  click(event) {
    const { own, command, argument } = event.target.closest("[data-own], [data-command]")?.dataset ?? {};
    if (!own && !command) return;
    // The button is about to be replaced, and the keys must stay with this view.
    this.focus();
    // A double click would edit the next node too, or press what has moved under the pointer.
    if (event.detail > 1 && ((own ?? command) !== this.clicked || event.target.closest(".oi-edits"))) return;
    this.clicked = own ?? command;
    if (command) this.send(command, argument ? decodeURIComponent(argument) : null);
    else this.ownButtons[own]();
  }

  get ownButtons() {
    const commands = this.model.get("_commands");
    return {
      palette: () => this.prompt.pickFrom(commands),
      more: () => {
        const names = overflowing(this.find(".oi-tools"));
        this.prompt.pickFrom(names.map((wanted) => commands.find(({ name }) => name === wanted)));
      },
      pane: () => {
        const isGraph = this.root.classList.toggle("oi-graph-first");
        this.find('[data-own="pane"]').textContent = isGraph ? "Card" : "Graph";
      },
      fullscreen: () => (document.fullscreenElement ? document.exitFullscreen() : this.root.requestFullscreen()),
    };
  }

  key(event) {
    const name = keyName(event);
    const command = this.model.get("_commands").find(({ keys }) => keys.includes(name));
    // Jupyter gets its own shortcuts. A stray letter or an undo could cost it a cell.
    if (!name || (name.length > 1 && name.includes("+") && !OWN_KEYS.includes(name))) return;
    event.stopPropagation();
    if (event.target.matches("button") && ["enter", " "].includes(name)) return;
    event.preventDefault();
    if (name === ":") return this.prompt.pickFrom(this.model.get("_commands"));
    if (this.scrollsPage(name)) return;
    if (command?.asks) this.prompt.expect();
    this.post({ kind: "key", key: name });
  }

  scrollsPage(name) {
    const detail = this.find(".oi-detail");
    const distance = { up: -40, down: 40, pageup: -detail.clientHeight, pagedown: detail.clientHeight }[name];
    if (!distance || this.root.dataset.layout !== "page") return false;
    detail.scrollBy(0, distance);
    return true;
  }
}

export default () => {
  let views = 0;
  return {
    render({ model, el }) {
      const lifetime = new AbortController();
      views += 1;
      new View(model, el, lifetime.signal);
      return () => {
        lifetime.abort();
        views -= 1;
        setTimeout(() => views || tell(model, { kind: "gone" }), GONE_MS);
      };
    },
  };
};
