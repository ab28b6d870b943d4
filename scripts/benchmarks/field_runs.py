"""Runs with directions, for the blind search's benchmarks: real ones, and the search on its own."""

from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csea.response import CELL_EDGES
from csea.sphere import project, unproject
from flarewatch.config import Config
from flarewatch.config.analysis import Analysis
from flarewatch.data.messages import Events, RunStart, RunStop, joined
from flarewatch.engine.conditions import AT_FACE_VALUE
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.field.search import FieldSearch
from flarewatch.engine.field.view import (
    FieldSettings,
    FieldView,
    announced_pointing,
    sources_near,
    target_source,
)
from flarewatch.engine.steps import SkyEvents, Slice
from flarewatch.io.readers import read_messages

DATA = Path(__file__).parents[3] / "shared" / "data"
SETTINGS = FieldSettings("benchmark", Analysis())
NO_COUNTS = np.zeros((2, len(AT_FACE_VALUE.usable)), int)


class Run(NamedTuple):
    opening: RunStart
    events: Events
    closing: RunStop

    @property
    def pointing(self):
        return announced_pointing(self.opening)

    def without_response(self):
        return self._replace(opening=replace(self.opening, field=None))

    def with_events(self, time, ra, dec, energy):
        more = Events(self.events.stream, time, np.zeros(len(time), bool), energy, ra=ra, dec=dec)
        events = joined(self.events, more)
        return self._replace(events=events[np.argsort(events.time)])

    def turned_to(self, ra, dec, name):
        """The same events around another pointing. The target is opposite the former one."""
        x, y = project(self.opening.ra, self.opening.dec, *self.pointing)
        target = tuple(map(float, unproject(-x, -y, ra, dec)))
        stream = self.opening.stream._replace(target=name)
        moved = unproject(*project(self.events.ra, self.events.dec, *self.pointing), ra, dec)
        opening = replace(self.opening, ra=target[0], dec=target[1])
        return Run(
            replace(opening, stream=stream, pointing_ra=ra, pointing_dec=dec),
            replace(self.events, stream=stream, ra=moved[0], dec=moved[1]),
            replace(self.closing, stream=stream),
        )

    def view(self, settings=SETTINGS):
        target = target_source(settings, self.opening.stream.target, self.opening)
        sources = sources_near(settings, self.pointing, target, [])
        return FieldView(str(self.opening.run), self.pointing, self.opening.field, sources, target)

    def slices(self, until=np.inf):
        events, name = self.events, str(self.opening.run)
        stop = min(self.closing.stop, until)
        edges = np.append(np.arange(self.opening.start, stop, 5), stop).tolist()
        cuts = np.searchsorted(events.time, edges).tolist()
        cells = np.searchsorted(CELL_EDGES[1:-1], np.log10(events.energy))
        columns = events.time, events.ra, events.dec, events.energy, cells
        for start, end, first, last in zip(edges, edges[1:], cuts, cuts[1:], strict=False):
            live = (end - start) * self.opening.live_fraction
            exposure = OnOffDataset(start, end, NO_COUNTS, 0, 0, live, {AT_FACE_VALUE: live}, 0)
            sky = SkyEvents(*[column[first:last] for column in columns])
            yield Slice(name, exposure, 0.0, sky=sky)


def runs_of(messages):
    runs, batches = [], []
    for message in messages:
        if isinstance(message, RunStart):
            opening, batches = message, []
        elif isinstance(message, Events) and len(message):
            batches.append(message)
        elif isinstance(message, RunStop):
            runs.append(Run(opening, reduce(joined, batches), message))
    return runs


@cache
def real_runs(folder):
    return runs_of(read_messages([DATA / folder], Config()))


def finds(runs, until=np.inf, settings=SETTINGS):
    """What the search alone finds in consecutive runs."""
    search = FieldSearch()
    for run in runs:
        view = run.view(settings)
        for step in run.slices(until):
            if (find := search.update(settings, view, step)) is not None:
                yield find
        search.close(view.observation)
