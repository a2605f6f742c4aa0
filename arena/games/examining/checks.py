"""What training relies on, checked against a survey. Each finding says what to change."""

from collections.abc import Iterator

import numpy as np

from arena.games.examining.survey import Survey

BOTH_SIDES = """{name} looks like a game of several players behind Gymnasium's one-seat API:
`{attribute}` goes round at each step. Trained as one seat, it would play for all sides at once.
Write it as a PettingZoo game, or answer by agent:
    possible_agents = ["player_0", "player_1"]
    def reset(...):  return {{mover: observation}}, {{}}
    def step(self, actions):  # actions is {{mover: action}}
        return {{next_mover: observation}}, {{winner: 1, loser: -1}}, {{"__all__": over}}, {{"__all__": False}}, {{}}
If it has one player, or a built-in opponent, say so: --single-player true, or metadata["single_player"] = True."""


def findings(survey: Survey, repeats: bool) -> Iterator[str]:
    """`repeats` is whether a seed and the same moves gave the same game."""
    game, seats = survey.game, survey.game.seats
    if not repeats:
        yield (
            "The seed does not reach the game: the same seed and moves gave another game, so runs will not repeat. "
            "In `reset`, make a generator from `seed`, draw all chance from it, and clear all that is left over."
        )
    elif survey.trial.slot.global_random:
        yield (
            "It draws from the global `random` or `np.random`, which training seeds before each call. "
            "For the seed to reach it elsewhere, draw from `np.random.default_rng(seed)`, made in `reset`."
        )
    yield from _outside_their_spaces(survey)
    if survey.rejected:
        cure = (
            f"Leave such moves out of {game.mask_source}" if game.mask_source else "Put a mask in info['action_mask']"
        )
        yield f"It rejected a move that no mask forbade, by info[{survey.rejected!r}]. {cure}."
    if 0 < survey.masked_views < survey.views and survey.trial.layout.discrete:
        yield (
            f"{game.mask_source} was missing at {survey.views - survey.masked_views} of {survey.views} decisions, "
            "where every action then counts as legal. Give it from `reset` and from every `step`."
        )
    if not survey.finished:
        yield (
            f"No episode ended in {survey.steps:,} steps of random play, and players are judged by whole episodes. "
            "Unless they are simply long, truncate them at a move limit."
        )
    paid = np.any([turn.rewards for episode in survey.episodes for turn in episode.turns], axis=0)
    if not paid.all():
        unpaid = [seat for seat, was_paid in zip(seats, paid, strict=True) if not was_paid]
        who = ", ".join(unpaid[:4]) + (f" and {len(unpaid) - 4} more" if len(unpaid) > 4 else "")
        yield (
            f"{f'{who} got nothing' if paid.any() else 'Nobody was paid'} in {survey.steps:,} steps of random play. "
            "Pay every seat its result; if rewards are just rare, learning will start slowly."
        )
    yield from sorted(game.notes)


def _outside_their_spaces(survey: Survey) -> Iterator[str]:
    for (seat, index), samples in survey.samples.items():
        path, space = survey.trial.layout.parts[seat][index]["path"], survey.game.observation_spaces[seat]
        for key in path:
            space = space[key]  # type: ignore[index]
        values = np.array(samples, float)
        low, high = (np.broadcast_to(getattr(space, *bound), values.shape) for bound in (("low", 0), ("high", 1)))
        slack = 1e-6 * np.abs(values)  # for a bound that was rounded to single precision
        if (outside := (values + slack < low) | (values - slack > high)).any():
            name = "observation" + "".join(f"[{key!r}]" for key in path)
            yield (
                f"The {name} of {survey.game.seats[seat]} held {values[outside][0]:g}, where its space says "
                f"{low[outside][0]:g} to {high[outside][0]:g}. Widen the space: its bounds decide how it is scaled."
            )
            return
