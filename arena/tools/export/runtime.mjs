// A trained player in one ES module, which needs nothing. Exported by Arena self-play.
//
//   reset()                          at the start of each game
//   act(observation, mask, seat)     a move: a number, a flat array of several, or a nested action's own structure
//   probs(observation, mask, seat)   each move's probability
//   value(observation, mask, seat)   what the seat expects to be paid from here on
//
// `observation` is a flat array: the seat's `parts`, below, in order, each as NumPy would flatten it. `mask` has a 1 for
// each legal move, flat or in the action's structure. `seat` is a name or a number.

export const settings = { random: Math.random }; // replace it to fix the sampling
const memories = new Map();

export function reset() {
  memories.clear();
}

// The likeliest move, unless the player was trained to mix its moves or `sample` is true.
export function act(observation, mask, seat = 0, sample = PLAYER.samples) {
  const space = PLAYER.seats[number(seat)].action;
  const out = ask(observation, flags(mask, space), number(seat));
  memories.set(number(seat), out.memory);
  const drawn = space.counts ? branches(out, space).map((p) => (sample ? draw(p) : argmax(p))) : [];
  const reals = (space.low ?? []).map((low, i) => {
    const noise = Math.sqrt(-2 * Math.log(1 - settings.random())) * Math.cos(2 * Math.PI * settings.random());
    const x = space.centre[i] + space.radius[i] * (out.mean[i] + (sample ? out.spread[i] * noise : 0));
    return Math.min(Math.max(x, low), space.high[i]);
  });
  return built(space, drawn.map((choice, branch) => choice + space.starts[branch]), reals);
}

// A Dict is an object, and a OneOf is [option, action]. It uses up the numbers that it needs.
function built(space, choices, reals) {
  if (space.table) {
    const index = choices.shift();
    choices = space.table.map((count, i) => (Math.floor(index / product(space.table.slice(i + 1))) % count) + space.offsets[i]);
  }
  if (space.type !== "nested") {
    const x = (space.type === "box" ? reals : choices).splice(0, product(space.shape));
    return space.type === "discrete" ? x[0] : space.dtype.includes("float") ? x : x.map(Math.round);
  }
  const option = space.one_of && choices.shift();
  const pieces = space.entries.map((entry) => built(entry, choices, reals));
  if (space.one_of) return [option, pieces[option]];
  return space.keys ? Object.fromEntries(space.keys.map((key, i) => [key, pieces[i]])) : pieces;
}

export function probs(observation, mask, seat = 0) {
  const space = PLAYER.seats[number(seat)].action;
  if (!space.counts) throw new Error("continuous actions have no probabilities; use act");
  return branches(ask(observation, flags(mask, space), number(seat)), space).flat();
}

export function value(observation, mask, seat = 0) {
  const counts = PLAYER.seats[number(seat)].action.counts ?? [];
  return ask(observation, Array(sum(counts)).fill(1), number(seat)).value[0];
}

const sum = (xs) => xs.reduce((a, b) => a + b, 0);
const product = (xs) => xs.reduce((a, b) => a * b, 1);
const argmax = (xs) => xs.reduce((best, x, i) => (x > xs[best] ? i : best), 0);

function draw(chances) {
  let left = settings.random();
  const drawn = chances.findIndex((chance) => (left -= chance) < 0);
  return drawn < 0 ? argmax(chances) : drawn;
}

function number(seat) {
  const named = PLAYER.seats.findIndex((one) => one.name === String(seat));
  if (named < 0 && !(Number.isInteger(seat) && PLAYER.seats[seat])) throw new Error(`${seat} is not one of the seats`);
  return named < 0 ? seat : named;
}

// Moves that differ from the best only by rounding are made equal to it.
function branches(out, space) {
  return space.counts.map((count, branch) => {
    const row = Array.from(out.probs.subarray(branch * PLAYER.choices, branch * PLAYER.choices + count));
    const best = row[argmax(row)];
    const tied = row.map((p) => (p > (1 - 2e-5) * best ? best : p));
    const total = sum(tied);
    return tied.map((p) => p / total);
  });
}

function flags(mask, space) {
  if (!mask && PLAYER.needs_mask) throw new Error("this player was trained with a mask of the legal moves; pass one");
  const counts = space.counts ?? [];
  const legal = listed(mask, space).map((flag) => (flag ? 1 : 0));
  const fits = legal.length === sum(counts);
  const rows = counts.map((count) => legal.splice(0, count));
  for (const [selector, option, first, end] of space.options ?? []) {
    if (rows[selector][option] && rows.slice(first, end).every(sum)) continue;
    rows[selector][option] = 0;
    for (const row of rows.slice(first, end)) row.fill(0)[0] = 1;
  }
  if (!fits || !rows.every(sum)) throw new Error(`the mask must be ${sum(counts)} flags, with a 1 for each legal move`);
  return rows.flat();
}

