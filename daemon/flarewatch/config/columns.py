"""How a table's columns map onto events."""

from typing import Literal

from flarewatch.config.section import Section

TimeFormat = Literal["unix", "unix_ms", "unix_us", "unix_ns", "mjd", "jd", "spreadsheet"]
DateOrder = Literal["dmy", "mdy", "ymd"]
TimeScale = Literal["utc", "tai", "tt"]
EnergyUnit = Literal["MeV", "GeV", "TeV", "PeV"]
AngleUnit = Literal["deg", "rad"]


class Columns(Section, frozen=True):
    """None leaves a key to the file: to its own units or preset, and else to the standard."""

    time: str | None = None
    energy: str | None = None
    telescope: str | None = None
    target: str | None = None
    region: str | None = None
    zenith: str | None = None
    gammaness: str | None = None
    event_id: str | None = None
    ra: str | None = None
    dec: str | None = None
    pointing_ra: str | None = None
    pointing_dec: str | None = None
    weight: str | None = None  # of simulated events
    features: dict[str, str] = {}  # the model's name for a feature, and the file's  # noqa: RUF012
    time_format: TimeFormat | None = None
    date_order: DateOrder | None = None  # of dates such as 01/02/2026
    time_scale: TimeScale | None = None
    energy_unit: EnergyUnit | None = None
    zenith_unit: AngleUnit | None = None
    direction_unit: AngleUnit | None = None  # of ra, dec and the pointing
    reconstructors: tuple[str, ...] = ()  # ctapipe's, where a file has several of one kind
    default_telescope: str | None = None  # for events and runs that name none
    default_target: str | None = None
