"""Runs with directions, real and simulated, for the blind search's tests and benchmarks."""

from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csea.response import CELL_EDGES
from csea.sphere import project, unproject
from flarewatch import simulation as toy
from flarewatch.config import Config
from flarewatch.config.analysis import Analysis
from flarewatch.config.targets import QuietLevel, Target
from flarewatch.data.field import Position
from flarewatch.data.messages import Events, RunStart, RunStop, joined
from flarewatch.data.records import Alert
from flarewatch.engine import Engine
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

DATA = Path(__file__).parents[2] / "shared" / "data"
SETTINGS = FieldSettings("benchmark", Analysis())
UNLISTED = 100.0, -50.0  # far from any catalogued source
QUIET_PKS = Analysis(targets={"PKS 2155-304": Target(QuietLevel(flux=1.5e-12, index=3.5))})
BURSTS = {10: 14, 100: 26, 1000: 60}  # seconds: photons of which 90% are to be found
MOST_PHOTONS = 128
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

    def first(self, seconds):
        stop = self.opening.start + seconds
        events = self.events[self.events.time < stop]
        return Run(self.opening, events, replace(self.closing, stop=stop))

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

    def slices(self, until=np.inf, length=5):
        events, name = self.events, str(self.opening.run)
        stop = min(self.closing.stop, until)
        edges = np.append(np.arange(self.opening.start, stop, length), stop).tolist()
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


def finds(runs, until=np.inf, settings=SETTINGS, slice_length=5):
    """What the search alone finds in consecutive runs."""
    search = FieldSearch()
    for run in runs:
        view = run.view(settings)
        for step in run.slices(until, slice_length):
            if (find := search.update(settings, view, step)) is not None:
                yield find
        search.close(view.observation)


def alerts(runs, analysis=SETTINGS.analysis):
    """The initial ones of the whole engine."""
    engine = Engine(analysis)
    records = [r for run in runs for message in run for r in engine.process(message)]
    return [r for r in records + engine.finish() if isinstance(r, Alert) and r.type == "initial"]


def troubled_field(rng, night, target, settings):
    """With a gradient, five stars, three clouds and three sixfold jumps of the rate."""

    def spells(n):
        return zip(rng.uniform(0, night.length, n), rng.uniform(10, 1000, n), strict=True)

    flares = [toy.Flare(*spell, factor=20) for spell in spells(2)]
    source = toy.Source(ra=UNLISTED[0], dec=UNLISTED[1], **{"flux": 0, "flares": flares} | target)
    stars = zip(*unproject(*rng.uniform(-1.5, 1.5, (2, 5)), *UNLISTED), strict=True)
    usual = {
        "background": 2.0,
        "zenith": (45, 10, 35),
        "gradient": rng.uniform(0.05, 0.15),
        "stars": [toy.Star(*star) for star in stars],
        "clouds": [toy.Cloud(*spell, rng.uniform(0.4, 0.9)) for spell in spells(3)],
        "jumps": [toy.RateJump(*spell, 6) for spell in spells(3)],
    }
    return toy.Field([source], **usual | settings)


@cache
def gamma_rays(number):
    """The x, y and energy of the events within 0.3 deg of the flaring source in one run."""
    run = real_runs("hess/flare")[number]
    x, y = project(run.events.ra, run.events.dec, run.opening.ra, run.opening.dec)
    return np.array([x, y, run.events.energy])[:, np.hypot(x, y) < 0.3]


class Burst:
    """Real gamma rays, from the flare run with the nearest threshold, 1 deg off a run's axis."""

    def __init__(self, trial, length):
        rng, empty = np.random.default_rng([trial, length]), real_runs("hess/empty")
        self.number = trial % len(empty)
        self.run = run = empty[self.number]
        medians = [np.median(each.events.energy) for each in (run, *real_runs("hess/flare")[1:])]
        pool = gamma_rays(1 + int(np.argmin(abs(np.log(medians[1:] / medians[0])))))
        x, y, self.energy = rng.choice(pool, MOST_PHOTONS, replace=False, axis=1)
        places = (
            Position(*unproject(np.cos(a), np.sin(a), *run.pointing))
            for a in rng.random(99) * 2 * np.pi
        )
        sources = run.view().sources
        self.position = next(
            p for p in places if all(p.separation(s.ra, s.dec) > s.exclusion for s in sources)
        )
        self.ra, self.dec = unproject(x, y, *self.position)
        self.start = rng.uniform(
            run.opening.start, min(run.opening.start + 600, run.closing.stop - length)
        )
        self.stop = self.start + length
        self.time = rng.uniform(self.start, self.stop, MOST_PHOTONS)

    def of(self, n):
        return self.run.with_events(self.time[:n], self.ra[:n], self.dec[:n], self.energy[:n])

    def miss(self, n):
        """How many of its stated errors the find is off; None if `n` photons are not found."""
        found = next(finds([self.of(n)], self.stop + 5), None)
        distance = np.inf if found is None else self.position.separation(found.ra, found.dec)
        return distance / found.position_error if distance < 0.2 else None
