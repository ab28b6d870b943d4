"""Streams are committed apart, and a crash between two commits loses and repeats nothing."""

from contextlib import closing, suppress
from dataclasses import replace
from itertools import batched
from types import SimpleNamespace

import numpy as np
import pytest

from flarewatch.config import load_config
from flarewatch.data.messages import EndOfInput, Events, StreamKey
from flarewatch.data.records import Alert
from flarewatch.service.core import Service
from flarewatch.service.kafka import consume, progress, wire
from flarewatch.service.kafka.decoding import Decoder
from flarewatch.service.kafka.progress import Progress, Urgency
from flarewatch.service.kafka.recovery import Recovery
from flarewatch.service.kafka.state_topic import Checkpoint
from flarewatch.service.kafka.triage import Job, Triage
from nights import STREAM, T0, alerts, plain_events, run, settings
from rig import assert_same, by_kind, wait_for

BASELINE = '[targets."{}"]\nbaseline = {{ rate = 1 }}\n'


class CrashError(Exception):
    pass


def serve_until(site, fatal):
    """The daemon's loop, up to the commit of a record that is `fatal`."""

    class Doomed(Service):
        def deliver(self, records, again=False):
            if not again and any(map(fatal, records)):
                raise CrashError

    with (
        closing(Doomed(site.write_config())) as service,
        closing(consume.Session(service, Recovery(service))) as session,
        suppress(CrashError),
    ):
        session.run()


def test_after_a_crash_other_settings_withhold_no_record(broker, make_site):
    """The first alert is committed past a flare that only the new settings can see."""
    unknown = replace(plain_events((50, 10, 2.7), start=T0 + 1), stream=StreamKey("T", "Other"))
    known = plain_events((100, 1, 2.7), (50, 10, 2.7))
    site = make_site(broker, tables=BASELINE.format(STREAM.target))
    site.send_messages([unknown, known])
    serve_until(site, lambda record: isinstance(record, Alert))
    wait_for(lambda: site.published()["alerts"])
    assert {alert["target"] for alert in site.published()["alerts"]} == {STREAM.target}

    site.tables += BASELINE.format("Other")
    site.send_messages([EndOfInput(STREAM), EndOfInput(unknown.stream)])
    nights = set()
    serve_until(site, lambda r: hasattr(r, "night") and (nights.add(r.target) or len(nights) == 2))
    expected = by_kind(run([unknown, known], load_config(site.config)))
    assert {alert["target"] for alert in expected["alerts"]} == {STREAM.target, "Other"}
    wait_for(lambda: len(site.published()["nights"]) == 2)
    assert_same(site.published(), expected)


def test_a_brightening_stream_goes_first_and_a_field_keeps_its_order(make_site):
    def second(number, stream, count):
        time = T0 + number + np.linspace(0, 0.9, count)
        sky = {"ra": time * 0, "dec": time * 0} if stream.telescope == "Survey" else {}
        return Events(stream, time, np.ones(count, bool), np.ones(count), **sky)

    fields = [StreamKey("Survey", name) for name in "AB"]
    streams = [*fields, *(StreamKey("T", str(n)) for n in range(5))]
    sent = [
        second(n, s, 40 if n > 5 and s.target == "3" else 10) for n in range(9) for s in streams
    ]
    values = (value for message in sent for value in wire.encode(message))
    records = [SimpleNamespace(value=v, offset=n, timestamp=0) for n, v in enumerate(values)]
    with closing(Service(make_site().config)) as service:
        triage = Triage(service)
        for poll in batched(records, 3 * len(streams), strict=True):
            [stretch] = Decoder([]).stretches(poll)
            triage.add(Job(parcel, stretch) for parcel in stretch.parcels)
        groups = [[job.parcel.content for job in triage.pop()] for _ in range(6)]
    assert not triage and [len(events) for events in groups[0]] == [30, 30, 120]
    [field] = [group for group in groups if group[0].stream in fields]
    assert [events.stream for events in field] == fields * 9
    assert np.all(np.diff([events.time[0] for events in field]) >= 0)


@pytest.fixture
def busy():
    """A thousand streams, each with one message and a window."""
    records = run([plain_events((100, 10, 2.7))], settings({"rate": 1}))
    window = next(record for record in records if not isinstance(record, Alert))
    busy = Progress(Checkpoint(2, 0), tuple)
    for offset in range(1000):
        busy.note(StreamKey(f"T{offset}"), offset + 1, [window])
        busy.move_to(offset + 1)
    return busy, alerts(records)[0]


def test_an_alert_waits_for_no_other_stream(busy):
    waiting, alert = busy
    waiting.note(StreamKey("T900"), 1001, [alert])
    names = waiting.due(Urgency.PRESSING)
    assert names == {StreamKey("T900")} and waiting.held_for(names)[0][-1] is alert

    successor = Progress(waiting.checkpoint_after(names), tuple)
    assert successor.offset == 0
    assert successor.has_seen(StreamKey("T900"), 1001)
    assert not successor.has_seen(StreamKey("T899"), 900)


def test_a_faint_stream_is_saved_before_it_holds_too_many_events_in_memory():
    waiting, faint, bright = Progress(Checkpoint(2, 0), tuple), StreamKey("A"), StreamKey("B")
    waiting.note(faint, 1, events=1)
    for stop in (1, 2):
        assert faint not in waiting.due(Urgency.PRESSING)
        waiting.note(bright, stop, events=progress.MAX_UNSAVED_EVENTS // 2)
        waiting.committed({bright}, waiting.checkpoint_after({bright}))
    assert faint in waiting.due(Urgency.PRESSING)
