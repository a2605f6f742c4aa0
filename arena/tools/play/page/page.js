// The server holds the game. This asks it, and turns clicks and keys into moves.

import { $, element, labelled, piece, showBoard, showPanels, showReview } from "./position.js";

const PAUSE = 450; // milliseconds before a reply is shown, so that each move can be followed
const KEYS = { u: "take-back", h: "hint", n: "start", escape: "again" };
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const GLYPHS = { left: "←", right: "→", up: "↑", down: "↓" };
const tabs = new BroadcastChannel("arena");

let game = null;
let chosen = []; // the values of a move's first parts
let busy = false;
let queue = Promise.resolve();

function take(answer) {
  if (answer.version !== game?.version) chosen = [];
  game = answer;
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
  if (!("version" in answer)) return false;
  take(answer);
  if (command) tabs.postMessage(answer);
  return !(answer.error && ["reply", "review"].includes(command));
}

// Commands wait their turn, so that a new game or level that is chosen while the bot thinks is not lost.
function send(command, fields = {}) {
  if (command && !game) return;
  busy = true;
  const turn = (queue = queue.then(async () => {
    let going = false;
    try {
      show(command === "hint" || (command === "move" && game.together));
      going = await request(command, fields);
      while (going && game.waiting && turn === queue) {
        show(true);
        going = await request("reply");
      }
    } finally {
      busy = turn !== queue;
      show(false);
    }
    while (going && game.review?.points.length < game.review?.moves && !game.review.failed && turn === queue) {
      going = await request("review");
      show(false);
    }
  }).catch(console.error));
}

function play(action) {
  if (!busy && game.legal.some((move) => move.action === action)) send("move", { action });
}

// The row of cards that names the most legal moves is the hand, and of equal ones the last.
function hand() {
  const count = (panel) => game.legal.filter((move) => panel?.cards?.some((one) => one.name === move.name)).length;
  return game.panels.reduce((best, panel) => (count(panel) >= Math.max(count(best), 1) ? panel : best), null);
}

// The moves that no card stands for.
function looseMoves() {
  const cards = new Set(hand()?.cards.map((one) => one.name));
  return game.legal.filter((move) => !cards.has(move.name));
}

// The legal values of the part after `values`, each with the moves that it leaves.
function optionsAfter(values) {
  const moves = looseMoves().filter((move) => move.values && values.every((value, at) => move.values[at] === value));
  return Map.groupBy(moves, (move) => move.values[values.length]);
}

// A part with one legal value chooses itself, but the last always waits for the person.
function settled(values) {
  const options = optionsAfter(values);
  return options.size === 1 && values.length < game.parts.length - 1 ? settled([...values, ...options.keys()]) : values;
}

function choose(value) {
  if (busy) return;
  const values = settled(chosen);
  const moves = optionsAfter(values).get(value);
  if (moves && values.length === game.parts.length - 1) return play(moves[0].action);
  if (moves) chosen = [...values, value];
  show(false);
}

function chooseCell(cell) {
  const values = settled(chosen);
  if (game.parts[values.length]?.on_board && optionsAfter(values).has(cell)) return choose(cell);
  chosen = []; // a click on another piece takes that one instead
  if (game.parts[0]?.on_board && values[0] !== cell && !settled([]).length) return choose(cell);
  show(busy);
}

