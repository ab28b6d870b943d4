"""Things that go wrong while events keep coming. None may lose or repeat a record."""

import heapq
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from flarewatch.config import load_config
from flarewatch.data.messages import Events, RunStart
from flarewatch.service.kafka import client
from flarewatch.service.kafka.publish import publish
from flarewatch.simulation import Field, Flare, Night, Source, simulate_field, simulate_night
from nights import run, toy_model
from rig import KINDS, Site, assert_same, by_kind, wait_for

PARTITIONS = 2
AS_WITH_MANY_STREAMS = """
from flarewatch.service.kafka import consume, progress
progress.FEW_STREAMS, consume.BUSY_SECONDS = 0, 0.002
"""


def endless_sky():
    """Four streams, which flare in turn every half hour, in one unbroken row of runs.

    A fifth telescope sends a whole field, with a burst at a new place each time.
    """
    for part in range(1000):
        night = Night(runs=4, run_length=440, pause=10, batch=7, first_run=4 * part)
        night = replace(night, start=night.start + 1800 * part)
        sources = [
            Source(telescope=f"T{i}", flares=[Flare(60, 300, 8)] if i == part % 4 else [])
            for i in range(4)
        ]
        burst = Source(flux=0, ra=10 * part % 360, dec=-60.8, flares=[Flare(60, 99, flux=5e-10)])
        target = Source(f"Field {part}", "Survey", flux=0, ra=burst.ra, dec=-60)
        field = simulate_field(Field([target, burst]), replace(night, features=False), seed=part)
        yield from heapq.merge(simulate_night(sources, night, seed=part), field, key=moment)


def moment(message):
    if isinstance(message, Events):
        return message.time[0] if len(message) else 0
    return message.start if isinstance(message, RunStart) else message.stop


class Ordeal:
    """Publishes from entry to exit, and then demands exactly the records of a replay."""

    def __init__(self, folder, broker, session_timeout, seed=0, patch="", speed=30, warm=False):
        toy_model().save(folder / "toy.csea")
        self.site = Site(
            folder,
            broker,
            'model = "toy.csea"',
            '[targets."Toy blazar"]\nbaseline = { rate = 0.1 }',
            f"partitions = {PARTITIONS}\nsession_timeout = {session_timeout}",
        )
        self.recoveries = []  # seconds from each restart to its first new window
        self._broker, self._random = broker, random.Random(seed)
        self._options = {"patch": patch, "warm": warm}
        self._speed = speed  # seconds of the sky in one of the clock
        self._sent, self._enough = [], threading.Event()

    def _feed(self):
        for message in endless_sky():
            if self._enough.wait(7 / 5 / self._speed):
                return
            self._sent.append(message)
            yield message

    def __enter__(self):
        self.daemon = self.site.daemon(**self._options)
        self._feeding = ThreadPoolExecutor().submit(publish, self._feed(), self.site.settings)
        return self

    def _publishing(self, daemon, partitions=PARTITIONS):
        daemon.wait_for(lambda: daemon.metric("flarewatch_partitions") == partitions)
        before = daemon.metric("flarewatch_windows_total") or 0
        daemon.wait_for(lambda: (daemon.metric("flarewatch_windows_total") or 0) > before)

    def kill_daemon(self):
        self._publishing(self.daemon)
        time.sleep(self._random.uniform(0, 1))
        self.daemon.kill()
        began = time.monotonic()
        self.daemon.start()
        self.daemon.wait_for(lambda: self.daemon.metric("flarewatch_windows_total"))
        self.recoveries.append(time.monotonic() - began)

    def kill_daemon_in_transaction(self):
        """Written but uncommitted records are the moment that random kills rarely hit."""
        self._publishing(self.daemon)
        self.site.await_uncommitted_window()
        self.daemon.kill()
        self.daemon.start()

    def kill_daemon_at_any_time(self):
        """Perhaps while it starts, joins the group or restores its state."""
        time.sleep(self._random.uniform(0, 12))
        self.daemon.kill()
        self.daemon.start()

    def kill_broker_of_cluster(self, broker):
        """Windows must keep coming while it is away."""
        self._publishing(self.daemon)
        broker.kill()
        began = time.monotonic()
        time.sleep(2)
        before = len(self.site.kept()["windows"])
        self.daemon.wait_for(lambda: len(self.site.kept()["windows"]) > before)
        self.recoveries.append(time.monotonic() - began)
        broker.start()
        with client.admin(self.site.settings) as admin:
            wait_for(
                lambda: all(
                    len(partition["isr_nodes"]) == 3
                    for topic in admin.describe_topics()
                    for partition in topic["partitions"]
                )
            )

    def kill_broker(self, seconds=0):
        self._publishing(self.daemon)
        self._broker.kill()
        time.sleep(seconds)
        self._broker.start()

    def join(self):
        self.second = self.site.daemon("b")
        self._publishing(self.second, PARTITIONS // 2)

    def leave(self):
        self._publishing(self.second, PARTITIONS // 2)
        self.second.stop()

    def freeze(self):
        """Past its session time-out, so that the second daemon takes over and moves on."""
        self._publishing(self.daemon, PARTITIONS // 2)
        time.sleep(self._random.uniform(0, 1))
        self.daemon.signal(signal.SIGSTOP)
        self._publishing(self.second)
        self.daemon.signal(signal.SIGCONT)
        self._publishing(self.second, PARTITIONS // 2)

    def __exit__(self, failure, *_):
        self._enough.set()
        with self.site as site:
            if failure is None:
                self._feeding.result()
                self.expected = by_kind(run(self._sent, load_config(site.config), toy_model()))
                triggers = {t for alert in self.expected["alerts"] for t in alert["triggers"]}
                assert {"field", "likelihood"} <= triggers
                site.await_published(self.expected, self.daemon)
                self._check_files()

    def _check_files(self):
        """Each host has a record at most once, and together they have all."""
        together = {}
        for kind in KINDS:
            found = {}
            for records in (self.site.kept("a")[kind], self.site.kept("b")[kind]):
                assert len({record["id"] for record in records}) == len(records)
                found |= {record["id"]: record for record in records}
            assert len(found) == len(self.expected[kind])
            together[kind] = [found[record["id"]] for record in self.expected[kind]]
        assert_same(together, self.expected)
