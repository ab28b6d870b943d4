"""What the engine consumes. Files, Kafka and the simulator all speak in these messages.

Times are Unix seconds (UTC), energies TeV and angles degrees.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.response import Response
from flarewatch.data.field import FieldResponse

UNKNOWN = "unknown"

EARLIEST_TIME = 315532800.0  # 1980, before any Cherenkov camera
LATEST_TIME = 4102444800.0  # 2100

IMPLAUSIBLE_MEDIAN_ENERGY = 50.0  # TeV


class StreamKey(NamedTuple):
    """One telescope looking at one target. Streams share nothing."""

    telescope: str = UNKNOWN
    target: str = UNKNOWN


@dataclass(frozen=True, eq=False)
class Events:
    """A batch of one stream's events in order of arrival, one array a column.

    NaN marks a value that an event lacks. Events are scored by the model where they have its
    features, and else by `energy`.

    Attributes:
        on: True in the ON region, False in an OFF region. Ignored where there are directions.
        ra, dec: Reconstructed directions (ICRS), from which the engine cuts the regions.
        event_id: 64-bit identifiers; negative where an event has none.
        dropped: Events that the reader has already left out, by reason.
    """

    stream: StreamKey
    time: Floats
    on: Mask
    energy: Floats | None = None
    features: dict[str, Floats] = field(default_factory=dict)
    zenith: Floats | None = None
    gammaness: Floats | None = None
    event_id: Integers | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    ra: Floats | None = None
    dec: Floats | None = None

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Mask | Integers) -> Events:
        """The chosen rows. `dropped` stays behind, so that no split counts it twice."""
        return replace(
            self,
            time=self.time[rows],
            on=self.on[rows],
            energy=None if self.energy is None else self.energy[rows],
            features={name: column[rows] for name, column in self.features.items()},
            zenith=None if self.zenith is None else self.zenith[rows],
            gammaness=None if self.gammaness is None else self.gammaness[rows],
            event_id=None if self.event_id is None else self.event_id[rows],
            dropped={},
            ra=None if self.ra is None else self.ra[rows],
            dec=None if self.dec is None else self.dec[rows],
        )


def joined(first: Events, second: Events) -> Events:
    """One batch after the other, with the features of the second. What either lacks is missing."""

    def column(a: Any, b: Any, missing: float = np.nan) -> Any:
        if a is None and b is None:
            return None
        parts = ((a, len(first)), (b, len(second)))
        return np.concatenate([np.full(n, missing) if x is None else x for x, n in parts])

    return Events(
        first.stream,
        column(first.time, second.time),
        column(first.on, second.on),
        column(first.energy, second.energy),
        {name: column(first.features.get(name), x) for name, x in second.features.items()},
        column(first.zenith, second.zenith),
        column(first.gammaness, second.gammaness),
        column(first.event_id, second.event_id, -1),
        ra=column(first.ra, second.ra),
        dec=column(first.dec, second.dec),
    )


@dataclass(frozen=True, eq=False)
class RunStart:
    """An observation run begins. It comes before the run's events, and ends any open run.

    Attributes:
        alpha: ON/OFF exposure ratio; None takes the configured one.
        response: The run's own response (`Response.from_area`), for events with an `energy`.
        gaps: (start, stop) of stretches inside the run that are no good time.
        unusable: Why this run cannot be analysed, such as a pointing that is unknown.
        field: The response across the field of view, for events with directions.
        on_radius: Of the ON region, where the data's format sets one.
    """

    stream: StreamKey
    run: int
    start: float
    live_fraction: float = 1.0
    alpha: float | None = None
    response: Response | None = None
    gaps: tuple[tuple[float, float], ...] = ()
    ra: float | None = None
    dec: float | None = None
    unusable: str | None = None
    pointing_ra: float | None = None
    pointing_dec: float | None = None
    field: FieldResponse | None = None
    on_radius: float | None = None


@dataclass(frozen=True)
class RunStop:
    """The open run ends. It comes after the run's events."""

    stream: StreamKey
    run: int
    stop: float


@dataclass(frozen=True)
class BadData:
    """Data already sent proved bad. An episode that rests on them is retracted."""

    stream: StreamKey
    start: float
    stop: float
    reason: str


@dataclass(frozen=True)
class Tick:
    """Nothing has arrived for `idle` seconds. The shell writes it into the input."""

    stream: StreamKey
    idle: float


@dataclass(frozen=True)
class EndOfInput:
    """The last file has been read: closes slices and windows, but no episode."""

    stream: StreamKey


Message = Events | RunStart | RunStop | BadData | Tick | EndOfInput
