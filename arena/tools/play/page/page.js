// The server holds the game. Whatever it sends goes into the page as text, never as markup.

const PAUSE = 450; // milliseconds before a reply is shown, so that each move can be followed
const KEYS = { u: "take-back", h: "hint", n: "start" };
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const SUITS = { C: "♣", D: "♦", H: "♥", S: "♠" };
const $ = (id) => document.getElementById(id);

let game = null;
let busy = false;
let nextSeat = null; // chosen during a game, for the one after it
let queue = Promise.resolve();

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function piece(seat) {
  const disc = element("span", "", "piece");
  disc.dataset.seat = seat;
  disc.style.setProperty("--hue", seat * 137 - 274);
  return disc;
}

async function request(command, fields) {
  const body = command && JSON.stringify({ version: game.version, ...fields });
  const options = command ? { method: "POST", headers: { "Content-Type": "application/json" }, body } : {};
  const pause = new Promise((resolve) => setTimeout(resolve, command === "reply" ? PAUSE : 0));
  let answer;
  try {
    answer = await (await fetch(command ? `game/${command}` : "game", options)).json();
  } catch {
    answer = { error: "The server does not answer. If it has stopped, start it again." };
  }
  await pause;
  $("error").textContent = answer.error ?? "";
  $("failure").hidden = !answer.error;
  if ("version" in answer) game = answer;
  return "version" in answer && (command !== "reply" || !answer.error);
}

// Commands wait their turn, so that a new game or level that is chosen while the bot thinks is not lost.
function send(command, fields = {}) {
  if (command && !game) return;
  busy = true;
  const turn = (queue = queue.then(async () => {
    try {
      show(command === "hint" || (command === "move" && game.together));
      let going = await request(command, fields);
      while (going && game.waiting && turn === queue) {
        show(true);
        going = await request("reply");
      }
    } finally {
      busy = turn !== queue;
      show(false);
    }
  }).catch(console.error));
}

function play(action) {
  if (!busy && game.legal.some((move) => move.action === action)) send("move", { action });
}

function show(thinking) {
  if (!game) return;
  document.title = $("game").textContent = game.game;
  document.body.classList.toggle("thinking", thinking);
  document.body.setAttribute("aria-busy", busy);
  document.body.classList.toggle("with-board", Boolean(game.board));
  showPlayers();
  showStatus(thinking);
  showPosition();
  showMoves();
  showControls();
}

function showPlayers() {
  $("players").replaceChildren(...game.players.map((player, seat) => {
    const isRival = player.relation === "rival";
    const item = element("li", isRival ? player.name : `${player.name} (${player.relation})`, isRival ? "" : "ours");
    if (game.board?.has_pieces) item.prepend(piece(seat));
    item.ariaCurrent = player.moves;
    return item;
  }));
}

function showStatus(thinking) {
  const last = game.log.at(-1);
  const hinted = game.legal.find((move) => move.action === game.hint);
  const movers = game.players.filter((player) => player.moves).map((player) => player.name).join(" and ");
  let now = game.together ? "Your move; the others choose at the same time." : "Your move.";
  if (game.legal.length === 1) now = `Your move, and ${game.legal[0].name} is the only one.`;
  if (game.waiting) now = thinking ? `${movers} is thinking…` : `It is the turn of ${movers}.`;
  else if (thinking) now = "The bot is thinking…";
  else if (hinted) now = `Your move. The bot would play ${hinted.name}.`;
  const isToldBelow = game.result?.includes("It ended when");
  const before = last ? [...(last.seat === game.seat || isToldBelow ? [] : [last.text]), ...last.notes] : [];
  $("status").replaceChildren(...before.map((text) => `${text} `), element("strong", game.result ?? now));
}

function showPosition() {
  $("board").hidden = !game.board;
  $("columns").hidden = !game.board?.by_column;
  $("picture").hidden = !game.picture;
  $("panels").hidden = !game.panels;
  $("view").hidden = Boolean(game.board || game.picture || game.panels);
  $("as-text").hidden = !$("view").hidden;
  $("view").textContent = $("text").textContent = game.text;
  if (game.picture) $("picture").src = game.picture;
  if (game.board) showBoard(game.board);
  const focused = $("panels").contains(document.activeElement);
  $("panels").replaceChildren(...(game.panels ?? []).flatMap((panel) => {
    const content = element("dd", panel.text ?? (panel.cards.length ? "" : "none"), panel.cards ? "cards" : "");
    content.append(...(panel.cards ?? []).map((one) => card(one, panel === hand())));
    return [element("dt", panel.label), content];
  }));
  $("panels").tabIndex = -1; // it holds the keyboard's place while there is no card to play
  if (focused) ($("panels").querySelector("button") ?? $("panels")).focus({ preventScroll: true });
}

// The last row of cards is the one that can be played from.
const hand = () => game.panels?.findLast((panel) => panel.cards);

function card({ name, caption }, inHand) {
  const move = inHand && game.legal.find((legal) => legal.name === name);
  const face = element(move ? "button" : "span", name, "card");
  const suit = SUITS[/^(?:10|[2-9TJQKA])([CDHS])$/i.exec(name)?.[1].toUpperCase()];
  if (suit) face.append(Object.assign(element("span", suit), { ariaHidden: true }));
  face.classList.toggle("red", /[♥♦]/.test(face.textContent));
  if (move) face.dataset.action = move.action;
  face.classList.toggle("hinted", Boolean(move) && move.action === game.hint);
  const figure = element("figure");
  figure.append(face, ...(caption ? [element("figcaption", caption)] : []));
  return figure;
}

