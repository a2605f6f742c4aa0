"""The module names of version 0.1, and behaviour that is kept only for programs written against it.
Nothing of ours imports this folder, except to register those names."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# An old name is the same object as its new module. One that was split looks for each name in its parts, in order.
MOVED = {
    "arena.agent": "arena.nn.agent",
    "arena.apprentice": "arena.legacy.apprentice arena.train.apprentice",
    "arena.args": "arena.legacy.args arena.run.args",
    "arena.board": "arena.run.logger",
    "arena.cache": "arena.search.cache",
    "arena.colleagues": "arena.run.actors",
    "arena.config": "arena.common.config",
    "arena.curricula": "arena.train.curricula",
    "arena.defaults": "arena.legacy.defaults",
    "arena.distributions": "arena.nn.distributions",
    "arena.documents": "arena.common.documents",
    "arena.experiments": "arena.tools.sweep.experiments",
    "arena.exploitability": "arena.judge.exploitability",
    "arena.field": "arena.tools._players",
    "arena.figures": "arena.judge.plots",
    "arena.fitness": "arena.legacy.population arena.train.fitness",
    "arena.folder": "arena.run.folder",
    "arena.generations": "arena.legacy.population arena.train.generations",
    "arena.ladder": "arena.judge.ladder",
    "arena.launch": "arena.legacy.launch arena.run.machine arena.run.room arena.run.resume",
    "arena.loading": "arena.play.loading",
    "arena.matches": "arena.play.matches",
    "arena.networks": "arena.nn.networks",
    "arena.opponents": "arena.legacy.opponents",
    "arena.optimizer": "arena.nn.optimizer",
    "arena.panel": "arena.tools.sweep.comparison",
    "arena.players": "arena.play.players",
    "arena.policy": "arena.play.policy",
    "arena.population": "arena.legacy.population",
    "arena.positions": "arena.search.positions",
    "arena.probes": "arena.tools.evaluate.probes",
    "arena.progress": "arena.run.progress",
    "arena.ranks": "arena.run.ranks",
    "arena.ratings": "arena.judge.ratings",
    "arena.replay": "arena.train.replay",
    "arena.rollout": "arena.train.rollout",
    "arena.scripts": "arena.tools._scripts arena.legacy.args",
    "arena.seating": "arena.legacy.seating",
    "arena.statistics": "arena.judge.statistics",
    "arena.table": "arena.train.table",
    "arena.tables": "arena.judge.tables",
    "arena.tournament": "arena.judge.tournament",
    "arena.uct": "arena.search.uct",
    "arena.video": "arena.judge.films arena.train.camera",
    "arena_envs.adapters": "arena.games.adapters",
    "arena_envs.batch": "arena.games.batch",
    "arena_envs.compiled": "arena.games.compiled",
    "arena_envs.drawing": "arena.games.drawing",
    "arena_envs.errors": "arena.errors",
    "arena_envs.frames": "arena.games.frames",
    "arena_envs.host": "arena.games.host",
    "arena_envs.layout": "arena.games.layout",
    "arena_envs.pettingzoo_api": "arena.games.pettingzoo_api",
    "arena_envs.probe": "arena.games.probe",
    "arena_envs.processes": "arena.common.processes",
    "arena_envs.rules": "arena.games.rules",
    "arena_envs.slot": "arena.games.slot",
    "arena_envs.sources": "arena.games.sources",
    "arena_envs.spaces": "arena.games.spaces",
    "arena_envs.spec": "arena.games.spec",
    "arena_envs.text": "arena.games.text",
    "arena_envs.tree": "arena.games.tree",
    "arena_envs.user_code": "arena.common.user_code",
    "arena_envs.workers": "arena.games.workers",
}
# Where a module that is still the same object finds the few names that have left it.
LEFT_FOR = {
    "arena.experiments": "arena.common.rllib",
    "arena_envs.adapters": "arena.games.conventions",
    "arena_envs.probe": "arena.legacy.probe",
}
GAMES = ("arena_envs.connect_four", "arena_envs.tennis", "arena_envs.upset_downset")


class _OldNames:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED or name in GAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in GAMES:
            parts = [importlib.import_module("arena.games").built_in_module(name.partition(".")[2])]
        else:
            parts = [importlib.import_module(part) for part in MOVED[name].split()]
        for other in map(importlib.import_module, LEFT_FOR.get(name, "").split()):
            vars(parts[0]).update(vars(other) | vars(parts[0]))
        if len(parts) == 1:
            sys.modules[name] = parts[0]  # which is what `import` returns
        else:
            for part in reversed(parts):
                vars(module).update({key: value for key, value in vars(part).items() if key[0] != "_"})


def register_old_names() -> None:
    sys.meta_path.insert(0, _OldNames())
