// The server holds the game. Whatever it sends goes into the page as text, never as markup.

const PAUSE = 350; // milliseconds before a reply is shown, so that each move can be followed
const KEYS = { u: "take-back", h: "hint", n: "start" };
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const $ = (id) => document.getElementById(id);

let game = null;
let busy = false;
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
    answer = { error: "The server does not answer. Start it again, and reload this page." };
  }
  await pause;
  $("error").textContent = answer.error ?? "";
  if ("version" in answer) game = answer;
  return "version" in answer && (command !== "reply" || !answer.error);
}

// Commands wait their turn, so that a new game or level that is chosen while the bot thinks is not lost.
function send(command, fields = {}) {
  busy = true;
  const turn = (queue = queue.then(async () => {
    show(command === "hint");
    let going = await request(command, fields);
    while (going && game.waiting && turn === queue) {
      show(true);
      going = await request("reply");
    }
    busy = turn !== queue;
    show(false);
  }));
}

function play(action) {
  if (!busy && game.legal.some((move) => move.action === action)) send("move", { action });
}

function show(thinking) {
  if (!game) return;
  document.title = $("game").textContent = game.game;
  document.body.classList.toggle("thinking", thinking);
  document.body.setAttribute("aria-busy", busy);
  showStatus(thinking);
  showPosition();
  showMoves();
  showControls();
}

function showStatus(thinking) {
  const last = game.log.at(-1);
  const hinted = game.legal.find((move) => move.action === game.hint);
  let text = game.result ?? (game.waiting ? "It is the bot's turn." : "Your move.");
  if (last && last.seat !== game.seat) text = `${game.seats[last.seat]} played ${last.name}. ${text}`;
  if (hinted) text = `Your move. The bot would play ${hinted.name}.`;
  if (thinking) text = "The bot is thinking…";
  $("status").replaceChildren(...(game.board ? [piece(game.seat)] : []), text);
}

function showPosition() {
  $("board").hidden = !game.board;
  $("picture").hidden = !game.picture;
  $("view").hidden = Boolean(game.board || game.picture);
  $("as-text").hidden = !$("view").hidden;
  $("view").textContent = $("text").textContent = game.text;
  if (game.picture) $("picture").src = game.picture;
  if (game.board) showBoard(game.board);
}

function showBoard({ cells, by_column: byColumn }) {
  const board = $("board");
  const columns = cells[0].length;
  board.style.setProperty("--rows", cells.length);
  board.style.setProperty("--columns", columns);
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
    const holds = filled ? game.seats[cell.owner] : cell.label || "empty";
    button.replaceChildren(...(filled ? [piece(cell.owner)] : cell.label ? [cell.label] : []));
    button.dataset.action = cell.action;
    button.ariaDisabled = !legal;
    button.ariaLabel = `Row ${row + 1}, column ${column + 1}: ${holds}` + (legal ? `. Play ${names.get(cell.action)}` : "");
    button.classList.toggle("legal", legal && landing);
    button.classList.toggle("hinted", cell.action === game.hint && landing);
    button.classList.toggle("last", filled && onTop && cell.action === game.log.at(-1)?.action);
  });
}

function showMoves() {
  const onBoard = new Set(game.board?.cells.flat().map((cell) => cell.action));
  const buttons = game.legal.filter((move) => !onBoard.has(move.action)).map((move) => {
    const button = element("button", move.name, move.action === game.hint ? "hinted" : "");
    button.dataset.action = move.action;
    return button;
  });
  const focused = $("moves").contains(document.activeElement);
  $("moves").replaceChildren(...buttons);
  $("moves").tabIndex = -1; // it holds the keyboard's place while there is no button
  if (focused) ($("moves").querySelector(".hinted") ?? buttons[0] ?? $("moves")).focus({ preventScroll: true });
}

function showControls() {
  if (!$("seat").length) {
    $("seat").append(...game.seats.map((name, seat) => new Option(name, seat)));
    $("level").append(...game.levels.map((name) => new Option(name, name)));
  }
  if (!busy) [$("seat").value, $("level").value] = [game.seat, game.level];
  $("levels").hidden = game.levels.length < 2;
  $("take-back").ariaDisabled = !game.log.some((move) => move.seat === game.seat);
  $("hint").ariaDisabled = !game.legal.length;
  $("estimate").hidden = !game.estimate;
  $("verdict").textContent = game.estimate?.text ?? "";
  $("share").hidden = (game.estimate?.share ?? null) === null;
  $("share").value = game.estimate?.share ?? 0;
  const who = (seat) => (seat === game.seat ? "You" : game.seats[seat]);
  $("log").replaceChildren(...game.log.map((move) => element("li", `${who(move.seat)}: ${move.name}`)));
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
  const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.tagName === "SELECT");
  if (plain && event.key.toLowerCase() in KEYS) $(KEYS[event.key.toLowerCase()]).click();
});

for (const id of ["take-back", "hint"]) {
  $(id).addEventListener("click", () => $(id).ariaDisabled === "true" || send(id));
}
const start = () => send("start", { seat: Number($("seat").value) });
$("start").addEventListener("click", start);
$("seat").addEventListener("change", start);
$("level").addEventListener("change", () => send("level", { level: $("level").value }));
send(null);
