"""Finding a Python game by its id, making every API look alike, and copying a game that is under way."""