function showBoard({ cells, by_column: byColumn, line }) {
  const board = $("board");
  const columns = cells[0].length;
  board.parentElement.style.setProperty("--rows", cells.length);
  board.parentElement.style.setProperty("--columns", columns);
  $("columns").replaceChildren(...cells[0].map((cell) => element("span", cell.name)));
  // The buttons stay from move to move, and so the keyboard's place does.
  if (board.children.length !== cells.length * columns) {
    board.replaceChildren(...cells.flat().map(() => element("button", "", "cell")));
    [...board.children].forEach((button, index) => (button.tabIndex = index ? -1 : 0));
  }
  const names = new Map(game.legal.map((move) => [move.action, move.name]));
  cells.flat().forEach((cell, index) => {
    const [row, column] = [Math.floor(index / columns), index % columns];
    const button = board.children[index];
    const filled = cell.owner !== null;
    const onTop = !byColumn || row === 0 || cells[row - 1][column].owner === null;
    const landing = !byColumn || (!filled && cells[row + 1]?.[column].owner !== null);
    const legal = names.has(cell.action);
    const holds = filled ? game.players[cell.owner].name : cell.label || "empty";
    button.replaceChildren(...(filled ? [piece(cell.owner)] : cell.label ? [cell.label] : []));
    if (!byColumn && cell.name) button.append(element("span", cell.name, "name"));
    button.title = cell.name;
    button.dataset.action = cell.action;
    button.ariaDisabled = !legal;
    button.ariaLabel = `Row ${row + 1}, column ${column + 1}: ${holds}` + (legal ? `. Play ${names.get(cell.action)}` : "");
    button.classList.toggle("legal", legal && landing);
    button.classList.toggle("vacant", !filled && !cell.label);
    button.classList.toggle("won", line.some(([y, x]) => y === row && x === column));
    button.classList.toggle("hinted", cell.action === game.hint && landing);
    button.classList.toggle("last", filled && onTop && cell.action === game.log.at(-1)?.action);
  });
}

function showMoves() {
  const onBoard = new Set(game.board?.cells.flat().map((cell) => cell.action));
  const inHand = new Set(hand()?.cards.map((one) => one.name));
  const buttons = game.legal.filter((move) => !onBoard.has(move.action) && !inHand.has(move.name)).map((move) => {
    const button = element("button", move.name, move.action === game.hint ? "hinted" : "");
    button.dataset.action = move.action;
    return button;
  });
  const focused = $("moves").contains(document.activeElement);
  $("moves").replaceChildren(...buttons);
  $("moves").tabIndex = -1; // it holds the keyboard's place while there is no button
  if (focused) ($("moves").querySelector(".hinted") ?? buttons[0] ?? $("moves")).focus({ preventScroll: true });
}

// Only if they differ, as after the server was started again with another game: an open list would close.
function fill(select, options) {
  if ([...select.options].map((option) => option.text).join() !== options.map(([text]) => text).join()) {
    select.replaceChildren(...options.map(([text, value]) => new Option(text, value)));
  }
}

const hasMoved = () => game.log.some((move) => move.seat === game.seat);

function showControls() {
  fill($("seat"), game.players.map((player, seat) => [player.name, seat]));
  fill($("level"), game.levels.map((name) => [name, name]));
  if (!busy) [$("seat").value, $("level").value] = [nextSeat ?? game.seat, game.level];
  $("next-seat").hidden = (nextSeat ?? game.seat) === game.seat;
  $("levels").hidden = game.levels.length < 2;
  $("take-back").ariaDisabled = !hasMoved();
  $("hint").ariaDisabled = !game.legal.length;
  $("estimate").hidden = !game.estimate;
  $("outlook").textContent = game.estimate?.text ?? "";
  $("share").hidden = (game.estimate?.share ?? null) === null;
  $("share").value = game.estimate?.share ?? 0;
  $("log").replaceChildren(...game.log.map((move) => {
    const item = element("li", move.text);
    item.append(...move.notes.map((note) => element("span", note, "note")));
    return item;
  }));
  $("log").scrollTop = $("log").scrollHeight;
}

function focusCell(target) {
  for (const button of $("board").children) button.tabIndex = button === target ? 0 : -1;
  target.focus();
}

document.querySelector("main").addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button) play(Number(button.dataset.action));
});

$("board").addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const columns = game.board.cells[0].length;
  const index = [...$("board").children].indexOf(event.target);
  const [down, right] = ARROWS[event.key];
  const [row, column] = [Math.floor(index / columns) + down, (index % columns) + right];
  if (game.board.cells[row]?.[column]) focusCell($("board").children[row * columns + column]);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key.toLowerCase())) return;
  event.preventDefault(); // or in a list, H would choose "hard"
  if (!event.repeat) $(KEYS[event.key.toLowerCase()]).click();
});

for (const id of ["take-back", "hint"]) {
  $(id).addEventListener("click", () => $(id).ariaDisabled === "true" || send(id));
}
function start() {
  nextSeat = null;
  send("start", { seat: Number($("seat").value) });
}

$("start").addEventListener("click", start);
$("retry").addEventListener("click", () => send(null));
$("seat").addEventListener("change", () => {
  if (!hasMoved() || game.result) return start();
  nextSeat = Number($("seat").value);
  showControls();
});
$("level").addEventListener("change", () => send("level", { level: $("level").value }));
send(null);
