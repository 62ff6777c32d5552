// The list. Only the rows near the visible ones exist, here and on the wire.

const ROW_PIXELS = 22;
// Browsers cap an element's height, so a very long list scrolls faster than its rows.
const TALLEST_PIXELS = 8e6;
const SPARE_ROWS = 10;

class List {
  constructor(element, send, request) {
    this.element = element;
    this.request = request;
    this.scroller = element.querySelector(".oi-scroller");
    this.spacer = element.querySelector(".oi-spacer");
    this.rows = element.querySelector(".oi-rows");
    this.scroller.addEventListener("scroll", () => this.scrolled());
    // By the second click the rows may have been replaced, and then no dblclick fires.
    this.rows.addEventListener("mousedown", (event) => {
      const row = event.target.closest("[data-row]");
      // The view sends the command of a link, such as a module's triangle.
      if (!row || event.button || event.target.closest("[data-command]")) return;
      if (event.detail === 2) send("open");
      else send("row", row.dataset.row);
    });
  }

  get pageSize() {
    return Math.max(1, Math.floor(this.scroller.clientHeight / ROW_PIXELS));
  }

  get pitch() {
    return Math.min(ROW_PIXELS, TALLEST_PIXELS / this.state.count);
  }

  get first() {
    return Math.floor(this.scroller.scrollTop / this.pitch);
  }

  show(state) {
    const moved = state.place !== this.state?.place;
    this.state = state;
    this.element.querySelector(".oi-list-head").innerHTML = state.head;
    this.spacer.style.height = `${state.count * this.pitch}px`;
    this.rows.innerHTML = state.rows;
    if (moved) this.revealCursor();
    this.position();
  }

  answered() {
    this.asked = false;
    this.scrolled();
  }

  revealCursor() {
    if (!this.state) return;
    const { first, pageSize } = this;
    const { cursor } = this.state;
    if (cursor > first && cursor < first + pageSize - 1) return;
    const far = cursor < first - 1 || cursor > first + pageSize;
    const above = far ? Math.floor(pageSize / 2) : cursor <= first ? 1 : pageSize - 2;
    this.scroller.scrollTop = (cursor - above) * this.pitch;
  }

  position() {
    const top = this.first * this.pitch - (this.first - this.state.start) * ROW_PIXELS;
    this.rows.style.transform = `translateY(${top}px)`;
  }

  scrolled() {
    this.position();
    const { start, stop, count } = this.state;
    const from = Math.max(0, this.first - SPARE_ROWS);
    const to = Math.min(count, this.first + this.pageSize + SPARE_ROWS);
    // One request at a time: its answer asks again if the list has moved on.
    if ((from >= start && to <= stop) || this.asked || !this.scroller.clientHeight) return;
    this.asked = true;
    this.request(this.first + Math.floor(this.pageSize / 2));
  }
}
