import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from arena.errors import UserError
from arena_utils import DeterministicCategorical, SnapshotId, SnapshotPool, keep_snapshot, load_file, save_file


def add(pool, iteration, member=0, policy=0):
    pool.add(SnapshotId(policy, member, iteration), {"weights": {"w": torch.full((25,), float(iteration))}})


def on_disk(folder):
    return sorted(int(path.stem[-6:]) for path in folder.rglob("*.pt"))


def test_deterministic_categorical_gives_the_argmax():
    distribution = DeterministicCategorical(probs=torch.tensor([[0.4, 0.35, 0.25], [0.3, 0.3, 0.4]]))
    assert distribution.sample((50,)).tolist() == [[0, 2]] * 50


def test_a_snapshot_never_changes(tmp_path):
    pool, live = SnapshotPool(tmp_path), torch.zeros(3)
    pool.add(SnapshotId(1, 2, 40), {"weights": {"w": live}})
    live += 1
    assert pool.get(SnapshotId(1, 2, 40))["weights"]["w"].sum() == 0
    assert torch.load(tmp_path / "policy_1/member_2/iteration_000040.pt", weights_only=True)["weights"]["w"].sum() == 0
    with pytest.raises(ValueError, match="never change"):
        pool.add(SnapshotId(1, 2, 40), {"weights": {"w": live}})


def test_the_whole_history_is_served_from_a_bounded_cache(tmp_path):
    pool = SnapshotPool(tmp_path, cache_bytes=300)
    for iteration in range(20):
        add(pool, iteration)
    assert [pool.get(found)["weights"]["w"][0] for found in pool.history(0, 0)] == list(range(20))
    assert pool.cached_bytes == 300


def test_thinning_is_even_keeps_what_it_must_and_says_so_once(tmp_path):
    said = []
    pool = SnapshotPool(tmp_path, max_snapshots=16, notify=said.append)
    pool.in_use = lambda: {SnapshotId(0, 0, 7)}
    for iteration in range(400):
        add(pool, iteration)
    kept = [found.iteration for found in pool.history(0, 0)]
    assert len(set(kept) - {7}) == 16 and {0, 7, 399} <= set(kept) and kept == on_disk(tmp_path)
    assert np.diff(kept).max() <= 2 * 400 / 15
    assert len(said) == 1


def test_a_file_goes_only_when_no_state_names_it(tmp_path):
    pool = SnapshotPool(tmp_path, max_snapshots=2, notify=str)
    add(pool, 0), add(pool, 1)
    pool.release(pool.ids())
    add(pool, 2)
    assert on_disk(tmp_path) == [0, 1, 2]
    pool.release(pool.ids())
    assert on_disk(tmp_path) == [0, 2]


def resumed(folder, state, iteration):
    """What a resumed pool says, once it has been saved again."""
    pool = SnapshotPool(folder, notify=(said := []).append)
    pool.load_state_dict(state)
    pool.tidy(iteration)
    pool.release(pool.ids())
    return said


def test_resuming_sets_aside_what_the_state_does_not_know(tmp_path):
    pool = SnapshotPool(tmp_path / "pool")
    add(pool, 0), add(pool, 1), add(pool, 2)
    (damaged := pool.folder / SnapshotId(0, 0, 1).path).write_bytes(b"half")
    pool.history(0, 0).remove(SnapshotId(0, 0, 1))
    state = pool.state_dict()
    add(pool, 3), add(pool, 4)  # the first in the very iteration that was saved
    (mine := damaged.with_name("iteration_000009.pt.keep")).write_text("a user's copy")
    (said,) = resumed(pool.folder, state, 3)
    assert on_disk(pool.folder) == [0, 2] and on_disk(tmp_path / "set_aside") == [1, 3, 4] and mine.exists()
    assert str(tmp_path / "set_aside") in said


def test_resuming_finishes_thinning_in_silence_and_leaves_a_kept_snapshot_in_place(tmp_path):
    pool = SnapshotPool(tmp_path / "pool", max_snapshots=2, notify=str)
    add(pool, 0), add(pool, 1)
    keep_snapshot(pool.folder / SnapshotId(0, 0, 1).path)
    add(pool, 2)
    pool.release(pool.ids())
    add(pool, 3)
    assert on_disk(tmp_path) == [0, 1, 2, 3]
    assert not resumed(pool.folder, pool.state_dict(), 3) and on_disk(pool.folder) == on_disk(tmp_path) == [0, 1, 3]


def test_what_is_set_aside_leaves_the_pool_and_takes_its_partners_along(tmp_path):
    pool = SnapshotPool(tmp_path / "pool")
    add(pool, 0), add(pool, 8), add(pool, 0, policy=1), add(pool, 6, policy=1), add(pool, 7, member=1, policy=1)
    first = pool.set_aside([SnapshotId(0, 0, 8)])
    assert pool.history(0, 0) == [(0, 0, 0)] and pool.cached_bytes == 400 and on_disk(pool.folder) == [0, 0, 6, 7]
    add(pool, 8)
    second = pool.set_aside([SnapshotId(0, 0, 8)])
    assert first != second and on_disk(first) == on_disk(second) == [6, 8]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9), st.booleans()), max_size=25), st.integers(2, 5))
def test_any_sequence_keeps_the_pools_promises(tmp_path_factory, events, limit):
    folder = tmp_path_factory.mktemp("pool")
    pool, now, added, named = SnapshotPool(folder, limit, 250, notify=str), 0, {}, []
    for member, gap, saves in events:
        now += gap
        add(pool, now, member)
        added.setdefault(member, []).append(now)
        if saves:
            pool.release(named := pool.ids())
        assert pool.cached_bytes <= 250
        assert on_disk(folder) == sorted({found.iteration for found in [*named, *pool.ids()]})
    for member, iterations in added.items():
        kept = [int(pool.get(found)["weights"]["w"][0]) for found in pool.history(0, member)]
        assert (len(kept), kept[0], kept[-1]) == (min(limit, len(iterations)), iterations[0], iterations[-1])


def test_one_flipped_bit_is_noticed(tmp_path):
    path = tmp_path / "a.pt"
    save_file(path, "snapshot", {"weights": {"w": torch.zeros(5000)}})
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(UserError, match="a.pt is damaged"):
        load_file(path, "snapshot")
