"""Culvert as its users meet it, through other people's clients."""
