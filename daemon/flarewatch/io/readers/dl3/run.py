"""One observation run as messages: its good times, its geometry, its response and its events."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from csea.arrays import Floats
from csea.response import Response
from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.field import FieldResponse, Position
from flarewatch.data.messages import Events, Message, RunStart, RunStop
from flarewatch.io.readers.dl3 import source_dependent, times
from flarewatch.io.readers.dl3.event_lists import EventList, event_lists
from flarewatch.io.readers.dl3.hdus import Header
from flarewatch.io.readers.dl3.identity import Run, heading, label
from flarewatch.io.readers.dl3.response import scaled, summed
from flarewatch.io.readers.horizontal import Site, zenith_angle
from flarewatch.io.readers.paths import naming
from flarewatch.io.readers.reasons import (
    OUTSIDE_GOOD_TIME,
    OUTSIDE_REGIONS,
    UNUSABLE_RUN,
    only_dropped,
)
from flarewatch.io.readers.sky import NO_POINTING, on_the_sky

REPEATED = "repeated"


class UnusableRunError(Exception):
    """The files are sound, but their run cannot be analysed."""


def read_run(run: Run, config: Config) -> list[Message]:
    """A run that cannot be analysed is still announced, with the reason."""
    with naming(run.files[0].path, ValueError, TypeError):
        if str(run.files[0].header.get("OBS_MODE")).strip().upper() == "DRIFT":
            raise InputError(
                "was taken in drift mode, in which the sky moves through the field. Only runs "
                "that track a sky position can be analysed; leave this one out."
            )
        lists = [each for files in run.files for each in event_lists(files, config)]
        messages: list[Message] = []
        for together in _grouped(lists, _of_one_run):
            together, repeated = _distinct(together)
            # Event types add up to one response only if they share their ON region.
            types = _grouped(together, _of_one_cut)
            for n, alike in enumerate(types):
                telescope = run.heading.stream.telescope + f" type {n + 1}" * (len(types) > 1)
                messages += _messages(telescope, _joined(alike), 0 if n else repeated, config)
        return messages


def _grouped(
    lists: list[EventList], alike: Callable[[EventList, EventList], bool]
) -> list[list[EventList]]:
    groups: list[list[EventList]] = []
    for each in lists:
        if (group := next((g for g in groups if alike(g[0], each)), None)) is None:
            groups.append(group := [])
        group.append(each)
    return groups


def _of_one_run(first: EventList, second: EventList) -> bool:
    shorter = min(np.diff(first.good).sum(), np.diff(second.good).sum())
    shared = np.diff(times.common(first.good, second.good)).sum()
    return label(first.header) == label(second.header) and shared >= shorter / 2


def _of_one_cut(first: EventList, second: EventList) -> bool:
    one, other = first.response, second.response
    if one.rad_max is None or other.rad_max is None:
        return one.rad_max is other.rad_max
    same_bins = one.rad_max_edges == other.rad_max_edges
    return same_bins and np.array_equal(one.rad_max.values, other.rad_max.values)


def _distinct(lists: list[EventList]) -> tuple[list[EventList], int]:
    """Of lists that hold the same showers, as under two sets of cuts, the longest is kept.

    Also gives the number of events in the others, except for exact copies.
    """
    kept: list[EventList] = []
    repeated = 0
    for each in sorted(lists, key=lambda each: -len(each.time)):
        twin = next((other for other in kept if _same_showers(each, other)), None)
        if twin is None:
            kept.append(each)
        elif not np.array_equal(each.energy, twin.energy, equal_nan=True):
            repeated += len(each.time)
    return kept, repeated


def _same_showers(shorter: EventList, longer: EventList) -> bool:
    """By their times; and by their energies too, where the clock is too coarse to tell."""
    shared = np.isin(shorter.time, longer.time)
    if len(np.unique(longer.time)) < 0.9 * len(longer.time):
        shared &= np.isin(shorter.energy, longer.energy)
    return bool(2 * np.count_nonzero(shared) >= len(shared))


def _joined(lists: list[EventList]) -> EventList:
    """Event types, for the time in which all were taken. A shared response counts once.

    Lists that follow each other are parts of one type, although their headers are the whole run's.
    Each of their responses counts for its part of the time.
    """
    if len(lists) == 1:
        return lists[0]
    responses = list(dict.fromkeys(each.response for each in lists))
    spans = [np.nanpercentile(e.time, [1, 99]) for e in lists if len(e.time) > 10]
    if (
        len(responses) > 1
        and spans
        and max(start for start, _ in spans) > min(stop for _, stop in spans)
    ):
        seconds = dict.fromkeys(responses, 0.0)
        for each in lists:
            if len(known := each.time[np.isfinite(each.time)]):
                seconds[each.response] += float(np.ptp(known))
        responses = [scaled(each, part / sum(seconds.values())) for each, part in seconds.items()]
    time, ra, dec, energy = np.hstack([[e.time, e.ra, e.dec, e.energy] for e in lists])
    return lists[0]._replace(
        time=time,
        ra=ra,
        dec=dec,
        energy=energy,
        good=reduce(times.common, (each.good for each in lists)),
        response=summed(responses),
    )


def _messages(telescope: str, events: EventList, repeated: int, config: Config) -> list[Message]:
    start, stop = heading(events.header, config)
    start = replace(start, stream=start.stream._replace(telescope=telescope))
    try:
        start, batch, stop = _usable_run(start, events, config)
    except UnusableRunError as reason:
        start = replace(start, unusable=str(reason))
        batch = only_dropped(start.stream, UNUSABLE_RUN, len(events.time))
        stop = stop if stop > start.start else start.start + 1  # Only a run that lasts is recorded.
    dropped = Counter(batch.dropped) + Counter({REPEATED: repeated})
    return [start, replace(batch, dropped=dict(dropped)), RunStop(start.stream, start.run, stop)]


def _usable_run(
    start: RunStart, events: EventList, config: Config
) -> tuple[RunStart, Events, float]:
    good, live_fraction = events.good, times.live_fraction(events.header)
    if events.tracking is not None:
        pointing, gaps = events.tracking
        start = replace(start, pointing_ra=pointing.ra, pointing_dec=pointing.dec)
        good = times.common(good, times.between(gaps))
    if not (len(good) and live_fraction):
        raise UnusableRunError("the run has no good time")
    if not len(events.time):
        raise UnusableRunError("the run has no events")
    if times.misses_the_events(good, events.time):
        raise UnusableRunError(
            "the good times miss the events, so a time reference is wrong in GTI or EVENTS"
        )
    if start.pointing_ra is None or start.pointing_dec is None:
        raise UnusableRunError(NO_POINTING)
    pointing = Position(start.pointing_ra, start.pointing_dec)
    gaps = list(zip(good[:-1, 1].tolist(), good[1:, 0].tolist(), strict=True))
    start = replace(start, start=float(good[0, 0]), live_fraction=live_fraction, gaps=tuple(gaps))

    rows = np.flatnonzero(times.within(good, events.time))
    rows = rows[np.argsort(events.time[rows], kind="stable")]
    time, known = events.time[rows], on_the_sky(events.ra[rows], events.dec[rows])
    ra, dec = (np.where(known, angle[rows], np.nan) for angle in (events.ra, events.dec))
    zenith = _zenith(time, pointing, events.header)
    batch = Events(start.stream, time, known, events.energy[rows], zenith=zenith, ra=ra, dec=dec)
    dropped = {OUTSIDE_GOOD_TIME: len(events.time) - len(rows)}

    target, labels = _target_position(start, config), None
    if events.response.rad_max is not None:  # Only a point-like analysis assumes a position.
        labels = source_dependent.labels(ra, dec, target or pointing)
    if labels and (events.has_alpha_cut or labels.are_evident):
        start = _with_assumed_positions(start, events.response, pointing, target, labels)
        batch = replace(batch, on=labels.on, ra=None, dec=None)[labels.on | labels.off]
        dropped[OUTSIDE_REGIONS] = len(rows) - len(batch)
    else:
        start = replace(start, field=events.response)
    return start, replace(batch, dropped=dropped), float(good[-1, 1])


def _zenith(time: Floats, pointing: Position, header: Header) -> Floats | None:
    """Of the pointing: at each event's time where the site is given, and else the run's mean."""
    longitude, latitude, altitude = (header.get(key) for key in ("GEOLON", "GEOLAT", "ALT_PNT"))
    if isinstance(longitude, float) and isinstance(latitude, float):
        nodes = np.linspace(time[0], time[-1], 16)
        ra, dec = np.outer(pointing, np.ones(len(nodes)))
        return np.interp(time, nodes, zenith_angle(ra, dec, nodes, Site(longitude, latitude)))
    return np.full(len(time), 90.0 - altitude) if isinstance(altitude, float) else None


def _target_position(start: RunStart, config: Config) -> Position | None:
    if start.ra is not None and start.dec is not None:
        return Position(start.ra, start.dec)
    known = catalogue_for(config.targets).named(start.stream.target)
    return Position(known.ra, known.dec) if known else None


def _with_assumed_positions(
    start: RunStart,
    field: FieldResponse,
    pointing: Position,
    target: Position | None,
    labels: source_dependent.Labels,
) -> RunStart:
    """Announces a source-dependent run, whose events come with their regions."""
    if target is None or not labels.n_off_positions:
        lacking = "OFF position" if target else "position for its target"
        raise UnusableRunError(f"the event list is source-dependent, and has no {lacking}")
    offset = float(pointing.separation(*target))
    if not field.covers(offset):
        raise UnusableRunError(
            f"the target is {offset:.2f} deg from the pointing, "
            "outside the field that the response covers"
        )
    response = Response.from_area(field.matrix(offset) * field.safe_cells(offset)[:, None])
    start = replace(start, alpha=1 / labels.n_off_positions, response=response)
    return replace(start, ra=target.ra, dec=target.dec, pointing_ra=None, pointing_dec=None)
