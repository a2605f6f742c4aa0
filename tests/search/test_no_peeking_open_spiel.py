"""Two OpenSpiel games that look alike to a seat get the same worlds and the same moves, at any depth.

Look-alikes are made here by exchanging cards in a history, and OpenSpiel alone judges what is legal and what is seen.
"""

import itertools
import random
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pyspiel
import pytest
from conftest import ROOT, untrained
from hypothesis import given, settings
from hypothesis import strategies as st

from arena import load_policy
from arena.games import describe
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.stepping.moments import Moments
from arena.games.stepping.rollouts import PlainSearch
from arena.games.worlds.base import Moment, Open
from arena.games.worlds.sources import source_for

THREE_AT_POKER = "universal_poker(numPlayers=3,stack=1200 1200 1200,blind=50 100 0,firstPlayer=3 1)"
DEALT = [
    "bridge(use_double_dummy_result=false)",
    "euchre",
    "euchre(allow_lone_defender=true,stick_the_dealer=false)",
    "gin_rummy",
    "hearts",
    "hearts(can_lead_any_club=true,can_lead_hearts_instead_of_qs=true,qs_breaks_hearts=false)",
    "oh_hell",
    "oh_hell(players=5,num_suits=3,num_cards_per_suit=9)",
    "skat",
    "spades",
]
UNFOLDED = [
    "bargaining(prob_end=0.2)",
    "blackjack",
    "hanabi(players=2,colors=2,ranks=3,hand_size=2,max_information_tokens=3,max_life_tokens=2)",
    "kuhn_poker(players=3)",
    "leduc_poker",
    "liars_dice",
    THREE_AT_POKER,
]
GOING_ALONE = 29, 30  # or not: Euchre's rules make that public, though OpenSpiel's tensor leaves it out
MOMENTS = st.integers(0, 10**6), st.integers(0, 10**6)
FOLDER = TemporaryDirectory()


@cache
def game_of(name):
    return OpenSpiel(pyspiel.load_game(name))


@cache
def spec_of(name):
    return describe(f"openspiel/{name}")


@cache
def player(name):
    (folder := Path(FOLDER.name, str(len(list(Path(FOLDER.name).iterdir()))))).mkdir()
    return untrained(folder, spec_of(name))


def after(name, history):
    state = game_of(name).new_state()
    list(map(state.apply_action, history))
    return state


def decisions(name, seed):
    """All those of a game that is played at random."""
    rng, state, found = random.Random(seed), game_of(name).new_state(), []
    while not state.is_terminal():
        found += [] if state.is_chance_node() else [state.clone()]
        state.apply_action(rng.choice(state.legal_actions()))
    return found or decisions(name, seed + 1)


def shown(name, history, seat, while_dealing=True):
    """Whose turn it is and what the seat sees, step by step. It ends at an illegal move."""
    state = (game := game_of(name)).new_state()
    for action in history:
        if action not in state.legal_actions():
            return
        own = action if state.current_player() == seat else None
        state.apply_action(action)
        seen = None
        if not state.is_chance_node() or (while_dealing and name in UNFOLDED):
            seen = [part.tobytes() for part in game.look(state, seat)]
        yield own, state.current_player(), seen


def look_alike(name, state, seed):
    """A state that differs, if it can, in what chance and the others did unseen by the mover."""
    rng, seat, history = random.Random(seed), state.current_player(), state.history()
    wanted = list(shown(name, history, seat))
    places = [place for place, turn in enumerate(state.full_history()) if turn.player != seat]
    chosen = [place for place in places if state.full_history()[place].player >= 0]
    for place in [*rng.choices(places, k=20), *chosen[:12]]:
        if name.startswith("euchre") and history[place] in GOING_ALONE:
            continue
        old, legal = history[place], after(name, history[:place]).legal_actions()
        for new in rng.sample(legal, len(legal) if len(legal) > 52 else 1):
            other = history[:place] + [{old: new, new: old}.get(action, action) for action in history[place:]]
            if all(a == b for a, b in itertools.zip_longest(shown(name, other, seat), wanted)):
                history, old = other, new
        if len(legal) > 52:  # one pass through so many is enough
            break
    return after(name, history)


def alike(name, seed, depth):
    states = decisions(name, seed)
    return (state := states[depth % len(states)]), look_alike(name, state, seed)


def moment_of(name, state):
    return Moment(Moments(spec_of(name)).position([state]), state.current_player())


def worlds_of(name, state, seed=0, count=4):
    moment = moment_of(name, state)
    source = source_for(spec_of(name), moment.position.game)
    return [world.game.state for world in source.draw(moment, count, np.random.default_rng(seed))]


def moves_in(name, state, seed):
    """Search's move, its value, and the move of mcts:N."""
    policy, seat = load_policy(player(name), 16, seed=seed), state.current_player()
    seen, mask = game_of(name).look(state, seat)
    plain = PlainSearch(spec_of(name)).move(moment_of(name, state), np.zeros(state.num_players()), 16, 1.4, seed)
    return policy.act(seen, seat, mask, game=state), policy.value(seen, seat, mask, game=state), plain


@pytest.mark.parametrize("name", DEALT + UNFOLDED)
@settings(max_examples=8)
@given(*MOMENTS)
def test_look_alikes_get_the_same_worlds_and_each_would_have_shown_the_seat_the_same(name, seed, depth):
    state, other = alike(name, seed, depth)
    first, second = ([world.history() for world in worlds_of(name, one, seed)] for one in (state, other))
    assert first == second and len(first) == 4
    seen = [list(shown(name, history, state.current_player(), False)) for history in (state.history(), *first)]
    assert all(one == seen[0] for one in seen)


