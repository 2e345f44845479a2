"""From frames judged alone to objects followed through a video."""

SMOOTH = True
