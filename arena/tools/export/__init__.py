"""Write a trained player as one file that runs without this project, and check that it plays the same.

bot.py needs only NumPy, and bot.mjs, for a browser or Node, needs nothing. policy.onnx holds any network.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from tyro.conf import Positional

from arena.common.config import parse_tool, report_unused
from arena.common.processes import usable_cores
from arena.common.statistics import mean_interval
from arena.common.user_code import anchored
from arena.errors import RunError, UserError
from arena.games import GameSpec, Host, describe
from arena.judge.measure import Measure
from arena.nn import Agent
from arena.play.loading import NASH, check_same_game, is_trained, load_agents, load_snapshots
from arena.play.players import RandomPlayer, player_of
from arena.play.records import meet, self_play
from arena.play.transcripts import as_line
from arena.run import setting
from arena.tools._files import require_ours
from arena.tools._players import require_trusted
from arena.tools._results import python_command
from arena.tools.export import one_file, onnx_file, samples, shrinking
from arena_utils import write_whole


@dataclass
class Args:
    player: Positional[str]
    """a run or a snapshot"""
    out: str | None = None
    """the file to write: .py, .mjs or .onnx; by default policy.onnx"""
    max_bytes: int | None = setting(None, at_least=1)
    """round the weights of a .py or .mjs file until it fits, and if that is not enough, distil a smaller network"""
    distil_seconds: float = setting(60, above=0)
    """how long that may take"""
    min_strength: float = setting(0.8, between=(0, 1))
    """the share of the original's lead over random play that such a file must keep, or it is not written"""
    env_id: str | None = None
    """the game to check it in, if that is code of your own that has moved"""
    network: str | None = None
    """file.py:Class, if it was trained with a network of your own"""


def game_of(args: Args, saved: GameSpec, argv: Sequence[str]) -> GameSpec:
    if args.env_id:
        spec = describe(anchored(args.env_id), saved.env_kwargs).encoded_like(saved)
        check_same_game(args.player, saved, spec)
        return replace(saved, env_id=spec.env_id)
    require_trusted(args.player, saved.env_id, saved.env_kwargs, ["export", *argv])  # an export is checked in real play
    return saved


def write_onnx(args: Args, argv: Sequence[str], agents: list[Agent], out: Path) -> None:
    spec, where = agents[0].spec, "positions of real play"
    try:
        if spec.layout.frames:
            raise UserError("the model is given stacked frames")
        with Host(game_of(args, spec, argv), 1, 0) as host:
            games, _ = samples.played_games(host, agents)
    except UserError as obstacle:  # ONNX needs no game
        if args.env_id and not spec.layout.frames:
            raise
        games, where = samples.random_games(spec.layout), "random inputs"
        print(f"It is checked on random inputs: {obstacle}")
    model, about = onnx_file.model_of(agents)
    error = samples.require_agreement("The ONNX model", agents, games, onnx_file.answers_of(model, agents, games))
    write_whole(out, model)
    write_whole(out.with_suffix(".json"), about.encode())
    print(f"Wrote {out}, in opset {onnx_file.OPSET}, and {out.with_suffix('.json')}, which describes its inputs.")
    print(f"On {sum(map(len, games))} {where}, onnxruntime agrees with load_policy to within {error:.1e}.")


