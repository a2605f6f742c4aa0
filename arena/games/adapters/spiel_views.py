"""OpenSpiel's states for a person. A view holds what its seat knows, and at the end what the rules show."""

import re
from typing import Any

from arena.games.views import NEWS, Fields

SUITS, RANKS = "♠♥♦♣", "23456789TJQKA"
COMPASS = ["North", "East", "South", "West"]
EUCHRE_SUITS = "Clubs", "Diamonds", "Hearts", "Spades"
SAT_BY_COMPASS = "bridge", "euchre", "hearts", "spades"  # as their own text names the seats


def seat_names(game: Any) -> list[str]:
    if game.get_type().short_name in SAT_BY_COMPASS:
        return COMPASS
    if game.get_type().short_name == "tiny_bridge_4p":
        return [COMPASS[-1], *COMPASS[:-1]]
    return [f"player_{seat}" for seat in range(game.num_players())]


def without_mover(name: str) -> str:
    """Some games name the seat in each move."""
    return re.sub(r"^(Player: \d+ Action|Pl\d+): ", "", name)


def view_of(state: Any, seat: int) -> Fields | str | None:
    """None if the game has no words for it."""
    kind = state.get_game().get_type()
    if kind.information.name == "PERFECT_INFORMATION":
        return str(state).rstrip()
    if kind.short_name in VIEWS:
        return VIEWS[kind.short_name](state, seat)
    text = state.observation_string(seat).strip("\n") if kind.provides_observation_string else ""
    if re.fullmatch(r"(\[[^\[\]\n]+\])+", text):
        return _bracketed(text)
    if "\n" in text or not kind.provides_information_state_string:  # a picture, and not a line of codes
        return text or None
    return state.information_state_string(seat)


def _poker(state: Any, seat: int) -> Fields:
    """Kuhn's and Leduc's, whose first outcomes of chance are the seats' cards."""
    game, history = state.get_game(), state.history()
    names, is_kuhn = seat_names(game), game.get_type().short_name == "kuhn_poker"
    suits = 1 if is_kuhn or game.get_parameters()["suit_isomorphism"] else 2
    dealt = [_card(step.action, len(names) + 1, suits) for step in state.full_history() if step.player < 0]
    stakes = list(state.observation_tensor(seat)[-len(names) :])
    fields: Fields = {"Your card": [dealt[seat]]}
    if not is_kuhn:
        fields["Shared card"] = dealt[len(names) :] or "turned up after the first round"
        if len(history) > len(names) and state.full_history()[-1].player < 0:
            fields[NEWS] = f"The second round begins. The shared card is {dealt[-1]}."
    fields["In the pot"] = ", ".join(f"{name}: {stake:g}" for name, stake in zip(names, stakes, strict=True))
    if state.is_terminal():
        folded = {step.player for step in state.full_history() if step.action == 0 and not is_kuhn}
        shown = {name: dealt[at] for at, name in enumerate(names) if stakes[at] == max(stakes) and at not in folded}
        if len(shown) > 1:
            fields["Showdown"] = shown
            fields[NEWS] = f"At the showdown, {' and '.join(f'{name} shows {card}' for name, card in shown.items())}."
    return fields


def _liars_dice(state: Any, seat: int) -> Fields:
    names, words = seat_names(state.get_game()), str(state).split()
    fields: Fields = {"Your dice": list(words[seat]), "Bids, as count-face": " ".join(words[len(names) :]) or "none"}
    if state.is_terminal():
        fields["All dice"] = {name: " ".join(dice) for name, dice in zip(names, words, strict=False)}
    return fields


def _euchre(state: Any, seat: int) -> Fields:
    def card(number: int) -> str:
        return state.action_to_string(seat, number)

    maker, playing = state.declarer(), state.active_players()
    tricks = [trick for trick in state.tricks() if trick.leader() >= 0]
    taken = [trick.winner() for trick in tricks if len(trick.cards()) == sum(playing)]
    fields: Fields = {"Dealer": f"{COMPASS[state.dealer()]}, who turned up {card(state.upcard())}"}
    if maker >= 0:
        alone = f", who plays alone{' against one' * (sum(playing) == 2)}" * bool(state.declarer_go_alone())
        fields["Trump"] = f"{EUCHRE_SUITS[state.trump_suit()]}, made by {COMPASS[maker]}{alone}"
    if tricks:
        ours, is_taken = sum(winner % 2 == seat % 2 for winner in taken), len(taken) == len(tricks)
        order = [COMPASS[at % 4] for at in range(tricks[-1].leader(), tricks[-1].leader() + 4) if playing[at % 4]]
        fields["Tricks"] = f"your team {ours}, theirs {len(taken) - ours}"
        fields["Last trick" if is_taken else "Table"] = dict(zip(order, map(card, tricks[-1].cards()), strict=False))
        fields[NEWS] = f"{COMPASS[taken[-1]]} takes the trick." if is_taken else ""
    if tricks and state.is_terminal():
        made = sum(winner % 2 == maker % 2 for winner in taken)
        fields[NEWS] += f" {COMPASS[maker]} made trump, and that team took {made} of {len(taken)} tricks."
    hand = [card(number) for number, holder in enumerate(state.card_holder()) if holder == seat]
    return fields | {"Your hand": sorted(hand, key=lambda name: (name[0], RANKS.index(name[1])))}


VIEWS = {"kuhn_poker": _poker, "leduc_poker": _poker, "liars_dice": _liars_dice, "euchre": _euchre}


def _bracketed(text: str) -> Fields:
    entries = [entry.partition(": ") if ": " in entry else entry.rpartition(" ") for entry in text[1:-1].split("][")]
    return {key: value for key, _, value in entries}


def _card(number: int, ranks: int, suits: int) -> str:
    """The ranks of a small deck end at the king."""
    rank = RANKS[-1 - ranks :][number // suits] if ranks < len(RANKS) else str(number // suits)
    return rank + SUITS[number % suits] * (suits > 1)
