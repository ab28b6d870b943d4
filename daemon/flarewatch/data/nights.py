"""Where one night ends and the next begins."""

NIGHT_GAP = 6 * 3600.0
"""After so many seconds without live time, a new night has begun."""
