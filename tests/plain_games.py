"""Plain classes, and bots for them."""

import random


class Heaps:
    """It hides nothing, but does not say so, and its start is drawn."""

    players = 2
    metadata = {"axes": {"heap": 2, "take": [1, 2]}, "move": ("heap", "take"), "observation": {"heaps": ("heap",)}}

    def __init__(self, rng, most=4):
        self.heaps, self.turn = [rng.randint(1, most), rng.randint(1, most)], 0

    def legal_moves(self):
        return [(heap, take) for heap in (0, 1) for take in (1, 2) if take <= self.heaps[heap]]

    def play(self, move):
        self.heaps[move[0]] -= move[1]
        self.turn = 1 - self.turn

    def result(self):
        return None if any(self.heaps) else [2 * self.turn - 1, 1 - 2 * self.turn]

    def observe(self, seat):
        return {"heaps": self.heaps}


class Crosses:
    """Noughts and crosses. Its board is given as rows, and a move is a bare label."""

    players = 2
    CELLS = [column + row for row in "123" for column in "abc"]
    LINES = ["012", "345", "678", "036", "147", "258", "048", "246"]
    metadata = {"axes": {"cell": CELLS}, "move": ("cell",), "observation": {"board": ("cell", 2), "made": ()}}

    def __init__(self, rng):
        self.marks, self.turn = [None] * 9, 0

    def legal_moves(self):
        return [cell for cell, mark in zip(self.CELLS, self.marks, strict=True) if mark is None]

    def play(self, move):
        self.marks[self.CELLS.index(move)], self.turn = self.turn, 1 - self.turn

    def result(self):
        if any(all(self.marks[int(at)] == 1 - self.turn for at in line) for line in self.LINES):
            return [2 * self.turn - 1, 1 - 2 * self.turn]
        return None if None in self.marks else [0, 0]

    def observe(self, seat):
        cells = [[mark == seat, mark == 1 - seat] for mark in self.marks]
        return {"board": [cells[:3], cells[3:6], cells[6:]], "made": 9 - self.marks.count(None)}


class Shells:
    """The first seat hides a pea under one of four shells, and the second wins by naming it."""

    players = 2
    metadata = {"axes": {"shell": 4}, "move": ("shell",), "observation": {"pea": ("shell",)}}

    def __init__(self, rng):
        self.pea, self.guess, self.turn = None, None, 0

    def legal_moves(self):
        return range(4)

    def play(self, move):
        self.pea, self.guess, self.turn = (move, None, 1) if self.turn == 0 else (self.pea, move, 0)

    def result(self):
        return None if self.guess is None else [-1, 1] if self.guess == self.pea else [1, -1]

    def observe(self, seat):
        return {"pea": [seat == 0 and self.pea == shell for shell in range(4)]}


class RedealtShells(Shells):
    def redeal(self, seat, rng):
        if seat == 1 and self.pea is not None:
            self.pea = rng.choice(range(4))


class RolledShells(Shells):
    """Chance puts the pea there once the guess is made. Only the generator knows where."""

    metadata = {**Shells.metadata, "perfect_information": True, "fair_copies": True}

    def __init__(self, rng):
        self.pea, self.guess, self.turn, self.rng = None, None, 1, rng

    def play(self, move):
        self.pea, self.guess = self.rng.randrange(4), move


def first(game):
    return next(iter(game.legal_moves()))


def vandal(game):
    move = first(game)
    while game.result() is None:
        game.play(first(game))
    return move


def cheat(game):
    if hasattr(game, "rng"):
        return game.rng.randrange(4)
    return random.randrange(4) if game.pea is None else game.pea


def too_greedy(game):
    return 0, 3
