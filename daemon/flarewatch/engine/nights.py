"""A stream's latest nights: which runs belong to each, and when it is over."""

from collections import Counter

from msgspec import Struct

from flarewatch.data.nights import DAY, NIGHT_GAP, evening
from flarewatch.engine.dataset import OnOffDataset, total
from flarewatch.engine.steps import RunClosed

MOST_NIGHTS = 3  # tonight, and others that late data or a wrong clock may still return to
REAL_NIGHT = 600.0  # seconds that a wrong clock is unlikely to fill

SEPARATE_RUNS, SEPARATE_RESPONSES = 36, 4
"""A night's runs are kept apart, so that bad data in one cost no others. A response that no model
gives must be stored, and is a hundred times as large as the counts."""


class NightSum(Struct, dict=True):
    """The runs of one night so far.

    Attributes:
        first: The time that it was first known by, which gives it its name.
        runs: The data of its closed runs, some of them added up.
        observations: Those that are still open.
        published: Whether its record has been given out since it last changed.
    """

    first: float
    start: float
    stop: float
    runs: list[OnOffDataset] = []
    observations: list[str] = []
    dropped: dict[str, int] = {}
    quality: list[str] = []
    published: bool = False

    def __post_init__(self) -> None:
        self.name = evening(self.first)

    @property
    def dataset(self) -> OnOffDataset | None:
        return total(self.runs) if self.runs else None

    def add_run(self, dataset: OnOffDataset) -> None:
        """If the runs are then too many to keep apart, the shortest neighbours are added up."""
        runs = self.runs
        runs.append(dataset.compacted(1))
        while len(runs) > SEPARATE_RUNS or _own_responses(runs) > SEPARATE_RESPONSES:
            i = min(range(len(runs) - 1), key=lambda i: runs[i].livetime + runs[i + 1].livetime)
            runs[i : i + 2] = [(runs[i] + runs[i + 1]).compacted(1)]

    def takes(self, observation: str, time: float) -> bool:
        near = self.start - NIGHT_GAP < time < self.stop + NIGHT_GAP
        return near and (observation in self.observations or time < self.start + DAY)


def _own_responses(runs: list[OnOffDataset]) -> int:
    return len({c for run in runs for c in run.livetimes if c.model is None})


class Nights(Struct):
    """The open nights, and the last one that is over."""

    nights: list[NightSum] = []

    @property
    def last_live(self) -> float | None:
        return max((night.stop for night in self.nights), default=None)

    def update(self, observation: str, start: float, stop: float, late: bool = False) -> NightSum:
        """The night of a slice or run, which now holds its observation as open."""
        for night in reversed(self.nights):
            if night.takes(observation, start):
                break
        else:
            night = NightSum(start, start, stop)
            self.nights.append(night)
        if late:
            return night
        if observation not in night.observations:
            self._release(observation)
            night.observations.append(observation)
        night.start, night.stop = min(night.start, start), max(night.stop, stop)
        night.published = False
        return night

    def close_run(self, run: RunClosed, dataset: OnOffDataset | None) -> None:
        if run.stop > run.start:
            holding = (night for night in self.nights if run.observation in night.observations)
            night = next(holding, None) or self.update(run.observation, run.start, run.start)
            night.dropped = dict(Counter(night.dropped) + Counter(run.dropped))
            self._note(night, *run.quality, *filter(None, [run.unusable]))
            if dataset is not None:
                if night.runs and night.runs[0].conditions.cells != dataset.conditions.cells:
                    night.runs = []
                night.add_run(dataset)
        self._release(run.observation)

    def take_finished(self, time: float) -> list[NightSum]:
        """Those that are over at this time and have not been published as they are now."""
        if len(self.nights) == 1 and self.nights[0].observations:
            return []
        finished = [
            night
            for night in self.nights
            if not (night.published or night.observations)
            and (time >= night.stop + NIGHT_GAP or len(self.nights) > MOST_NIGHTS)
        ]
        for night in finished:
            night.published = True
        if len(self.nights) > 1 and self.nights[-1].stop - self.nights[-1].start >= REAL_NIGHT:
            self.nights = [n for n in self.nights[:-1] if not n.published] + self.nights[-1:]
        elif len(self.nights) > MOST_NIGHTS and self.nights[0].published:
            del self.nights[0]
        return finished

    def disown(self, start: float, stop: float, reason: str) -> None:
        for night in self.nights:
            good = [run for run in night.runs if not run.overlaps(start, stop)]
            if len(good) < len(night.runs):
                night.runs, night.published = good, False
                self._note(night, f"runs with bad data are left out: {reason}")

    def change_cells(self) -> None:
        """A night goes on as another one, since its counts no longer add."""
        self.nights = [night for night in self.nights if not night.published]
        for night in self.nights:
            if night.runs:
                night.runs = []
                self._note(night, "the runs before the change of model are left out")

    def _release(self, observation: str) -> None:
        for night in self.nights:
            if observation in night.observations:
                night.observations.remove(observation)

    @staticmethod
    def _note(night: NightSum, *notes: str) -> None:
        night.quality = list(dict.fromkeys([*night.quality, *notes]))
