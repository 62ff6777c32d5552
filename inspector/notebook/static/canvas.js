// The drawing: pan, zoom, fit, hover, click to select, double click to unfold.

const BOXES = "[data-node], [data-module], [data-tensor], [data-pair]";
const DRAG_PIXELS = 4;
const DOUBLE_CLICK_MS = 240;
// Below this scale, the text in a box cannot be read.
const READABLE_SCALE = 0.85;
// Two graphs are of little use unless both are in view.
const SMALLEST_PAIRED_SCALE = 0.6;
const MARGIN = 12;

class Canvas {
  constructor(element, send, signal) {
    this.element = element;
    this.send = send;
    this.sheet = element.querySelector(".oi-sheet");
    this.tip = element.querySelector(".oi-tip");
    // In a shadow root, the drawing's ids and styles cannot meet those of another view.
    this.root = this.sheet.attachShadow({ mode: "open" });
    this.style = Object.assign(document.createElement("style"), { textContent: DRAWING_STYLE });
    this.x = this.y = 0;
    this.scale = 1;
    this.listen();
    const observer = new ResizeObserver(() => this.moved || this.frame());
    observer.observe(element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  show(source, highlighted) {
    const anchor = this.anchor;
    this.anchor = null;
    const parsed = new DOMParser().parseFromString(source, "image/svg+xml");
    this.svg = source ? parsed.querySelector("svg") : null;
    this.root.replaceChildren(...(this.svg ? [this.style, this.svg] : []));
    this.element.classList.toggle("oi-blank", !this.svg);
    this.marked = this.drawnSelected = null;
    if (!this.svg) return;
    ({ width: this.width, height: this.height } = this.svg.viewBox.baseVal);
    this.svg.style.cssText = `display:block;width:${this.width}px;height:${this.height}px`;
    this.tips = new WeakMap();
    for (const title of this.svg.querySelectorAll("title")) {
      this.tips.set(title.closest(BOXES) ?? title, title.textContent);
      title.remove();
    }
    this.drawnSelected = this.svg.querySelector(".selected");
    this.mark(highlighted);
    // What was clicked stays under the pointer, so that the eye keeps its place.
    const box = anchor && this.findAll(anchor.key)[anchor.index];
    if (!box) return anchor?.unfolds || this.frame();
    const now = box.getBoundingClientRect();
    this.place(this.x + anchor.x - (now.left + now.width / 2), this.y + anchor.y - now.top);
    this.reveal(box);
  }

  // Of two graphs side by side, both partners have the key.
  findAll(key) {
    const boxes = [...(this.svg?.querySelectorAll(BOXES) ?? [])];
    return boxes.filter((box) => key && keyOf(box) === key);
  }

  mark(key) {
    this.svg?.querySelectorAll(".selected").forEach((old) => old.classList.remove("selected"));
    const boxes = this.findAll(key);
    this.marked = boxes[0] ?? this.drawnSelected;
    for (const box of [this.marked, ...boxes]) box?.classList.add("selected");
  }

  highlight(key) {
    this.mark(key);
    if (this.marked) this.reveal(this.marked);
  }

  place(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.sheet.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    // Where the drawing's own legend can be read, a second one would only cover it.
    const isInView = x > -MARGIN && y + this.height * scale < this.element.clientHeight + MARGIN;
    this.element.classList.toggle("oi-captioned", isInView && scale >= SMALLEST_PAIRED_SCALE);
  }

  // The legend covers the bottom.
  get room() {
    const { clientWidth, clientHeight } = this.element;
    return { clientWidth, clientHeight: clientHeight - this.element.querySelector(".oi-colours").offsetHeight };
  }

  get fittingScale() {
    const { clientWidth, clientHeight } = this.room;
    const [across, down] = [clientWidth, clientHeight].map((size) => size - 2 * MARGIN);
    return Math.max(0.01, Math.min(1.25, across / this.width, down / this.height));
  }

  fit(scale = this.fittingScale) {
    if (!this.svg) return;
    const { clientWidth, clientHeight } = this.room;
    const top = Math.max(MARGIN, (clientHeight - this.height * scale) / 2);
    this.place((clientWidth - this.width * scale) / 2, top, scale);
  }

  // The whole drawing if it can be read that small, or else the area with the selection.
  frame() {
    if (!this.svg) return;
    this.moved = false;
    const across = (this.element.clientWidth - MARGIN) / this.width;
    const paired = Math.min(1, Math.max(SMALLEST_PAIRED_SCALE, across));
    this.fit(Math.max(this.fittingScale, this.svg.querySelector("[data-pair]") ? paired : READABLE_SCALE));
    // With no selection, a reader starts at the first input.
    const start = this.marked ?? this.svg.querySelector("[data-tensor]");
    if (!start) return;
    const [inner, outer] = [start, this.element].map((each) => each.getBoundingClientRect());
    // Towards the middle, but not so far that blank paper takes the place of the drawing.
    const towards = (offset, start, size, length) => {
      const slack = outer[size] - length * this.scale;
      const wanted = offset + outer[start] - inner[start] + (outer[size] - inner[size]) / 2;
      return slack >= 0 ? offset : Math.max(slack, Math.min(0, wanted));
    };
    const x = towards(this.x, "left", "width", this.width);
    this.place(x, towards(this.y, "top", "height", this.height));
  }

  reveal(box) {
    const [inner, outer] = [box, this.element].map((each) => each.getBoundingClientRect());
    const shift = (start, end) => {
      if (inner[start] >= outer[start] && inner[end] <= outer[end]) return 0;
      const centred = (outer[start] + outer[end] - inner[start] - inner[end]) / 2;
      return start === "top" ? Math.max(centred, outer.top + MARGIN - inner.top) : centred;
    };
    this.place(this.x + shift("left", "right"), this.y + shift("top", "bottom"));
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    if (!this.svg) return;
    const scale = Math.max(this.fittingScale / 2, Math.min(4, this.scale * factor));
    const ratio = scale / this.scale;
    this.moved = true;
    this.place(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  listen() {
    const on = (type, handler) => this.element.addEventListener(type, handler, { passive: false });
    on("pointerdown", (event) => (this.grip = { x: event.clientX, y: event.clientY }));
    on("pointermove", (event) => (event.buttons & 1 ? this.drag(event) : this.hover(event)));
    on("pointerleave", () => (this.tip.hidden = true));
    on("click", (event) => this.click(event));
    on("dblclick", (event) => this.unfold(event));
    on("wheel", (event) => {
      // Until the view is clicked, the wheel scrolls the notebook.
      if (!event.ctrlKey && !this.element.closest(".oi-view").matches(":focus-within")) return;
      event.preventDefault();
      const steps = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-steps / 500), ...this.pointer(event));
    });
  }

  pointer(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  drag(event) {
    if (!this.grip) return;
    const [dx, dy] = [event.clientX - this.grip.x, event.clientY - this.grip.y];
    if (!this.grip.dragging && Math.hypot(dx, dy) < DRAG_PIXELS) return;
    this.element.setPointerCapture(event.pointerId);
    this.grip = { x: event.clientX, y: event.clientY, dragging: true };
    this.moved = this.tip.hidden = true;
    this.place(this.x + dx, this.y + dy);
  }

  hover(event) {
    const box = boxOf(event);
    // Frames cover most of the drawing, so only their titles give a tip.
    const quiet = box?.matches(".cluster") && !event.composedPath()[0].matches("text");
    const text = box && !quiet && this.tips.get(box);
    this.element.style.cursor = box ? "pointer" : "";
    this.tip.hidden = !text;
    if (!text) return;
    this.tip.textContent = text;
    const [x, y] = this.pointer(event);
    const { offsetWidth, offsetHeight } = this.tip;
    const below = y + 18 + offsetHeight < this.element.clientHeight;
    this.tip.style.left = `${Math.max(0, Math.min(x + 12, this.element.clientWidth - offsetWidth))}px`;
    this.tip.style.top = `${below ? y + 18 : Math.max(0, y - 8 - offsetHeight)}px`;
  }

  click(event) {
    const zoom = event.target.dataset.zoom;
    this.moved ||= Boolean(zoom);
    if (zoom) return zoom === "fit" ? this.fit() : this.zoom(Number(zoom));
    const box = boxOf(event);
    if (!box || this.grip?.dragging || event.detail > 1) return;
    const { module, pair } = box.dataset;
    const command = pair ? "partners" : module === undefined ? "select" : "module";
    if (module === undefined) return this.act(box, command, keyOf(box));
    // Selecting may redraw, and the second half of a double click must find the same box.
    this.pending = setTimeout(() => this.act(box, command, module), DOUBLE_CLICK_MS);
  }

  unfold(event) {
    const box = boxOf(event);
    if (box?.dataset.module === undefined) return;
    clearTimeout(this.pending);
    // A frame is open already. One that stands for several copies opens to show them all.
    const { module, repeat } = box.dataset;
    if (repeat) this.act(box, "unfold", repeat);
    else this.act(box, box.matches(".cluster") ? "fold" : "unfold", module);
  }

  act(box, command, key) {
    this.send(command, key);
    const { left, top, width } = box.getBoundingClientRect();
    const index = this.findAll(keyOf(box)).indexOf(box);
    this.anchor = { key: keyOf(box), index, x: left + width / 2, y: top, unfolds: command === "unfold" };
    this.moved = true;
    this.tip.hidden = true;
  }
}

function boxOf(event) {
  return event.composedPath()[0].closest?.(BOXES);
}

function keyOf(box) {
  return box.dataset.pair ?? box.dataset.node ?? box.dataset.module ?? box.dataset.tensor;
}