function show(thinking) {
  if (!game) return;
  // A button that goes leaves the focus with no move under it, so that a second Enter plays nothing.
  const hadFocus = document.querySelector("#moves :focus, #panels :focus, #again:focus");
  document.title = $("game").textContent = game.game;
  document.body.classList.toggle("thinking", thinking);
  document.body.setAttribute("aria-busy", busy);
  showPlayers();
  showStatus(thinking);
  showPosition();
  showControls();
  if (hadFocus) document.querySelector("main").focus({ preventScroll: true });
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

// What has happened since the person's last move.
function recent() {
  return game.log.slice(Math.max(game.log.findLastIndex((move) => move.seat === game.seat), 0));
}

function showStatus(thinking) {
  const hinted = game.legal.find((move) => move.action === game.hint);
  const movers = game.players.filter((player) => player.moves).map((player) => player.name).join(" and ");
  let now = game.together ? "Your move; the others choose at the same time." : "Your move.";
  if (game.legal.length === 1) now = `Your move, and ${game.legal[0].name} is the only one.`;
  if (game.waiting) now = thinking ? `${movers} is thinking…` : `It is the turn of ${movers}.`;
  else if (thinking) now = "The bot is thinking…";
  else if (hinted) now = `Your move. The bot would play ${hinted.name}.`;
  const isToldBelow = game.result?.includes("It ended when");
  const told = isToldBelow ? game.log.slice(-1) : recent().slice(-game.players.length - 1);
  const before = told.flatMap((move) => [...(move.seat === game.seat || isToldBelow ? [] : [move.text]), ...move.notes]);
  $("status").replaceChildren(...before.map((text) => `${text} `), element("strong", game.result ?? now));
}

function showPosition() {
  const values = settled(chosen);
  const part = game.parts[values.length];
  const options = optionsAfter(values);
  const hinted = game.legal.find((move) => move.action === game.hint)?.values ?? [];
  const isLast = values.length === game.parts.length - 1;
  const nameOf = (value, moves) => (isLast && !part.is_named ? moves[0].name : part.labels[value]);
  const cellsIn = (own) => new Set(own?.filter((_, at) => game.parts[at].on_board));

  const buttons = [...(part?.on_board ? [] : options)].map(([value, moves]) => {
    const isHinted = moves.some((move) => move.action === game.hint);
    const button = labelled("button", nameOf(value, moves), isHinted ? "hinted" : "");
    button.dataset.value = value;
    return button;
  });
  for (const move of looseMoves().filter((one) => !one.values)) {
    const button = element("button", move.name, move.action === game.hint ? "hinted" : "");
    if (move.arrow) button.append(Object.assign(element("span", ` ${GLYPHS[move.arrow]}`), { ariaHidden: true }));
    button.dataset.action = move.action;
    buttons.push(button);
  }
  $("moves").replaceChildren(...buttons);
  $("choosing").hidden = game.parts.length < 2 || !game.legal.length || (Boolean(hand()) && !options.size);
  const sofar = values.map((value, at) => `${game.parts[at].name} ${game.parts[at].labels[value]}`);
  const asked = part?.on_board ? `Choose on the board: ${part.name}` : `Choose the ${part?.name}`;
  $("chosen").replaceChildren(...sofar.map((text) => `${text} · `), element("strong", options.size ? asked : ""));
  $("again").style.visibility = chosen.length ? "" : "hidden";

  $("board").hidden = !game.board;
  $("columns").hidden = !game.board?.by_column;
  $("picture").hidden = !game.picture;
  if (game.picture) $("picture").src = game.picture;
  if (game.board) {
    const offer = new Map([...(part?.on_board ? options : [])].map(([value, moves]) => [value, nameOf(value, moves)]));
    const last = new Set(recent().filter((move) => move.seat !== game.seat || move === game.log.at(-1)).flatMap((move) => [...cellsIn(move.values)]));
    showBoard(game.board, game.players, { offer, chosen: cellsIn(values), hinted: cellsIn(hinted), last });
  }
  showPanels(game.panels, hand(), game.legal, game.hint);
  $("as-text").hidden = !game.observation;
  $("text").textContent = game.observation;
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
  if (!busy) [$("seat").value, $("level").value] = [game.next_seat, game.level];
  $("next-seat").hidden = game.next_seat === game.seat;
  $("levels").hidden = game.levels.length < 2;
  $("take-back").ariaDisabled = !hasMoved();
  $("hint").ariaDisabled = !game.legal.length;
  $("estimate").hidden = !game.estimate;
  $("outlook").textContent = game.estimate?.text ?? "";
  $("share").hidden = (game.estimate?.share ?? null) === null;
  $("share").value = game.estimate?.share ?? 0;
  $("advice").hidden = !game.advice;
  $("lines").textContent = game.advice;
  $("review").hidden = !game.review;
  if (game.review) showReview(game.review);
  $("log").replaceChildren(...game.log.map((move) => {
    const item = element("li", move.text);
    item.append(...move.notes.map((note) => element("span", note, "note")));
    return item;
  }));
  $("log").scrollTop = $("log").scrollHeight;
}

// The arrow keys go from cell to cell on a board that is played on, and else from button to button.
function moveFocus([down, right]) {
  const cells = [...$("board").children];
  const buttons = [...document.querySelectorAll("#moves button, #panels button")];
  const [focused, columns] = [document.activeElement, game.board?.cells[0].length];
  if (!$("board").querySelector(".legal")) {
    const place = buttons.indexOf(focused);
    return buttons.at(place < 0 ? Math.min(down + right, 0) : (place + down + right) % buttons.length)?.focus();
  }
  const index = cells.indexOf(focused);
  const [row, column] = [Math.floor(index / columns) + down, (index % columns) + right];
  if (index >= 0 && !game.board.cells[row]?.[column]) return;
  const target = index < 0 ? $("board").querySelector(".legal") : cells[row * columns + column];
  for (const cell of cells) cell.tabIndex = cell === target ? 0 : -1;
  target.focus();
}

document.querySelector("main").addEventListener("click", (event) => {
  const { action, value, cell } = event.target.closest("button")?.dataset ?? {};
  if (event.detail > 1) return; // the second click of a double one
  if (action) play(Number(action));
  if (value) choose(Number(value));
  if (cell) chooseCell(Number(cell));
});

$("review").addEventListener("click", (event) => {
  const move = event.target.closest("button")?.dataset.move;
  if (move) send("revisit", { move: Number(move) });
  if (move) $("status").scrollIntoView({ block: "nearest" });
});

document.addEventListener("keydown", (event) => {
  if (!game || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  if (event.key in ARROWS && game.legal.length && !event.target.closest("select, #log, pre")) {
    event.preventDefault();
    if (!game.legal.some((move) => move.arrow)) return moveFocus(ARROWS[event.key]);
    if (!event.repeat) play(game.legal.find((move) => `arrow${move.arrow}` === event.key.toLowerCase())?.action);
  } else if (Object.hasOwn(KEYS, event.key.toLowerCase())) {
    event.preventDefault(); // or in a list, H would choose "hard"
    if (!event.repeat) $(KEYS[event.key.toLowerCase()]).click();
  }
});

for (const id of ["take-back", "hint"]) {
  $(id).addEventListener("click", () => $(id).ariaDisabled === "true" || send(id));
}
$("again").addEventListener("click", () => {
  chosen = [];
  show(busy);
});
$("start").addEventListener("click", () => send("start", { seat: Number($("seat").value) }));
$("retry").addEventListener("click", () => send(null));
$("seat").addEventListener("change", () => {
  send(hasMoved() && !game.result ? "seat" : "start", { seat: Number($("seat").value) });
});
$("level").addEventListener("change", () => send("level", { level: $("level").value }));
tabs.addEventListener("message", ({ data }) => {
  if (busy) return;
  take(data);
  show(game.waiting);
});
send(null);
