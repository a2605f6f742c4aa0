"""Compiled games as PettingZoo games: `env("connect_four")`, `env("my_rules.py")`, `parallel_env("tennis_2t1p")`."""

from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from arena.common.user_code import is_user_code
from arena.errors import UserError, did_you_mean
from arena.games.adapters.sources import BUILT_IN, make_built_in
from arena.games.compiled_game import CompiledGame, as_game


def env(env_id: str, render_mode: str | None = None, **kwargs: Any) -> AECEnv:
    """Any compiled game, through the turn-based API."""
    game = _made(env_id, render_mode, kwargs)
    return game if isinstance(game, AECEnv) else parallel_to_aec(game)


def parallel_env(env_id: str, render_mode: str | None = None, **kwargs: Any) -> ParallelEnv:
    """A simultaneous compiled game, through the parallel API."""
    if isinstance(game := _made(env_id, render_mode, kwargs), AECEnv):
        raise UserError(f"{env_id} is turn-based. Use env({env_id!r}).")
    return game


def _made(env_id: str, render_mode: str | None, kwargs: dict[str, Any]) -> Any:
    if env_id not in BUILT_IN and not is_user_code(env_id):
        raise UserError(f"{env_id} is not a built-in game, nor a file of rules.{did_you_mean(env_id, BUILT_IN)}")
    game: CompiledGame = as_game(rules := make_built_in(env_id, kwargs), env_id, render_mode)
    if env_id in BUILT_IN and rules.typical_length:
        game.metadata = {"competitive": True, "perfect_information": True} | game.metadata
    return game
