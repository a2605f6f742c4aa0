// Drawing a position. Whatever the game says goes into the page as text, never as markup.

const SUITS = { c: "♣", d: "♦", h: "♥", s: "♠" };
const RANK = "10|[2-9TJQKA]";
const SUIT = "[CDHS]|clubs|diamonds|hearts|spades";
const CARD = new RegExp(`^(?:(${RANK}) ?(${SUIT})|(${SUIT}) ?(${RANK}))$`, "i");

export const $ = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function piece(seat) {
  const disc = element("span", "", "piece");
  disc.dataset.seat = seat;
  disc.style.setProperty("--hue", seat * 137 - 274);
  return disc;
}

// A label that is the name of a colour gets a dot of it.
export function labelled(tag, text, className = "") {
  const made = element(tag, text, className);
  if (/^[a-z]+$/i.test(text) && CSS.supports("color", text)) {
    made.classList.add("tinted");
    made.style.setProperty("--tint", text);
  }
  return made;
}

// `moves` are those that a click on one of these cards may play.
export function showPanels(panels, hand, moves, hint) {
  $("panels").replaceChildren(...panels.map((panel) => {
    const content = element("dd");
    if (panel.cards) {
      content.append(...panel.cards.map((one) => card(one, panel === hand ? moves : [], hint)));
      if (!panel.cards.length) content.append("none");
    } else if (panel.rows) {
      content.append(...(panel.heads?.length === 0 ? numbers(panel) : [table(panel)]));
    } else {
      content.append(/\n| {2}/.test(panel.text) || !panel.label ? element("pre", panel.text) : panel.text);
    }
    const group = element("div", "", panel.rows && panel.heads?.length !== 0 ? "narrow" : "");
    group.append(element("dt", panel.label), content);
    return group;
  }));
}

function card({ name, caption }, moves, hint) {
  const move = moves.find((legal) => legal.name === name);
  const face = labelled(move ? "button" : "span", name, "card");
  const [, rank, suit, firstSuit, lastRank] = CARD.exec(name) ?? [];
  if (rank || lastRank) {
    const symbol = Object.assign(element("span", SUITS[(suit ?? firstSuit)[0].toLowerCase()]), { ariaHidden: true });
    face.replaceChildren(name.length > 3 ? rank ?? lastRank : name, symbol);
    Object.assign(face, { title: name, ariaLabel: name }, move ? {} : { role: "img" });
  }
  face.classList.toggle("red", /[♥♦]/.test(face.textContent));
  if (move) face.dataset.action = move.action;
  face.classList.toggle("hinted", Boolean(move) && move.action === hint);
  const figure = element("figure");
  figure.append(face, ...(caption ? [element("figcaption", caption)] : []));
  return figure;
}

// One row wraps, however long it is.
function numbers({ columns, rows: [row] }) {
  return row.map((number, at) => {
    const figure = element("figure", "", "number");
    figure.append(labelled("figcaption", columns[at]), element("span", number, number === "0" ? "zero" : ""));
    return figure;
  });
}

function table({ heads, columns, rows }) {
  const made = element("table");
  if (columns) made.insertRow().append(element("td"), ...columns.map((label) => labelled("th", label)));
  rows.forEach((row, at) => {
    const cells = row.map((cell) => element("td", cell, cell === "0" ? "zero" : "filled"));
    made.insertRow().append(...(heads ? [labelled("th", heads[at])] : []), ...cells);
  });
  return made;
}

// Each word of a cell is a mark of its own, whose colour follows from its letters, or else from its number.
function marks(label, coloured) {
  if (!coloured) return [element("span", label, "glyph")];
  return label.split(" ").map((word) => {
    const mark = element("span", word, "mark");
    const key = /^[A-Z]+/.exec(word)?.[0] ?? word;
    mark.style.setProperty("--hue", [...key].reduce((sum, letter) => sum * 7 + letter.charCodeAt(0), 0) * 137.5 + 75);
    return mark;
  });
}

