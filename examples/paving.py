"""Paving: a tile game for two to four, as a plain class.

Take all the tiles of one colour from a cart, and lay them in a street. You score a point for each tile of that colour
that the street then has, and lose one for each that does not fit. Who fills a street scores 2 for each of its colours,
and the street is cleared. The cart is refilled from the bag. When the bag is empty, the most points win.

python ppo_selfplay.py --env-id examples/paving.py:Paving --max-seconds 180
python -m arena evaluate RUN examples/paving.py:greedy
"""

from random import Random

COLOURS = ["red", "blue", "gold", "green", "white"]
CARTS, LOAD, STREETS, LENGTH, TILES_OF_A_COLOUR = 4, 4, 3, 7, 16
Move = tuple[int, str, int]


class Paving:
    def __init__(self, rng: Random, players: int = 2) -> None:
        axes = {"cart": CARTS, "colour": COLOURS, "street": STREETS, "seat": players}
        arrays: dict = {"carts": ("cart", "colour"), "streets": ("street", "colour")}
        arrays |= {"room": ("street",), "bag": ("colour",), "lead": ("seat",)}
        self.metadata = {"axes": axes, "move": ("cart", "colour", "street"), "observation": arrays, "moves_seen": True}
        self.players, self.turn, self.points = players, 0, [0] * players
        self.bag = list(range(len(COLOURS))) * TILES_OF_A_COLOUR
        rng.shuffle(self.bag)
        self.unseen = [TILES_OF_A_COLOUR] * len(COLOURS)
        self.carts = [[0] * len(COLOURS) for _ in range(CARTS)]  # so many tiles of each colour
        self.streets = [[0] * len(COLOURS) for _ in range(STREETS)]
        for cart in self.carts:
            self.refill(cart)

    def refill(self, cart: list[int]) -> None:
        for _ in range(min(LOAD - sum(cart), len(self.bag))):
            colour = self.bag.pop()
            cart[colour] += 1
            self.unseen[colour] -= 1

    def legal_moves(self) -> list[Move]:
        return [
            (cart, COLOURS[colour], street)
            for cart, tiles in enumerate(self.carts)
            for colour, count in enumerate(tiles)
            if count
            for street in range(STREETS)
        ]

    def outcome(self, move: Move) -> tuple[list[int], int]:
        """The street after a move, and the points that it scores."""
        cart, colour, street = move[0], COLOURS.index(move[1]), list(self.streets[move[2]])
        taken = self.carts[cart][colour]
        laid = min(taken, LENGTH - sum(street))
        street[colour] += laid
        points = street[colour] - (taken - laid)
        if sum(street) == LENGTH:
            return [0] * len(COLOURS), points + 2 * sum(map(bool, street))
        return street, points

    def play(self, move: Move) -> None:
        cart, colour, street = move
        self.streets[street], points = self.outcome(move)
        self.points[self.turn] += points
        self.carts[cart][COLOURS.index(colour)] = 0
        self.refill(self.carts[cart])
        self.turn = (self.turn + 1) % self.players

    def result(self) -> list[float] | None:
        """1 for a win, and the losers share the cost."""
        if self.bag:
            return None
        won = [points == max(self.points) for points in self.points]
        return [(self.players * one / sum(won) - 1) / (self.players - 1) for one in won]

    def scores(self) -> list[int]:
        return self.points

    def observe(self, seat: int) -> dict[str, list]:
        lead = [self.points[seat] - points for points in self.points[seat:] + self.points[:seat]]
        room = [LENGTH - sum(street) for street in self.streets]
        return {"carts": self.carts, "streets": self.streets, "room": room, "bag": self.unseen, "lead": lead}

    def redeal(self, seat: int, rng: Random) -> None:
        self.bag.sort()  # only its order is hidden
        rng.shuffle(self.bag)

    def view(self, seat: int) -> dict:
        places = [f"Cart {at}" for at in range(CARTS)] + [f"Street {at}" for at in range(STREETS)]
        tiles = [[COLOURS[at] for at, n in enumerate(row) for _ in range(n)] for row in self.carts + self.streets]
        return {**dict(zip(places, tiles, strict=True)), "Points": str(self.points), "Bag": str(len(self.bag))}


def greedy(game: Paving) -> Move:
    """The most points now."""
    return max(game.legal_moves(), key=lambda move: game.outcome(move)[1])
