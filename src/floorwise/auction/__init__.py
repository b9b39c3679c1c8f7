"""The rules of the game on plain arrays."""
