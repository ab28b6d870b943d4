from dataclasses import replace

import numpy as np
import pytest

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey
from flarewatch.engine import Engine
from flarewatch.service import supervisor as module
from flarewatch.service.problems import Problems
from flarewatch.service.saved import SavedStream
from flarewatch.service.supervisor import Supervisor, identities
from flarewatch.simulation import Field, Flare, Night, Source, simulate_field
from nights import STREAM, T0, alerts, plain_events, run, settings


class BuggyEngine(Engine):
    """Fails at the worst moment: when a `cursed` message has already changed its streams."""

    cursed = ()

    def process(self, message):
        records = super().process(message)
        return 1 / 0 if message in self.cursed else records


@pytest.fixture
def supervisor():
    config = settings({"rate": 1})
    return Supervisor(BuggyEngine(config), Problems(), identities(config), STREAM.__eq__)


def save(supervisor):
    groups = set(supervisor.unsaved.values())
    changes = supervisor.changes(groups)
    supervisor.confirm(groups, changes)
    return changes


def test_a_failed_message_leaves_no_trace_in_a_field_or_its_sources(supervisor):
    burst = Source(flux=0, ra=150, dec=-30.8, flares=[Flare(60, 120, flux=5e-10)])
    field = Field([Source("Field", ra=150, dec=-30), burst])
    messages = simulate_field(field, Night(runs=1, run_length=240, features=False, batch=20))
    cursed = supervisor.engine.cursed = [messages[3], messages[9]]
    records = []
    for i, message in enumerate(messages):
        if message in cursed:
            with pytest.raises(InputError, match="ZeroDivisionError"):
                supervisor.process(message)
        else:
            records += supervisor.process(message)
        if i == 6:
            save(supervisor)
    expected = run([m for m in messages if m not in cursed], settings({"rate": 1}))
    assert records + supervisor.engine.finish() == expected and alerts(expected)
    assert supervisor.problems.counts == {"engine_error": 2}


def test_a_stream_that_keeps_failing_starts_afresh_with_its_history(supervisor):
    nights = [plain_events((600, 1, 2.7), start=T0 + day * 86400, seed=day) for day in range(3)]
    supervisor.process(nights[0])
    supervisor.process(nights[1])
    save(supervisor)
    history = dict(supervisor.saved[STREAM].history)
    supervisor.engine.cursed = [nights[2]]
    for _ in range(module.ERRORS_BEFORE_RESET):
        assert supervisor.status(STREAM).accepted > 1000
        with pytest.raises(InputError):
            supervisor.process(nights[2])
    save(supervisor)
    assert supervisor.status(STREAM).accepted == 0
    assert supervisor.saved[STREAM].history == history != {}
    assert alerts(supervisor.process(plain_events((200, 10, 2.7), start=T0 + 3 * 86400)))

    supervisor.forget(STREAM)
    changes = save(supervisor)
    assert changes.snapshots == {STREAM: None} and set(changes.history.values()) == {None}


def test_a_damaged_snapshot_costs_one_stream(supervisor):
    supervisor.process(plain_events((200, 1, 2.7)))
    save(supervisor)
    saved, status = supervisor.saved, supervisor.status(STREAM)
    supervisor.clear()
    supervisor.load({StreamKey("T", "damaged"): SavedStream(b"\x00junk"), **saved})
    assert supervisor.status(STREAM) == status
    assert "T/damaged" in supervisor.problems.present["engine_error"]


def test_mistyped_names_make_way_for_each_other_and_for_no_real_stream(supervisor, monkeypatch):
    monkeypatch.setattr(module, "MAX_STREAMS", 20)
    real = StreamKey("T", "unconfigured")
    supervisor.process(replace(plain_events((600, 2, 2.7)), stream=real))
    supervisor.process(plain_events((3, 1, 2.7)))
    for i in range(100):
        one = np.ones(1)
        supervisor.process(Events(StreamKey("T", f"typo {i}"), one * T0, one > 0, one))
    save(supervisor)
    assert len(supervisor.saved) <= 20
    assert {real, STREAM, StreamKey("T", "typo 99")} <= supervisor.saved.keys()
