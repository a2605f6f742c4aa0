"""A `redeal` that forgets a card is found out however late the card is hidden, and a sound one is left in peace."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from conftest import ROOT

from arena.common.user_code import load_object
from arena.games import describe
from arena.games.adapters.copies import Position
from arena.games.adapters.sources import make_adapter
from arena.games.worlds.base import Moment, NoWorlds, pick, play
from arena.games.worlds.sources import Determinizer, source_for

GAMES = f"{ROOT}/tests/hidden_games.py"
UNLOCKING = [3, 0, 1, 0, 4, 0, 1, 0]


@cache
def spec_of(env_id):
    """One for all of a game's variants, which have the same spaces, as probing is slow."""
    return describe(env_id)


def spec_with(env_id, kwargs):
    return replace(spec_of(env_id), env_kwargs=kwargs)


def moment_after(env_id, kwargs, moves=(), seed=0):
    game = make_adapter(load_object(env_id), kwargs)
    views = game.reset(seed).views
    for move in moves:
        views = game.step(dict.fromkeys(views, move)).views
    return Moment(Position(game, views), min(views))


@pytest.mark.parametrize("by", ["rule", "discard"])
@pytest.mark.parametrize(
    ("kwargs", "field"),
    [({}, "down"), ({"is_read": False}, "down"), ({"kept_as": "holders"}, "holders"), ({"kept_as": "lists"}, "lists")],
)
def test_a_card_that_is_hidden_in_mid_game_must_be_redealt(by, kwargs, field):
    env_id, kwargs = f"{GAMES}:Tucked", kwargs | {"by": by}
    with pytest.raises(NoWorlds, match=f"`{field}` has a part"):
        source_for(spec_with(env_id, kwargs), moment_after(env_id, kwargs).position.game)


@pytest.mark.parametrize("kept_as", ["fields", "holders", "lists"])
@pytest.mark.parametrize("forgets", [False, True])
def test_a_card_that_only_skill_hides_leaves_search_without_worlds_if_it_is_forgotten(kept_as, forgets):
    env_id, kwargs = f"{GAMES}:Tucked", {"by": "skill", "kept_as": kept_as, "forgets": forgets}
    spec, rng = spec_with(env_id, kwargs), np.random.default_rng(0)
    for card in range(8, 12):  # look-alikes, which differ only in the card that lies face down
        moment, player = moment_after(env_id, kwargs, UNLOCKING), Determinizer(spec, "the bare network moves")
        stock = [other for other in range(8, 20) if other != card]
        moment.position.game.redealer.__self__.lay_out([0, 1, 2, 3], [4, 5, 6, 7], stock, [card])
        moment.position.views[0] = moment.position.game.view_of(0)
        assert player.draw(moment_after(env_id, kwargs), 1, rng)
        if forgets:
            with pytest.warns(match="bare network moves.*has a part"):
                assert not player.draw(moment, 1, rng)
        else:
            assert len({world.game.redealer.__self__.piles()[3][0] for world in player.draw(moment, 20, rng)}) > 4


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        (f"{ROOT}/examples/tricks.py:make", {}),
        (f"{ROOT}/examples/climbing.py:Climbing", {}),
        (f"{GAMES}:Points", {}),
        (f"{GAMES}:Parity", {"face_up": 4, "forgets": False}),
        (f"{GAMES}:Tucked", {"by": "rule", "forgets": False}),
        (f"{GAMES}:Tucked", {"by": "discard", "forgets": False}),
        (f"{GAMES}:Tucked", {"by": "discard", "forgets": False, "kept_as": "holders"}),
    ],
)
def test_a_sound_redeal_has_worlds_at_every_position(env_id, kwargs):
    spec, rng = spec_with(env_id, kwargs), np.random.default_rng(1)
    for seed in range(1000, 1010):
        game, views = moment_after(env_id, kwargs, seed=seed).position
        source = source_for(spec, game)
        while views:
            assert source.draw(Moment(Position(game, views), seat := min(views)), 1, rng)
            views = play(spec, game, {seat: int(pick(source.chances([(seat, views[seat])]), rng.random(1))[0])}).views
