"""The steps of an observation: what the intake makes of messages, and the later stages take.

Steps come in the order in which the data arrived, which need not be their order in time: a file
can follow its successor, and a clock can be wrong for a while. Several observations can therefore
be open at once, and each step names its own. No stretch of time is given as live twice, except in
a slice that is marked as late.
"""

from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from csea.arrays import Floats, Integers, Mask
from flarewatch.data.messages import RunStart
from flarewatch.engine.dataset import OnOffDataset


class ImageSample(Struct, frozen=True, eq=False):
    """What a slice tells of its events' image parameters.

    Attributes:
        n_outside: The events beyond the training's feature ranges.
        of_background: The parameters of the first few OFF events, one row each.
    """

    zenith: float | None = None
    n_outside: int = 0
    of_background: Floats | None = None


class SkyEvents(Struct, frozen=True, eq=False):
    """A slice's events with their directions, in time order. They have passed the gamma cut.

    Attributes:
        energy: Reconstructed, in TeV; also below the safe threshold.
        cell: The event's cell under the slice's conditions, whether that is usable or not.
    """

    time: Floats
    ra: Floats
    dec: Floats
    energy: Floats
    cell: Integers


class SliceLikelihood(Protocol):
    """A slice's own likelihood for one source, which knows more than its ON and OFF counts."""

    def log_likelihoods(self, quiet: Floats, flares: Floats) -> Floats:
        """ln L of each row of `flares` over `quiet`. Both are fluxes per bin of `csea.grid`."""


@dataclass(frozen=True, eq=False)
class RunOpened:
    """An observation begins.

    Attributes:
        observation: Names it in the steps that follow.
        announcement: None where no run was announced, and the events alone show the observation.
    """

    observation: str
    start: float
    announcement: RunStart | None = None


class Slice(Struct, frozen=True, eq=False):
    """A few seconds of live time, with their events.

    Attributes:
        sky: Where the events have directions. The dataset then holds only the exposure, until
            the field stage cuts the regions.
        late: Set if this time was handed on before, and more events have come since. It holds
            their counts, and no live time. `dataset` is then for the tests alone: it has each ON
            event that they have not seen, against all of the live time and the OFF events.
            `sky` has only the late events. If the observation is closed, no run takes them.
        announcement: That of the observation.
    """

    observation: str
    dataset: OnOffDataset
    alpha: float
    images: ImageSample | None = None
    sky: SkyEvents | None = None
    late: OnOffDataset | None = None
    announcement: RunStart | None = None
    likelihood: SliceLikelihood | None = None

    @property
    def new(self) -> OnOffDataset:
        """What this slice adds to runs, windows and the history."""
        return self.dataset if self.late is None else self.late


@dataclass(frozen=True, eq=False)
class EventsCounted:
    """Events that a slice will hold, for those who keep each event's contribution."""

    time: Floats
    on: Mask
    cell: Integers


@dataclass(frozen=True)
class RunClosed:
    """An observation is over. If it stops where it starts, there is nothing to report.

    Attributes:
        unusable: Why it has no live time, if that is known.
        quality: Why parts of it are not live.
    """

    observation: str
    start: float
    stop: float
    run: int | None
    unusable: str | None
    dropped: dict[str, int]
    quality: tuple[str, ...] = ()
    announcement: RunStart | None = None


@dataclass(frozen=True, eq=False)
class SourceFound:
    """The blind search has found this stream's source.

    Attributes:
        position_error: The radius in degrees that holds 68%.
        evidence: The live seconds between such false alarms.
        dataset: The counts since the onset.
        counterpart: The name of a catalogued source at that position.
        slices: Those of `observation` that came before the find. They are measured, but not tested.
    """

    time: float
    onset: float
    ra: float
    dec: float
    position_error: float
    evidence: float
    dataset: OnOffDataset | None = None
    alpha: float = 0.0
    counterpart: str | None = None
    observation: str = ""
    slices: tuple[OnOffDataset, ...] = ()


@dataclass(frozen=True)
class TimePassed:
    """No slice before `time` is expected any more, although late data can still bring some."""

    time: float


@dataclass(frozen=True)
class Disowned:
    """The data from `start` to `stop` proved bad, as was learned at `time`."""

    start: float
    stop: float
    reason: str
    time: float


@dataclass(frozen=True)
class CellsChanged:
    """Counts from now on do not add to the earlier ones, as after a change of model."""


@dataclass(frozen=True)
class InputEnded:
    """The last file has been read. This closes windows, but no episode."""


Step = (
    RunOpened
    | Slice
    | EventsCounted
    | RunClosed
    | SourceFound
    | TimePassed
    | Disowned
    | CellsChanged
    | InputEnded
)
