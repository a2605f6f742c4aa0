"""Batches of games, compiled or not, behind one interface."""
