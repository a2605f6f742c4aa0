"""Search in games that can be copied: PUCT, playouts and matrix games behind a network, and plain UCT as a yardstick.
It imports numba, so other folders import it only when they search."""

from arena.search.cache import cached
from arena.search.positions import check_searchable
from arena.search.puct import Found, Roots, Search, SearchPlayer, Trees, draw_moves, network_evaluator, value_units
