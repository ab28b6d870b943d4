"""Where one night ends and the next begins, and what a night is called."""

from flarewatch.data.records.times import iso_time

NIGHT_GAP = 6 * 3600.0
"""After so many seconds without live time, a new night has begun."""

DAY = 86400.0


def evening(time: float) -> str:
    """The date on which the night of a Unix time began. It changes at noon UTC."""
    return iso_time(time - DAY / 2)[:10]