// `state` has sets of the cells' actions: those on `offer`, `chosen` so far, `hinted`, and played `last`.
export function showBoard({ cells, by_column: byColumn, line = [], coloured }, players, state) {
  const board = $("board");
  const columns = cells[0].length;
  board.parentElement.style.setProperty("--rows", cells.length);
  board.parentElement.style.setProperty("--columns", columns);
  $("columns").replaceChildren(...cells[0].map((cell, at) => element("span", cell.name || state.offer.get(at))));
  // The buttons stay from move to move, and so the keyboard's place does.
  if (board.children.length !== cells.length * columns) {
    board.replaceChildren(...cells.flat().map(() => element("button", "", "cell")));
    [...board.children].forEach((button, index) => (button.tabIndex = index ? -1 : 0));
  }
  const isVacant = (cell) => cell && (cell.owner ?? null) === null && !cell.label;
  cells.flat().forEach((cell, index) => {
    const [row, column] = [Math.floor(index / columns), index % columns];
    const button = board.children[index];
    const owned = (cell.owner ?? null) !== null;
    const onTop = !byColumn || row === 0 || isVacant(cells[row - 1][column]);
    const landing = !byColumn || (isVacant(cell) && !isVacant(cells[row + 1]?.[column]));
    const legal = state.offer.has(cell.action);
    const holds = owned ? players[cell.owner].name : cell.label || "empty";
    button.replaceChildren(...(owned ? [piece(cell.owner)] : cell.label ? marks(cell.label, coloured) : []));
    if (!byColumn && cell.name) button.append(element("span", cell.name, "name"));
    button.title = cell.name;
    button.dataset.cell = cell.action;
    button.ariaDisabled = !legal;
    button.ariaLabel = `Row ${row + 1}, column ${column + 1}: ${holds}` + (legal ? `. Play ${state.offer.get(cell.action)}` : "");
    button.classList.toggle("legal", legal && landing);
    button.classList.toggle("vacant", Boolean(isVacant(cell)));
    button.classList.toggle("chosen", state.chosen.has(cell.action));
    button.classList.toggle("won", line.some(([y, x]) => y === row && x === column));
    button.classList.toggle("hinted", state.hinted.has(cell.action) && landing);
    button.classList.toggle("last", !isVacant(cell) && onTop && state.last.has(cell.action));
  });
}

// A bar for each of the person's moves, from an even result to what the bot expected then.
export function showReview({ moves, points, mistakes, failed }) {
  const level = points[0]?.share === null ? 0 : 0.5;
  const reach = level || Math.max(...points.map((point) => Math.abs(point.value)), 1e-9);
  let note = "The bot's estimate before each of your moves. Choose a bar to go back there.";
  if (failed) note = "This game could not be reviewed to its end.";
  else if (points.length < moves) note = `Looking at your move ${points.length + 1} of ${moves}…`;
  else if (!mistakes.length) note += " No move was clearly a mistake.";
  $("review-note").textContent = note;
  const drawn = JSON.stringify([points, mistakes]);
  if ($("review").dataset.drawn === drawn) return; // so that the keyboard keeps its place
  $("review").dataset.drawn = drawn;
  $("graph").style.setProperty("--moves", moves);
  $("graph").replaceChildren(...points.map((point, move) => {
    const bar = element("button", "", mistakes.some((one) => one.move === move) ? "mistake" : "");
    const lead = (point.value - level) / reach / 2;
    bar.title = bar.ariaLabel = `Your move ${move + 1}, ${point.played}. ${point.text}`;
    bar.dataset.move = move;
    bar.style.setProperty("--top", `${50 - 100 * Math.max(lead, 0)}%`);
    bar.style.setProperty("--height", `${100 * Math.abs(lead)}%`);
    return bar;
  }));
  $("mistakes").replaceChildren(...mistakes.map((one) => {
    const button = element("button", one.text);
    button.dataset.move = one.move;
    return button;
  }));
}
