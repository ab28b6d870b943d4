"""Finding the standard columns and the model's features among a table's own."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from flarewatch.config.columns import Columns, DateOrder
from flarewatch.data.errors import InputError
from flarewatch.io.readers import values
from flarewatch.io.readers.identifiers import identifiers
from flarewatch.io.readers.timescales import to_utc

DIRECTIONS = ("ra", "dec", "pointing_ra", "pointing_dec")
STANDARD = (
    *("time", "energy", "telescope", "target", "region", "zenith", "gammaness", "event_id"),
    *DIRECTIONS,
    "weight",
)

OTHER_NAMES = {
    "ra": ("reco_ra", "ra_reco", "ra_deg", "right_ascension", "raj2000"),
    "dec": ("reco_dec", "dec_reco", "dec_deg", "declination", "decj2000", "dej2000"),
    "pointing_ra": ("ra_pnt", "ra_pointing", "pointing_ra_deg"),
    "pointing_dec": ("dec_pnt", "dec_pointing", "pointing_dec_deg"),
    "weight": (
        "weights",
        "event_weight",
        "mc_weight",
        "sim_weight",
        "sample_weight",
        "spectral_weight",
    ),
}
"""What a standard column may be called, in order of preference, where none has its own name."""

IN_TEV = {"eV": 1e-12, "keV": 1e-9, "MeV": 1e-6, "GeV": 1e-3, "TeV": 1.0, "PeV": 1e3}
DEGREES = {"deg": 1.0, "degree": 1.0, "degrees": 1.0, "°": 1.0, "hourangle": 15.0, "h": 15.0}
DEGREES |= dict.fromkeys(("rad", "radian", "radians"), 180 / math.pi)
UNITS = {
    "energy": {unit.casefold(): factor for unit, factor in IN_TEV.items()},
    **dict.fromkeys(("zenith", *DIRECTIONS), DEGREES),
}
TIME_FORMATS = {"ms": "unix_ms", "us": "unix_us", "ns": "unix_ns", "mjd": "mjd", "jd": "jd"}
TIME_SCALES = ("utc", "tai", "tt")

_HEADING = re.compile(r"(.+?)\s*(?:\[(.*)\]|\((.*)\))")


@lru_cache(maxsize=1024)
def split_heading(heading: str) -> tuple[str, str]:
    """The name and unit in the form in which they are compared: `Energy [GeV]` is energy, gev."""
    heading = heading.strip().casefold()
    found = _HEADING.fullmatch(heading)
    name, unit = (found[1], found[2] or found[3] or "") if found else (heading, "")
    return re.sub(r"[\s_-]", "", name), unit.strip()


class ColumnMap:
    """One file's column mapping: the configuration's keys, over those that the file implies.

    `date_order` gives the orders of day, month and year that fit the whole file. Without it, each
    date is judged alone.
    """

    def __init__(
        self,
        columns: Columns,
        preset: Columns | None = None,
        date_order: Callable[[], list[DateOrder]] | None = None,
    ) -> None:
        self.columns = columns
        self._preset = preset or Columns()
        stated = columns.date_order
        self._date_order = (lambda: [stated]) if stated else date_order

    def setting(self, key: str) -> Any:
        return getattr(self.columns, key) or getattr(self._preset, key)

    def source(self, name: str) -> str:
        """What the file calls a standard column or a feature."""
        if name in STANDARD:
            return self.setting(name) or name
        renamed = self.columns.features.items()
        return next((old for new, old in renamed if new.casefold() == name.casefold()), name)

    def _spellings(self, name: str) -> list[str]:
        source = self.source(name)
        others = OTHER_NAMES.get(name, ()) if source == name else ()
        return [split_heading(spelling)[0] for spelling in (source, *others)]

    def wanted(self, names: Iterable[str]) -> Callable[[str], bool]:
        """Tells whether a heading is needed for one of `names`."""
        needed = {spelling for name in names for spelling in self._spellings(name)}
        return lambda heading: split_heading(heading)[0] in needed

    def heading(self, name: str, headings: Sequence[str]) -> str | None:
        source = self.source(name)
        found = [heading for heading in headings if heading == source]
        for plain in () if found else self._spellings(name):
            found = found or [heading for heading in headings if split_heading(heading)[0] == plain]
        if len(found) > 1:
            raise InputError(f"the columns {found} could each be {name}. Keep one of them.")
        return found[0] if found else None

    def check(self, headings: Sequence[str]) -> None:
        """A column that the configuration names must exist, or a slip would pass unseen."""
        for name in STANDARD:
            if getattr(self.columns, name) and not self.heading(name, headings):
                raise InputError(
                    f"has no column {self.source(name)!r}. Correct `{name}` under [columns]; "
                    f"the file has {listing(headings)}."
                )

    def read(self, name: str, table: pa.RecordBatch) -> NDArray[Any] | None:
        """A column in Unix seconds, TeV or degrees; None if the table lacks it."""
        heading = self.heading(name, table.schema.names)
        if heading is None:
            return None
        try:
            return self._convert(name, table.column(heading), split_heading(heading)[1])
        except InputError as error:
            raise InputError(f"column {heading!r} {error}") from error
        except pa.ArrowException as error:
            raise InputError(
                f"column {heading!r} cannot be read: {error}. "
                "Give one plain value a row, and save text as UTF-8."
            ) from error

    def _convert(self, name: str, column: pa.Array, unit: str) -> NDArray[Any]:
        if name == "time":
            words = re.split(r"\W+", unit)
            form = next((TIME_FORMATS[word] for word in words if word in TIME_FORMATS), "unix")
            scale = next((word for word in words if word in TIME_SCALES), "utc")
            form = self.setting("time_format") or form
            readings = values.clock_readings(column, form, self._date_order)
            return to_utc(readings, self.setting("time_scale") or scale)
        if name == "region":
            return values.on_region(column)
        if name == "event_id":
            return identifiers(column)
        if name in ("telescope", "target"):
            return values.translate(column, str)
        key = "direction_unit" if name in DIRECTIONS else f"{name}_unit"
        if name in UNITS and (unit := (self.setting(key) or unit).casefold()):
            if unit not in UNITS[name]:
                raise InputError(f"is in {unit!r}. Set `{key}` under [columns].")
            return values.numbers(column) * UNITS[name][unit]
        return values.numbers(column)


def listing(headings: Sequence[str]) -> str:
    shown = ", ".join(repr(heading[:40]) for heading in headings[:20])
    return shown + (", ..." if len(headings) > 20 else "")
