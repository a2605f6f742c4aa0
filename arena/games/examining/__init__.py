"""The experiments that find a game's traits, and the checks on what training relies on."""
