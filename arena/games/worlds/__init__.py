"""Worlds: games that agree with all that one seat has seen. Search plays in those, and never in the true one."""
