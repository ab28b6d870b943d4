"""The work on one partition of the events topic, from its records up to the next commit."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from kafka import ConsumerGroupMetadata
from msgspec.json import encode

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey, Tick
from flarewatch.data.records import Record
from flarewatch.service.commands import Command
from flarewatch.service.core import Service
from flarewatch.service.kafka import wire
from flarewatch.service.kafka.client import KafkaRecord
from flarewatch.service.kafka.decoding import Decoder
from flarewatch.service.kafka.parcels import Parcel, Stretch
from flarewatch.service.kafka.progress import RESULT_DELAY, Name, Progress, Urgency
from flarewatch.service.kafka.state_topic import Checkpoint, Outgoing, StateWriter
from flarewatch.service.kafka.topics import Topics
from flarewatch.service.kafka.triage import Job, Triage, independent, ordered
from flarewatch.service.saved import Changes
from flarewatch.service.supervisor import Unsaved

log = logging.getLogger(__name__)

LOOK_AHEAD_SECONDS = 1.0  # Then input gathers, so that a backlog comes in large batches.
RUN_AS_EVENTS = 10_000  # the memory that a run's response may take, in events


class Transaction(NamedTuple):
    """What a partition is about to commit. `commit` may run in any thread."""

    commit: Callable[[], None]
    checkpoint: Checkpoint
    names: set[Name]
    groups: set[Unsaved]
    changes: Changes
    results: list[Record]


class Partition:
    """It takes one partition's records to the engine, and makes up its transactions.

    Attributes:
        checkpoint: The last one that is known to be committed.
        decoded: The offset of the first record that is yet to be decoded.
        inherited: What is to be saved, though the engine has not changed it.
    """

    def __init__(self, number: int, topics: Topics, service: Service) -> None:
        self.number = number
        self.writer = StateWriter(topics, number)
        self.checkpoint: Checkpoint | None = None
        self.inherited = Changes()
        self._topics = topics
        self._service = service
        self._strays: set[StreamKey] = set()
        self._stretches: Iterator[Stretch] = iter(())
        self._triage = Triage(service)
        self.resume(Checkpoint(2, 0))

    def resume(self, checkpoint: Checkpoint) -> None:
        self.progress = Progress(checkpoint, self._service.identity)
        self.decoded = self._fetched = checkpoint.offset

    @property
    def offset(self) -> int:
        """Of the first record that some stream has not seen."""
        return self.progress.offset

    @property
    def busy(self) -> bool:
        return self.offset < self._fetched

    @property
    def wants_more(self) -> bool:
        """Even while busy, since what has come meanwhile may be more urgent."""
        triage = self._triage
        return self.decoded == self._fetched and not triage.full and triage.age < LOOK_AHEAD_SECONDS

    def add(self, records: list[KafkaRecord], decoder: Decoder) -> None:
        """Those from `decoded` on. A saved stream has seen either all of a stretch, or none."""
        cuts = (bisect_left(records, at, key=lambda r: r.offset) for at in self.progress.boundaries)
        parts = [records[a:b] for a, b in pairwise(sorted({0, *cuts, len(records)}))]
        self._stretches = chain.from_iterable(map(decoder.stretches, parts))
        self._fetched = records[-1].offset + 1

    def drop_undecoded(self) -> bool:
        """Returns whether there was anything, which must then be fetched again."""
        dropped, self._fetched = self.decoded < self._fetched, self.decoded
        self._stretches = iter(())
        return dropped

    def skip_to(self, offset: int) -> None:
        """Past the markers that end transactions. Only while it is not busy."""
        self.decoded = self._fetched = offset
        self.progress.move_to(offset)

    def work(self, seconds: float) -> None:
        """For about so long, or until all is done. A commit can follow."""
        triage, deadline = self._triage, time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not triage.full and (stretch := next(self._stretches, None)):
                self._admit(stretch)
            elif triage:
                for job in triage.pop():
                    self._take(*job)
            else:
                break
        first = triage.first_offset
        self.progress.move_to(self.decoded if first is None else first)

    def _admit(self, stretch: Stretch) -> None:
        own, strays, progress = list[Job](), list[Job](), self.progress
        for parcel in stretch.parcels:
            if self._topics.home(stream := parcel.content.stream) != self.number:
                strays.append(Job(parcel, stretch))
            elif not progress.has_seen(stream, stretch.stop):
                own.append(Job(parcel, stretch))
        if (strays or stretch.refusals) and not progress.has_seen(None, stretch.stop):
            outgoing = self._dead_letters(stretch, stretch.refusals)
            for group in independent(strays, self._service) if strays else ():
                outgoing += (each for job in ordered(group) for each in self._forward(job.parcel))
            progress.note(None, stretch.stop, outgoing)
        self._triage.add(own)
        self.decoded = stretch.stop

    def _take(self, parcel: Parcel, stretch: Stretch) -> None:
        content, origins = parcel
        made: Sequence[Record | Outgoing]
        try:
            made = self._process(content)
        except InputError as error:  # the engine's reasons hold for a whole stream
            made = self._dead_letters(stretch, dict.fromkeys(origins.tolist(), str(error)))
        bulky = isinstance(content, wire.RunStart) and (content.response or content.field)
        events = RUN_AS_EVENTS if bulky else len(origins)
        self.progress.note(content.stream, stretch.stop, made, events)

    def _process(self, content: Events | wire.AnyControl) -> list[Record]:
        if isinstance(content, Events):
            return self._service.process(content)
        if isinstance(content, Command):
            self._service.obey(content)
        elif not isinstance(content, wire.Tick) or self._clock(content.stream) == content.clock:
            return self._service.process(wire.to_message(content))
        return []

    def _clock(self, stream: StreamKey) -> float | None:
        service = self._service
        status = service.supervisor.status(stream) if stream in service.engine.streams else None
        return None if status is None else status.clock

    def _dead_letters(self, stretch: Stretch, refusals: dict[int, str]) -> list[Outgoing]:
        letters = []
        for place, reason in sorted(refusals.items()):
            record = stretch.records[place]
            letters.append(Outgoing("dead-letters", None, wire.dead_letter(record, reason)))
            self._service.refuse(f"partition {self.number}, offset {record.offset}: {reason}")
        return letters

    def _forward(self, parcel: Parcel) -> list[Outgoing]:
        """Each telescope lives on one partition, whatever key its producer chose."""
        content = parcel.content
        stream, home = content.stream, self._topics.home(content.stream)
        if stream not in self._strays and len(self._strays) < 100:
            self._strays.add(stream)
            log.warning(
                "%s/%s arrives on partition %d and is forwarded to %d. "
                "Send it with the key %s to spare that.",
                *stream,
                self.number,
                home,
                wire.key_of(stream).decode(),
            )
        values = wire.encode(content) if isinstance(content, Events) else [encode(content)]
        return [Outgoing("events", wire.key_of(stream), value, home) for value in values]

    def send_tick(self, tick: Tick) -> None:
        """Through the log, so that reading it again gives the same results."""
        clock = self._clock(tick.stream)
        control = wire.Tick(**tick.stream._asdict(), idle=tick.idle, clock=clock)
        message = Outgoing("events", wire.key_of(tick.stream), encode(control), self.number)
        self.progress.hold(None, [message])
        self.progress.hurry(0)

    def transaction(self, group: ConsumerGroupMetadata, urgency: Urgency) -> Transaction:
        """Freeze what is to be committed."""
        names, groups = self._with_all_they_share({None, *self.progress.due(urgency)})
        changes, self.inherited = self.inherited, Changes()
        changes.update(self._service.changes(groups))
        checkpoint = self.progress.checkpoint_after(names)
        results, outgoing = self.progress.held_for(names)
        commit = partial(self.writer.commit, checkpoint, changes, results, outgoing, group)
        return Transaction(commit, checkpoint, names, groups, changes, results)

    def _with_all_they_share(self, names: set[Name]) -> tuple[set[Name], set[Unsaved]]:
        """Also the streams that have changed through no input, as when they made room."""
        unsaved = self._service.supervisor.unsaved
        staying = {unsaved[name] for name in self.progress.waiting - names if name in unsaved}
        staying -= {unsaved[name] for name in names if name in unsaved}
        others = set(unsaved.values()) - staying
        groups = {each for each in others if self._topics.home(min(each.keys)) == self.number}
        return names | {self._service.identity(k) for each in groups for k in each.keys}, groups

    def committed(self, transaction: Transaction) -> None:
        self.checkpoint = transaction.checkpoint
        self.progress.committed(transaction.names, transaction.checkpoint)
        self._service.supervisor.confirm(transaction.groups, transaction.changes)
        self._service.deliver(transaction.results)
        self._service.outputs.write()
        if transaction.results:  # The next checkpoint says that they were delivered.
            self.progress.hurry(RESULT_DELAY)
