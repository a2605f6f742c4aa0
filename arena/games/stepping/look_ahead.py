"""What each of a seat's moves would bring about at once, found in copies of a game. It runs beside the game.

A move has these measures: the game's RESULT if it ends it, the side's lead in POINTS, its MOBILITY, which is the next
mover's number of moves and counts against it if that is a rival, and then sums over groups of the seat's observation.
"""

import numpy as np

from arena.games.adapters.copies import Copier, is_open
from arena.games.spec import GameSpec
from arena.games.stepping.rollouts import legal_actions
from arena.games.stepping.slot import read_scores
from arena.games.worlds.base import Moment, fresh_chance, play
from arena.games.worlds.redeal_checks import redealt

RESULT, POINTS, MOBILITY, FIRST_GROUP = range(4)
MOST_COPIES = 12  # moves that are tried, where each takes a copy in Python


def can_look_ahead(spec: GameSpec) -> bool:
    """Whether a game that can be copied has copies that hold no secret."""
    return is_open(spec) or (spec.redeals and not spec.open_spiel)


def look_ahead(
    spec: GameSpec, moment: Moment, earned: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Legal moves in a random order, repeated if they are few, and their measures: [move, measure].

    `groups` has the measure that each entry of the observation adds to, or 0. Other movers play at random.
    """
    rng, seat, world = np.random.default_rng(seed), moment.seat, moment.position
    moves = rng.permutation(legal_actions(spec, seat, world.views[seat]))[:MOST_COPIES]
    measures = np.zeros((len(moves), max(groups.max(), FIRST_GROUP) + 1), np.float32)
    is_rival = np.not_equal(spec.teams, spec.teams[seat])
    with fresh_chance(world.game, rng):
        if not is_open(spec):
            world = redealt(Copier(world.game).copy(rng), moment, rng)
        joint = {mover: int(rng.choice(legal_actions(spec, mover, view))) for mover, view in world.views.items()}
        copier = Copier(world.game)
        for move, own in zip(moves.tolist(), measures, strict=True):
            game, returns = copier.copy(rng if spec.chance else None), earned.copy()
            step = play(spec, game, joint | {seat: move})
            if (observation := game.observe(seat) if seat not in step.views else step.views[seat][0]) is not None:
                own[:] = np.bincount(groups, spec.layout.rows([(seat, (observation, None))])[0][0], len(own))
            for paid, reward in step.rewards.items():
                returns[paid] += np.sum(reward)
            points = np.array(read_scores(game.scorer(), game.seats)) if spec.keeps_score else returns
            own[RESULT] = 0 if step.views else np.sign(returns[seat] - returns[is_rival].max())
            own[POINTS] = points[seat] - points[is_rival].max()
            for mover, view in step.views.items():
                own[MOBILITY] += len(legal_actions(spec, mover, view)) * (-1 if is_rival[mover] else 1)
    tried = np.arange(MOST_COPIES) % len(moves)
    return moves[tried], measures[tried]
