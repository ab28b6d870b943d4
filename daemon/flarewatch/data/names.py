"""How the names of telescopes and targets are compared and shown."""

import re
import unicodedata
from functools import lru_cache

from flarewatch.data.messages import UNKNOWN

_DASHES = re.compile("[\u2010-\u2015\u2212]")
_HYPHEN_AFTER_LETTER = re.compile(r"(?<=[a-z])-")


def plain_name(target: str) -> str:
    """The form in which target names are compared: "Mrk 421" and "mrk421" are one source."""
    return "".join(target.casefold().replace("_", " ").split())


@lru_cache(maxsize=2**15)
def source_key(name: str) -> str:
    """As `plain_name`, and also blind to typography: "Mrk-421", or a minus sign for a hyphen.

    A hyphen after a digit stays, since it is the sign of a declination.
    """
    plain = plain_name(_DASHES.sub("-", unicodedata.normalize("NFKC", name)))
    return _HYPHEN_AFTER_LETTER.sub("", plain).rstrip(".")


def position_name(ra: float, dec: float) -> str:
    """A name such as J2158.9-3013: right ascension to 0.1 minute, declination to an arcminute."""
    hours, tenths = divmod(round(ra * 40) % (24 * 600), 600)
    degrees, minutes = divmod(int(abs(dec) * 60), 60)
    return f"J{hours:02d}{tenths / 10:04.1f}{'-' if dec < 0 else '+'}{degrees:02d}{minutes:02d}"


def stream_name(telescope: str, target: str) -> str:
    name = "unnamed target" if target == UNKNOWN else target
    return one_line(name if telescope == UNKNOWN else f"{name} ({telescope})")


def one_line(text: str) -> str:
    """Names come from data files, and must not start a line or steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
