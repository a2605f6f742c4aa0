"""Whose turn it is, also after a run is resumed with another number of processes."""

from types import SimpleNamespace

import numpy as np
import pytest

from arena.train.schedule import Schedule


def schedule(size, ranks, shares_members):
    args, setup = SimpleNamespace(iterations_per_reload=2), SimpleNamespace(shares_members=shares_members)
    made = Schedule(SimpleNamespace(args=args, setup=setup, rng=np.random.default_rng(0), iteration=0), 1, size)
    made.ranks = ranks
    return made


def finish_round(made):
    turns = []
    while not turns or not made.round_is_over:
        made.begin()
        turns.append(made.by_rank())
        while not made.turn_is_over:
            made.count_iteration()
        made.end()
    return turns


def test_each_member_has_one_turn_in_a_round_and_keeps_to_its_rank():
    turns = finish_round(schedule(5, 2, False))
    assert sorted((index, rank) for turn in turns for rank, (index,) in turn.items()) == [(n, n % 2) for n in range(5)]
    assert list(map(len, turns)) == [2, 2, 1]


def test_fewer_processes_still_finish_a_generation():
    before, after = schedule(2, 2, False), schedule(2, 1, False)
    before.begin(), before.count_iteration()
    after.load_state_dict(before.state_dict())
    assert not after.round_is_over and sorted(turn[0] for turn in finish_round(after)) == [[0], [1]]


@pytest.mark.parametrize("iterations", [1, 2])
def test_more_processes_never_leave_one_waiting_where_all_must_take_part(iterations):
    before, after = schedule(2, 1, True), schedule(2, 2, True)
    before.begin()
    for _ in range(iterations):
        before.count_iteration()
    before.end()
    after.load_state_dict(before.state_dict())
    assert finish_round(after) == [{0: [0], 1: [1]}]
