"""The work on one partition of the events topic, from its records up to the next commit."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from kafka import ConsumerGroupMetadata
from msgspec.json import encode

from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, StreamKey, Tick
from flarewatch.data.records import Record
from flarewatch.engine.settings import FIELD
from flarewatch.service.commands import Command
from flarewatch.service.core import Service
from flarewatch.service.kafka import wire
from flarewatch.service.kafka.client import KafkaRecord
from flarewatch.service.kafka.decoding import Decoder
from flarewatch.service.kafka.parcels import Parcel, Stretch, in_order
from flarewatch.service.kafka.progress import RESULT_DELAY, Name, Progress, Urgency
from flarewatch.service.kafka.state_topic import Checkpoint, Outgoing, StateWriter
from flarewatch.service.kafka.topics import Topics
from flarewatch.service.saved import Changes
from flarewatch.service.supervisor import Unsaved

log = logging.getLogger(__name__)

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
        inherited: What is to be saved, though the engine has not changed it.
    """

    def __init__(self, number: int, topics: Topics, service: Service) -> None:
        self.number = number
        self.writer = StateWriter(topics, number)
        self.progress = Progress(Checkpoint(2, 0), service.identity)
        self.checkpoint: Checkpoint | None = None
        self.inherited = Changes()
        self._topics = topics
        self._service = service
        self._strays: set[StreamKey] = set()

    @property
    def offset(self) -> int:
        """Of the next record."""
        return self.progress.offset

    def stretches(self, records: list[KafkaRecord], decoder: Decoder) -> Iterator[Stretch]:
        """A saved stream has seen either all of a stretch, or none of it."""
        cuts = (bisect_left(records, at, key=lambda r: r.offset) for at in self.progress.boundaries)
        for start, stop in pairwise(sorted({0, *cuts, len(records)})):
            yield from decoder.stretches(records[start:stop])

    def consume(self, stretch: Stretch) -> Iterator[None]:
        """Work through it, and yield whenever a commit could be made. It must be run to its end."""
        progress = self.progress
        own: list[list[Parcel]] = []
        strays: list[list[Parcel]] = []
        for group in self._independent(stretch.parcels):
            at_home = self._topics.home(group[0].content.stream) == self.number
            (own if at_home else strays).append(group)
        if (strays or stretch.refusals) and not progress.has_seen(None, stretch.stop):
            outgoing = self._dead_letters(stretch, stretch.refusals)
            for group in strays:
                outgoing += (each for parcel in in_order(group) for each in self._forward(parcel))
            progress.note(None, stretch.stop, outgoing)
        for group in own:
            for parcel in in_order(group):
                if not progress.has_seen(parcel.content.stream, stretch.stop):
                    self._take(parcel, stretch)
            yield
        progress.move_to(stretch.stop)

    def _independent(self, parcels: list[Parcel]) -> Iterable[list[Parcel]]:
        """Groups whose order does not matter: streams, or whole telescopes that have a field."""
        keys = [parcel.content.stream for parcel in parcels if parcel.concerns_a_field]
        keys += [key for key in self._service.engine.stored_keys if key.target == FIELD]
        with_field = {self._service.identity(key)[0] for key in keys}
        groups: dict[Hashable, list[Parcel]] = defaultdict(list)
        for parcel in sorted(parcels, key=lambda parcel: parcel.origins[0]):
            telescope, _ = identity = self._service.identity(parcel.content.stream)
            groups[telescope if telescope in with_field else identity].append(parcel)
        return groups.values()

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