@pytest.mark.parametrize("name", DEALT + UNFOLDED)
@settings(max_examples=3)
@given(*MOMENTS)
def test_look_alikes_get_the_same_moves_from_search_and_from_mcts(name, seed, depth):
    first, second = (moves_in(name, state, seed) for state in alike(name, seed, depth))
    assert first == second


@pytest.mark.parametrize("name", DEALT + UNFOLDED)
def test_look_alikes_differ(name):
    assert any(str(state) != str(other) for state, other in (alike(name, seed, seed) for seed in range(10)))


@pytest.mark.parametrize("name", ["euchre", "hearts", "oh_hell", "leduc_poker"])
def test_look_alikes_get_other_moves_from_a_search_that_is_given_the_true_state(name):
    with mock.patch("arena.games.worlds.sources.source_for", lambda spec, *_: Open(spec)):
        pairs = ([moves_in(name, state, seed) for state in alike(name, seed, seed)] for seed in range(30))
        assert any(first != second for first, second in pairs)


def test_every_game_that_is_dealt_is_tested_here_and_no_resampler_is_called():
    from arena.games.worlds.piles import TABLES

    assert {name.partition("(")[0] for name in DEALT} == set(TABLES)
    assert not [path for path in (ROOT / "arena").rglob("*.py") if "resample_from_infostate" in path.read_text()]


@pytest.mark.parametrize("seed", range(3))
def test_oh_hells_bid_does_not_depend_on_the_others_cards(seed):
    first, second = (after("oh_hell", [1, 2, 24, *others, 1]) for others in ([0, 4], [44, 48]))
    assert moves_in("oh_hell", first, seed) == moves_in("oh_hell", second, seed)


def test_euchres_undealt_cards_and_hidden_discard_are_drawn_afresh():
    """Seat 0 deals cards 0 to 19 in turn, and turns up 20. Seat 1 orders it up, and the dealer lays away 0."""
    worlds = worlds_of("euchre", after("euchre", [0, *range(21), 25, 0]), count=1800)
    unseen = [card for card in range(24) if card not in (1, 5, 9, 13, 17, 20)]
    discards = Counter(world.history()[-1] for world in worlds)
    undealt = Counter(card for world in worlds for card in set(range(24)) - set(world.history()[1:22]))
    assert discards == pytest.approx(dict.fromkeys(unseen, 1800 / 18), abs=35)
    assert undealt == pytest.approx(dict.fromkeys(unseen, 1800 * 3 / 18), abs=55)


def test_worlds_are_spread_evenly_over_all_the_deals_that_the_voids_allow():
    """A card's suit is its remainder by 4. Seat 0 has led suit 0, of which the others had none, and leads again."""
    name = "oh_hell(num_cards_per_suit=3,num_tricks_fixed=3)"

    def history(a, b, c, d):
        return [3, 2, 8, 1, 2, 9, a, c, 10, b, d, 3, 12, 12, 12, 8, 1, 2]

    def hands(history):
        return frozenset(history[3:11:3]), frozenset(history[4:11:3])

    deals = [history(*cards) for cards in itertools.permutations([0, 4, 5, 6, 7, 11], 4)]
    possible = {hands(deal) for deal in deals if len(list(shown(name, deal, 0))) == len(deal)}
    found = Counter(hands(world.history()) for world in worlds_of(name, after(name, history(5, 6, 7, 11)), count=900))
    assert len(possible) == 6 and found == pytest.approx(dict.fromkeys(possible, 150), abs=40)


def test_deals_are_even_where_the_bars_overlap():
    from arena.games.worlds.cards import deal

    barred, sizes = np.zeros((6, 4), bool), np.array([2, 2, 1, 1])
    barred[:3, 0] = barred[2:4, 1] = True
    possible = {one for one in itertools.permutations([0, 0, 1, 1, 2, 3]) if not barred[range(6), one].any()}
    found = Counter(map(tuple, deal(barred, sizes, 1000 * len(possible), np.random.default_rng(0)).tolist()))
    assert found == pytest.approx(dict.fromkeys(possible, 1000), abs=120)


@pytest.mark.parametrize("name", DEALT)
def test_worlds_are_found_at_every_move_of_a_hand(name):
    assert all(worlds_of(name, state, count=1) for state in decisions(name, 1))


def test_gin_rummy_has_worlds_after_a_knock_and_they_do_not_show_the_knockers_deadwood():
    rng, state = random.Random(0), (game := pyspiel.load_game("gin_rummy")).new_initial_state()
    bots = [pyspiel.make_simple_gin_rummy_bot(game.get_parameters(), seat) for seat in range(2)]
    while state.current_phase().name != "LAYOFF":
        mover = state.current_player()
        state.apply_action(rng.choice(state.legal_actions()) if mover < 0 else bots[mover].step(state))
    knocker, worlds = 1 - state.current_player(), worlds_of("gin_rummy", state, count=8)
    assert len({frozenset(world.hands()[knocker]) for world in worlds}) > 1
    assert all(world.deadwood()[knocker] <= 10 for world in worlds)


def test_search_bargains_on_when_talks_may_break_down():
    state = after(name := "bargaining(prob_end=0.2)", [0])
    for _ in range(5):
        assert moves_in(name, state, 0)[0] in state.legal_actions()
        state.apply_action(state.legal_actions()[0])
        if state.is_chance_node():
            state.apply_action(max(state.chance_outcomes(), key=lambda outcome: outcome[1])[0])


def test_poker_for_three_is_described():
    """In a process of its own, as OpenSpiel's resampler would take this one down."""
    code = f"from arena.games import describe; print(describe('openspiel/{THREE_AT_POKER}').num_seats)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "3\n"