// A mask's flags in order. Those of a OneOf begin with one for each option.
function listed(mask, space) {
  const counts = space.counts ?? [];
  if (!mask || !counts.length) return Array(sum(counts)).fill(1);
  const items = mask[Symbol.iterator] ? Array.from(mask) : space.keys.map((key) => mask[key] ?? null);
  const byEntry = space.type === "nested" && !space.table && items.length === space.entries.length && typeof items[0] === "object";
  const all = byEntry ? items.flatMap((own, i) => listed(own, space.entries[i])) : items.flat(Infinity);
  if (all.length === counts.length && counts.every((count) => count === 2)) return all.flatMap((flag) => [1, flag]); // switches
  return space.one_of && all.length === sum(counts.slice(1)) ? [...Array(counts[0]).fill(1), ...all] : all;
}

// Follow the seat's steps.
function ask(observation, legal, seat) {
  const own = PLAYER.seats[seat];
  const numbers = Float32Array.from(observation, (x, i) => (x - (own.shift?.[i] ?? 0)) * (own.gain?.[i] ?? 1));
  if (numbers.length !== own.size || !numbers.every(Number.isFinite)) {
    throw new Error(`the observation must be a flat array of ${own.size} finite numbers, and it has ${numbers.length}`);
  }
  const memory = memories.get(seat) ?? new Float32Array(PLAYER.memory);
  const arrays = { ...weights, numbers, flags: Float32Array.from(legal), seat: Float32Array.of(seat), memory };
  for (const step of own.steps.flatMap((name) => STEPS[name])) {
    const [name, , operation, ...inputs] = step.split(" ");
    arrays[name] = OPERATIONS[operation](...inputs.map((one) => arrays[one] ?? Number(one)));
  }
  return arrays;
}

// Number by number. The second array repeats until it is as long as the first.
const paired = (f) => (a, b) => a.map((x, i) => f(x, b[i % b.length]));

function byRows(f) {
  return (x, width) => {
    const out = new Float32Array(x.length);
    for (let at = 0; at < x.length; at += width) out.set(f(x.subarray(at, at + width)), at);
    return out;
  };
}

const OPERATIONS = {
  add: paired((a, b) => a + b),
  sub: paired((a, b) => a - b),
  mul: paired((a, b) => a * b),
  div: paired((a, b) => a / b),
  remainder: paired((a, b) => a - b * Math.floor(a / b)),
  clamp_min: paired(Math.max),
  clamp_max: paired(Math.min),
  eq: paired((a, b) => Number(a === b)),
  gt: paired((a, b) => Number(a > b)),
  exp: (x) => x.map(Math.exp),
  sqrt: (x) => x.map(Math.sqrt),
  tanh: (x) => x.map(Math.tanh),
  matmul(a, b, inner) {
    const columns = b.length / inner;
    const out = new Float64Array((a.length / inner) * columns);
    for (let i = 0; i < a.length; i++) {
      const x = a[i];
      const to = Math.floor(i / inner) * columns;
      const from = (i % inner) * columns;
      if (x) for (let j = 0; j < columns; j++) out[to + j] += x * b[from + j];
    }
    return new Float32Array(out);
  },
  norm: byRows((row) => {
    const mean = sum(row) / row.length;
    const spread = Math.sqrt(sum(row.map((x) => (x - mean) ** 2)) / row.length + 1e-5);
    return row.map((x) => (x - mean) / spread);
  }),
  log_softmax: byRows((row) => {
    const best = row[argmax(row)];
    const total = Math.log(sum(row.map((x) => Math.exp(x - best))));
    return row.map((x) => x - best - total);
  }),
  argmax: (x, width) => Float32Array.from({ length: x.length / width }, (_, i) => argmax(x.subarray(i * width, (i + 1) * width))),
  slice: (x, start, stop) => x.subarray(start, stop),
  take: (x, places) => places.map((place) => x[place]),
  join(...xs) {
    const out = new Float32Array(sum(xs.map((x) => x.length)));
    xs.reduce((at, x) => (out.set(x, at), at + x.length), 0);
    return out;
  },
};

// 32 bits are a float. Fewer count steps from the least value.
function decoded(count, bits, least, step, text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const view = new DataView(bytes.buffer);
  return Float32Array.from({ length: count }, (_, i) => {
    if (bits === 32) return view.getFloat32(4 * i, true);
    let steps = 0;
    for (let bit = i * bits; bit < (i + 1) * bits; bit++) steps = 2 * steps + ((bytes[bit >> 3] >> (7 - (bit & 7))) & 1);
    return least + step * steps;
  });
}

// DATA
// END

const weights = Object.fromEntries(Object.entries(WEIGHTS).map(([name, stored]) => [name, decoded(...stored)]));
