"""The flags with which a tool is told about a game."""

from dataclasses import dataclass


@dataclass(kw_only=True)
class TraitArgs:
    teams: tuple[str, ...] = ()
    """a team for each seat (0 1 0 1), or the seats of each team (a,c b,d)"""
    competitive: bool | None = None
    """whether one side's gain is another's loss"""
    stakes_vary: bool | None = None
    """whether some wins are worth more, so that mean returns are judged and not wins"""
    chance: bool | None = None
    """whether the game has any"""
    moves_seen: bool | None = None
    """whether every seat sees the others' moves"""
    perfect_information: bool | None = None
    """whether nothing is hidden"""
    copyable: bool | None = None
    """whether a game under way can be copied"""
    fair_copies: bool | None = None
    """whether a copy with fresh chance holds no secret, such as a shuffled deck"""
    symmetric: bool | None = None
    """false skips the search for symmetries"""
    single_player: bool | None = None
    """true for a Gymnasium game that only looks as if one step played several sides"""
