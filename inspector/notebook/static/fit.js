// Makes names, numbers and buttons fit the room that they have.

// Each try lays the page out, and a step through a list brings nearly the same names again.
const turnsTaken = new Map();
const MOST_REMEMBERED = 5000;

// A name loses whole pieces, in the order that Python gave: "length:turn" for each.
function fitNames(root) {
  if (turnsTaken.size > MOST_REMEMBERED) turnsTaken.clear();
  let names = [...root.querySelectorAll("[data-turns]")];
  for (const name of names) name.key = `${name.clientWidth} ${name.dataset.turns} ${name.title}`;
  for (const name of names) name.least = turnsTaken.get(name.key) ?? 0;
  while (names.length) {
    for (const name of names) {
      dropPieces(name, name.least);
      turnsTaken.set(name.key, name.least++);
    }
    names = names.filter((name) => name.scrollWidth > name.clientWidth && name.lastTurn >= name.least);
  }
}

function dropPieces(name, least) {
  if (name.dropped === least) return;
  name.dropped = least;
  if (!name.whole) {
    const walker = document.createTreeWalker(name, NodeFilter.SHOW_TEXT);
    name.whole = [];
    while (walker.nextNode()) name.whole.push([walker.currentNode, [...walker.currentNode.data]]);
  }
  const pieces = name.dataset.turns.split(" ").map((piece) => piece.split(":").map(Number));
  const kept = pieces.flatMap(([length, turn]) => Array(length).fill(turn >= least));
  name.lastTurn = Math.max(...pieces.map(([, turn]) => turn));
  let at = -1;
  const shown = (letter) => (kept[++at] ? letter : at && !kept[at - 1] ? "" : "…");
  for (const [node, letters] of name.whole) node.data = letters.map(shown).join("");
}

// Part of a number would read as another number, so one at the edge of its table is not shown.
function fitNumbers(table) {
  const { left, right } = table.getBoundingClientRect();
  const cells = [...table.querySelectorAll(".oi-right")];
  const places = cells.map((cell) => cell.getBoundingClientRect());
  for (const [at, place] of places.entries()) {
    cells[at].classList.toggle("oi-clipped", place.left < left - 1 || place.right > right + 1);
  }
}

// The commands of the buttons that did not fit on their line.
function overflowing(tools) {
  const buttons = [...tools.children].filter(({ offsetTop }) => offsetTop > tools.offsetTop + 4);
  return buttons.map((button) => button.dataset.command);
}
