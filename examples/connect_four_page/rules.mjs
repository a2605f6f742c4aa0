// Connect Four, ported by hand. A position is a list of columns, each with its stones' seats from the bottom up.

export const ROWS = 6;
export const COLUMNS = 7;

export const start = () => Array.from({ length: COLUMNS }, () => []);
export const moverOf = (columns) => columns.flat().length % 2;
export const legal = (columns) => columns.map((stones) => Number(stones.length < ROWS));
export const play = (columns, move) => columns.with(move, [...columns[move], moverOf(columns)]);

// As the game that was trained on: [row from the top][column][own stone, other's stone], flattened.
export function observe(columns, seat) {
  const numbers = [];
  for (let row = ROWS - 1; row >= 0; row--) {
    for (const stones of columns) numbers.push(Number(stones[row] === seat), Number(stones[row] === 1 - seat));
  }
  return numbers;
}

export function winnerOf(columns) {
  for (const [x, stones] of columns.entries()) {
    for (const [y, seat] of stones.entries()) {
      const isFour = ([right, up]) => [1, 2, 3].every((n) => columns[x + n * right]?.[y + n * up] === seat);
      if ([[1, 0], [0, 1], [1, 1], [1, -1]].some(isFour)) return seat;
    }
  }
  return null;
}
