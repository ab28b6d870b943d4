"""How the names of telescopes and targets are compared and shown."""

from flarewatch.data.messages import UNKNOWN


def plain_name(target: str) -> str:
    """The form in which target names are compared: "Mrk 421" and "mrk421" are one source."""
    return "".join(target.casefold().replace("_", " ").split())


def stream_name(telescope: str, target: str) -> str:
    name = "unnamed target" if target == UNKNOWN else target
    return one_line(name if telescope == UNKNOWN else f"{name} ({telescope})")


def one_line(text: str) -> str:
    """Names come from data files, and must not start a line or steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
