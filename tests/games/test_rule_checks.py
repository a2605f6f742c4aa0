"""A slip in compiled rules is the game's failure, at its own line, wherever the rules run."""

from dataclasses import replace
from functools import cache
from traceback import extract_tb

import numpy as np
import pytest
from conftest import ROOT, state_of, train
from numba import njit

from arena.errors import GameError
from arena.games import Host, describe, game_seeds
from arena.games.rule_checks import CHECKED
from arena.play import find, load_player
from arena.search.puct import Search
from arena.train.tactics import prove

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_figures")]
RULES = ROOT / "tests" / "slipping_rules.py"


@cache
def sound_spec():
    return describe(str(RULES))


def named(slip):
    """What the message must hold."""
    if slip == "mover":
        return "`mover` to a number that is no seat"
    line = next(n for n, text in enumerate(RULES.read_text().splitlines(), 1) if text.endswith(f"# slip: {slip}"))
    return f'{RULES.name}", line {line},'


def step(games):
    games.actions[:] = 1
    games.step()


def uniform(obs, masks, seats, labels):
    return masks / masks.sum(1, keepdims=True), np.zeros(len(obs), np.float32)


def search(games, **traits):
    Search(replace(games.spec, **traits), 100).run(games.positions(np.arange(games.size)), uniform)


def uct(games, **traits):
    games.spec = replace(games.spec, **traits)
    load_player("mcts:100", games.spec).act(games, find(games.acting))


USES = {
    "step": step,
    "proofs": lambda games: prove(games, 600, 1.0),
    "uct": uct,
    "uct in Python": lambda games: uct(games, competitive=False),
    "puct": lambda games: search(games, chance_in_play=False),
    "puct with chance": lambda games: search(games, chance_in_play=True),
}


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize(
    ("slip", "use"),
    [(slip, use) for slip in ("rule", "helper") for use in USES]
    + [("mover", use) for use in USES if use != "uct in Python"]
    + [("observe", use) for use in ("step", "puct")],
)
def test_a_slip_fails_the_game_at_its_line(slip, use, threads):
    with Host(replace(sound_spec(), env_kwargs={"slip": slip}), 4, threads) as host:
        (games := host.open(4)).reset(game_seeds(4, 0))
        for _ in range(8):
            step(games)
        with pytest.raises(GameError) as failure:
            USES[use](games)
    assert named(slip) in str(failure.value) and str(failure.value).count("File ") <= 1


def test_a_run_that_meets_a_slip_saves_and_stops(tmp_path, refused):
    flags = "--env-id", RULES, '--env-kwargs {"slip":"helper"} --proof-nodes 0 --total-iterations 300'
    assert named("helper") in refused(train, tmp_path / "run", *flags, status=1)
    assert not state_of(tmp_path / "run")["finished"]


@njit
def depth(cells, index):
    return cells[index] if index > 5 else 1 + depth(cells, index + 3)


@njit(inline="always")
def inlined(cells, index):
    return depth(cells, index)


@njit("int8(int64)")
def as_a_byte(number):
    return number


def test_a_checked_helper_may_recur_be_inlined_and_declare_its_types():
    rule = njit(**CHECKED)(lambda cells, index: inlined(cells, index) + as_a_byte(256 + 10))
    assert rule(np.arange(7), 0) == 1 + 1 + 6 + 10
    with pytest.raises(IndexError):
        rule(np.arange(7), 1)


def reads_flat(cells):
    return cells.flat[4]


def writes_flat(cells):
    cells.flat[cells.size] = 1


def divides(cells):
    return 1 // cells[0, 0]


@pytest.mark.parametrize("rule", [reads_flat, writes_flat, divides])
def test_other_slips_name_their_line_too(rule):
    with pytest.raises((IndexError, ZeroDivisionError)) as slip:
        njit(**CHECKED)(rule)(np.zeros((2, 2), int))
    assert extract_tb(slip.tb)[-1].lineno == rule.__code__.co_firstlineno + 1