def write_one_file(args: Args, argv: Sequence[str], original: list[Agent], out: Path) -> None:
    spec, agents, grids, how = game_of(args, original[0].spec, argv), original, None, ""

    def size(agents: list[Agent], grids: one_file.Grids | None) -> int:
        return len(one_file.source_of(agents, out.suffix, grids))

    with Host(spec, 512 if spec.fast else 64, 0) as host:
        if args.max_bytes and size(agents, None) > args.max_bytes:
            torch.set_num_threads(min(usable_cores(), 4))
            agents, grids, how = shrinking.fit(agents, host, size, args.max_bytes, args.distil_seconds)
            torch.set_num_threads(1)
            result, kept = against_the_original(host, agents, original)
            print(f"It was {how}. {result}")
            if kept < args.min_strength:
                raise RunError(
                    f"In {args.max_bytes:,} bytes it keeps at most {kept:.0%} of the original's lead over random play, "
                    f"so {out} was not written. Raise --max-bytes ({size(*shrinking.rounded(original, 7)):,} would "
                    f"hold 7 bits), or lower --min-strength from {args.min_strength:g} to accept a weaker player."
                )
        games, records = samples.played_games(host, agents)
        source, runtime = one_file.source_of(agents, out.suffix, grids), "Node"
        if out.suffix == ".py" or not (answers := one_file.answers_of_node(source, spec.layout, games)):
            answers, runtime = one_file.answers_of_python(one_file.source_of(agents, ".py", grids), games), "NumPy"
        error = samples.require_agreement(str(out), agents, games, answers)
        write_whole(out, source.encode())
        ported = samples.for_porting(agents, games, records)
        write_whole(games_file(out), ("[\n" + ",\n".join(map(as_line, ported)) + "\n]\n").encode())
        print(f"Wrote {out}, of {len(source):,} bytes, and games to test a port by: {games_file(out)}")
        if out.suffix == ".mjs" and runtime != "Node":
            print("There is no `node` on the PATH, so the module's steps and weights were checked in Python instead.")
        same = "load_policy of the same weights" if how else "load_policy"
        print(f"On {len(answers)} positions of real play, {runtime} agrees with {same} to within {error:.1e}.")


def against_the_original(host: Host, agents: list[Agent], original: list[Agent]) -> tuple[str, float]:
    """The result in words, and the most that it may have kept of the original's lead over random play."""
    spec, players = host.spec, [player_of(agents), RandomPlayer(), player_of(original)]
    rounds = 1000 if spec.fast else max(min(30_000 // spec.typical_length, 500), 20)
    if spec.competitive:
        records, measure = meet(host, players, [(0, 2), (1, 2)], rounds, 0)[0], Measure.of(spec)
        own, at_random = (measure.estimate(one, one.games if measure.repeats_count else None) for one in records)
        even = measure.even
        words = f"Its {measure.unit} against the original is {own:.3f} in {records[0].games:,} games; {even:g} is even."
    else:
        own, at_random, before = map(mean_interval, self_play(host, players, rounds, 0)[0])
        words, even = f"Its return is {own:.4g}, and the original's {before:.4g}, from the same starts.", before.value
    lead = even - at_random.value
    return words, max((max(own.value, own.high) - at_random.value) / lead, 0) if lead > 0 else 1


def games_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.games.json")


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "export", __doc__)
    if args.player.startswith(NASH):
        raise UserError(
            f"{args.player} is several networks, and a file holds one. Give a snapshot, or the run itself:\n  "
            + python_command("-m", "arena", "export", *(word.removeprefix(NASH) for word in argv))
        )
    if not is_trained(args.player):
        raise UserError(f"{args.player} has no network to export. Give a run or a snapshot.")
    torch.set_num_threads(1)  # the checks ask one position at a time, and on a busy machine threads wait for each other
    out = Path(args.out or "policy.onnx")
    if out.suffix not in (".py", ".mjs", ".onnx"):
        raise UserError(f"--out is {out}, but it must end in .py, .mjs or .onnx.")
    unused = dict.fromkeys(["distil_seconds", "min_strength"], "there is no --max-bytes")
    report_unused(Args, argv, {} if args.max_bytes else unused)
    if out.suffix == ".onnx":
        if args.max_bytes:
            raise UserError("--max-bytes fits a .py or .mjs file. Give --out one of those, or drop it.")
        require_ours(out.with_suffix(".json"), b'"choices_per_branch"', "Give --out another name.")
        if not args.out:
            require_ours(out, b'"choices_per_branch"', "Name the file to write with --out.")
        return write_onnx(args, argv, load_agents(args.player, args.network), out)
    if out.exists() and not one_file.is_unedited(out):  # bot.py may well be the user's own bot
        raise UserError(f"{out} would be overwritten, and it is not an unedited export. Give --out another name.")
    require_ours(games_file(out), b'"decisions": [{"seat"', "Give --out another name.")
    one_file.check_network(load_snapshots(args.player)[0])
    write_one_file(args, argv, load_agents(args.player), out)
