"""Times as records spell them."""

from datetime import UTC, datetime
from functools import lru_cache


@lru_cache(maxsize=64)  # The windows of all streams share their times.
def iso_time(unix: float) -> str:
    """ISO 8601 in UTC, to the millisecond, so that the texts sort as the times do."""
    moment = datetime.fromtimestamp(round(unix, 3), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def unix_time(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()
