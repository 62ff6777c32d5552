// The one text box. It answers the session's questions, and picks from the table of commands.

class Prompt {
  constructor(element, send, leave) {
    this.element = element;
    this.send = send;
    this.leave = leave;
    this.label = element.querySelector("span");
    this.input = element.querySelector("input");
    this.menu = element.querySelector(".oi-menu");
    this.input.addEventListener("input", () => this.typed());
    this.input.addEventListener("keydown", (event) => this.key(event));
    this.input.addEventListener("blur", () => this.commands && this.close());
    this.menu.addEventListener("mousedown", (event) => {
      event.preventDefault();
      this.choose(event.target.closest("[data-name]")?.dataset.name);
    });
  }

  get isOpen() {
    return !this.element.hidden;
  }

  // Opening before the kernel answers keeps keys that are typed ahead from running as commands.
  expect() {
    this.sent = null;
    this.open();
  }

  open(label = "", example = "") {
    this.commands = this.question = null;
    this.edited = false;
    this.label.textContent = label;
    Object.assign(this.input, { value: "", placeholder: example });
    this.element.hidden = false;
    this.menu.hidden = true;
    // A refusal may come late, when the user is typing in another cell.
    const elsewhere = document.activeElement?.isContentEditable;
    if (!elsewhere) this.input.focus({ preventScroll: true });
  }

  close() {
    const focused = this.element.contains(document.activeElement);
    this.commands = this.question = null;
    this.element.hidden = true;
    if (focused) this.leave();
  }

  show(asking) {
    if (this.commands) return;
    if (!asking) {
      this.sent = null;
      return this.close();
    }
    if (!this.isOpen) this.open();
    this.label.textContent = asking.label;
    this.input.placeholder = asking.example;
    if (asking.question === this.question) return;
    // An answer that was refused comes back, to be put right.
    const refused = this.sent && [asking.question, null].includes(this.sent.question);
    if (refused) asking = { ...asking, text: this.sent.text };
    this.sent = null;
    if (!this.edited || this.question) this.input.value = asking.text;
    if (!this.edited && asking.replaceable) this.input.select();
    this.question = asking.question;
  }

  pickFrom(commands) {
    this.open("Command", "type to filter");
    this.commands = commands;
    this.filter();
  }

  filter() {
    const wanted = this.input.value.toLowerCase().split(" ");
    const holds = (text) => wanted.every((word) => text.toLowerCase().includes(word));
    const best = this.commands.filter(({ title }) => holds(title));
    const found = new Set([...best, ...this.commands.filter((c) => holds(`${c.name} ${c.help}`))]);
    this.menu.replaceChildren(...[...found].map(menuItem));
    this.menu.firstChild?.classList.add("oi-current");
    this.menu.hidden = !found.size;
  }

  choose(name) {
    if (!name) return;
    this.close();
    this.send(name);
  }

  typed() {
    this.edited = true;
    if (this.commands) this.filter();
    else this.send("type", this.input.value);
  }

  key(event) {
    event.stopPropagation();
    // A page has one history for all its text, so the browser's undo would go on into a cell.
    if (/^(ctrl|meta)\+[zy]$/i.test(keyName(event))) event.preventDefault();
    const actions = this.commands ? this.menuKeys() : this.questionKeys();
    if (event.isComposing || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }

  questionKeys() {
    const finish = (...command) => {
      this.sent = { question: this.question, text: this.input.value };
      this.close();
      this.send(...command);
    };
    return {
      Enter: () => finish("answer", this.input.value),
      Escape: () => finish("close"),
      Tab: () => this.send("complete", this.input.value),
      ArrowUp: () => this.send("up"),
      ArrowDown: () => this.send("down"),
    };
  }

  menuKeys() {
    const current = this.menu.querySelector(".oi-current");
    const move = (next) => {
      if (!next) return;
      for (const item of [current, next]) item.classList.toggle("oi-current");
      next.scrollIntoView({ block: "nearest" });
    };
    return {
      Enter: () => this.choose(current?.dataset.name),
      Escape: () => this.close(),
      ArrowUp: () => move(current?.previousSibling),
      ArrowDown: () => move(current?.nextSibling),
    };
  }
}

function menuItem({ name, title, help, key }) {
  const item = document.createElement("div");
  item.dataset.name = name;
  for (const [tag, textContent] of Object.entries({ b: title, small: help, kbd: key })) {
    item.append(Object.assign(document.createElement(tag), { textContent }));
  }
  return item;
}
