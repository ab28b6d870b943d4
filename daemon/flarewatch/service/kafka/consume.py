"""The daemon's loop on Kafka.

There is one way to recover, from a lost broker, a lost partition or a new assignment alike:
drop all that is uncommitted, and begin again from the state topic.
"""

import gc
import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, nullcontext, suppress

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from flarewatch.config.service import Kafka
from flarewatch.service.core import Service
from flarewatch.service.kafka import client
from flarewatch.service.kafka.batches import bounded_poll
from flarewatch.service.kafka.decoding import Decoder
from flarewatch.service.kafka.garbage import Garbage
from flarewatch.service.kafka.partition import Partition
from flarewatch.service.kafka.progress import Urgency
from flarewatch.service.kafka.recovery import Recovery
from flarewatch.service.kafka.topics import all_topics, topic_ids

log = logging.getLogger(__name__)

POLL_MS = 100
POLL_RECORDS = 40_000
BUSY_SECONDS = 0.1  # of work, after which its alerts are committed
FETCH_BYTES = 50 * 2**20  # the more of a backlog comes at once, the fewer calls of the engine
LONGEST_WORK = 5.0  # seconds between polls, for which the whole group waits in a rebalance
PROBE_SECONDS = 1.0
BUSY_PROBE_SECONDS = 4.0  # while input waits, which may hold an alert
JOIN_SECONDS = 15.0  # beyond the session time-out, for which a dead member holds up the group
OUTAGE_SECONDS = 5.0
RECONNECT_SECONDS = 30.0  # that producers may need to find the broker again


def consume(service: Service) -> None:
    """Until the service is stopped."""
    settings, recovery = service.config.kafka, Recovery(service)
    while not service.stopping:
        try:
            with client.explained(settings), closing(Session(service, recovery)) as session:
                session.run()
        except client.BrokerError as error:
            service.problems.begin("broker", f"{error} Trying again.")
            service.silence.excuse(RECONNECT_SECONDS)
            gc.collect()  # the failed clients' sockets
            time.sleep(0.5)


class Session(ConsumerRebalanceListener):
    """One membership of the consumer group, up to the first error."""

    def __init__(self, service: Service, recovery: Recovery) -> None:
        self._service, self._recovery = service, recovery
        self._topics = all_topics(service.config.kafka)
        if self._topics.weaknesses:
            service.problems.begin("topics", " ".join(self._topics.weaknesses))
        else:
            service.problems.end("topics")
        self._partitions: dict[TopicPartition, Partition] = {}
        self._decoder = self._new_decoder()
        self._rebalanced, self._assigned = True, False
        self._probed = self._poll_by = time.monotonic()
        self._garbage = Garbage()
        self._goal: tuple[float, dict[TopicPartition, int]] | None = None
        with ExitStack() as unless_connected:
            self._admin = unless_connected.enter_context(client.admin(service.config.kafka))
            self._connect(service.config.kafka)
            unless_connected.pop_all()

    def _new_decoder(self) -> Decoder:
        service = self._service
        return Decoder(service.feature_sets, service.identity, self._topics.partitions > 1)

    def _connect(self, settings: Kafka) -> None:
        self._consumer = client.consumer(
            settings,
            group_id=settings.group,
            auto_offset_reset="none",  # a jump would hide that input was lost
            session_timeout_ms=int(settings.session_timeout * 1000),
            heartbeat_interval_ms=int(min(settings.session_timeout * 250, 1000)),
            # Let events gather: the engine's cost is mostly per batch.
            fetch_min_bytes=2**20,
            fetch_max_wait_ms=POLL_MS,
            max_partition_fetch_bytes=FETCH_BYTES,
            fetch_max_bytes=FETCH_BYTES,
        )

    # The client calls these two during a poll, from a thread that must not be held up.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._rebalanced, self._assigned = True, False

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._rebalanced = self._assigned = True

    def run(self) -> None:
        events = self._topics["events"]
        self._consumer.subscribe([events], listener=self)
        # A leader that has yet to see the topic would hand out none of its partitions.
        if events not in self._consumer.topics():
            raise KafkaError(f"{events} is not visible yet")
        while not self._service.stopping:
            if self._rebalanced:
                self._rejoin()
                continue
            self._poll()
            if not self._rebalanced:
                self._work()
        self._commit_all()

    def _rejoin(self) -> None:
        """The client can lose track of a join that outlasts a poll, hence the deadline."""
        self._give_up()
        deadline = time.monotonic() + self._topics.settings.session_timeout + JOIN_SECONDS
        while not self._assigned:
            if self._service.stopping:
                return
            if time.monotonic() > deadline:
                raise KafkaError("the consumer group has not settled")
            with suppress(NoOffsetForPartitionError, OffsetOutOfRangeError):  # set at take-over
                self._consumer.poll(500, 1)  # whatever it brings is read again
        self._rebalanced = False
        self._take_over()

    def _give_up(self) -> None:
        for partition in self._partitions.values():
            partition.writer.close()
            self._recovery.remember(partition, self._topics)
        self._partitions, self._goal = {}, None
        self._service.unload()
        self._service.monitor.partitions = 0

    def _take_over(self) -> None:
        consumer, service = self._consumer, self._service
        for place in sorted(consumer.assignment()):
            if place.partition >= self._topics.partitions:
                raise KafkaError(f"partitions were added to {place.topic}")
            partition = Partition(place.partition, self._topics, service)
            self._partitions[place] = partition
            partition.writer.open()
            self._recovery.resume(partition, self._topics, consumer)
            consumer.seek(place, partition.offset)
        self._recovery.assigned({place.partition for place in self._partitions})
        log.info(
            "Reading %s, partitions %s, with %d saved streams",
            self._topics["events"],
            [place.partition for place in self._partitions],
            len(service.engine.streams),
        )
        self._probe()

    def _poll(self) -> None:
        """If there is room. It waits for input only when all is done."""
        partitions, began = self._partitions, time.monotonic()
        if not all(partition.wants_more for partition in partitions.values()):
            return
        busy = any(partition.busy for partition in partitions.values())
        with bounded_poll(), nullcontext() if busy else self._service.monitor.resting():
            polled = self._consumer.poll(0 if busy else POLL_MS, POLL_RECORDS)
        # What is not decoded by then is fetched again, so that must far outlast a poll.
        self._poll_by = time.monotonic() + max(LONGEST_WORK, 10 * (time.monotonic() - began))
        if not self._rebalanced:
            for place, records in polled.items():
                partitions[place].add(records, self._decoder)
                self._garbage.add(sum(len(record.value or b"") for record in records))

    def _work(self) -> None:
        service, began = self._service, time.monotonic()
        working = [partition for partition in self._partitions.values() if partition.busy]
        for partition in working:
            partition.work(BUSY_SECONDS / len(working))
        busy = any(partition.busy for partition in working)
        # After so much work, more input is likely to wait.
        pressed = busy or time.monotonic() > began + BUSY_SECONDS
        self._commit(Urgency.PRESSING if pressed else Urgency.DUE)
        for place, partition in self._partitions.items():
            if time.monotonic() > self._poll_by and partition.drop_undecoded():
                self._consumer.seek(place, partition.decoded)
        next_probe = self._probed + (BUSY_PROBE_SECONDS if pressed else PROBE_SECONDS)
        if time.monotonic() > next_probe and not service.stopping:
            self._probe()
        self._garbage.collect(pressed)
        if service.reload_wanted and not busy:
            self._commit_all()
            service.reload()
            self._decoder = self._new_decoder()

    def _probe(self) -> None:
        """Ask where the partitions end: it proves the broker alive and gives the lag.

        Once the ends found by one probe are reached, whatever was sent before it has been seen.
        Only up to that moment can a stream be called silent.
        """
        consumer, service, asked = self._consumer, self._service, time.monotonic()
        if self._partitions:
            ends = consumer.end_offsets(list(self._partitions), client.TIMEOUT_MS)
        else:  # a standby, or waiting for the group
            ends = {}
            consumer.end_offsets([TopicPartition(self._topics["events"], 0)], client.TIMEOUT_MS)
        if topic_ids(self._admin, self._topics) != self._topics.ids:
            raise client.BrokerError("The events topic or the state topic has been deleted.")
        if time.monotonic() > asked + OUTAGE_SECONDS:
            service.silence.excuse(RECONNECT_SECONDS)
        self._probed = time.monotonic()
        for place, partition in self._partitions.items():
            if not partition.busy and (position := consumer.position(place, client.TIMEOUT_MS)):
                partition.skip_to(position)
        read = {place: partition.offset for place, partition in self._partitions.items()}
        for moment, goal in (self._goal or (asked, ends), (asked, ends)):
            if any(read[place] < end for place, end in goal.items()):
                self._goal = moment, goal
                break
            self._goal = None
            for tick in service.ticks(moment):
                place = TopicPartition(self._topics["events"], self._topics.home(tick.stream))
                self._partitions[place].send_tick(tick)
        if self._recovery.settled:
            service.problems.end("broker")
        service.outputs.write()
        service.monitor.partitions = len(ends)
        service.monitor.lag_messages = sum(max(0, end - read[p]) for p, end in ends.items())
        service.monitor.lag_seconds = asked - self._goal[0] if self._goal else 0.0
        service.alive()

    def _commit_all(self) -> None:
        while any(partition.progress.waiting for partition in self._partitions.values()):
            self._commit(Urgency.ALL)

    def _commit(self, urgency: Urgency) -> None:
        if partitions := [p for p in self._partitions.values() if p.progress.due(urgency)]:
            if not self._recovery.settled:  # Only a whole commit shows that the trouble is over.
                urgency = Urgency.ALL
            group, began = self._consumer.group_metadata(), time.monotonic()
            transactions = [partition.transaction(group, urgency) for partition in partitions]
            with self._recovery.committing(partitions):
                client.side_by_side([transaction.commit for transaction in transactions])
            if time.monotonic() > began + OUTAGE_SECONDS:
                self._service.silence.excuse(RECONNECT_SECONDS)
            for partition, transaction in zip(partitions, transactions, strict=True):
                partition.committed(transaction)

    def close(self) -> None:
        self._give_up()
        self._consumer.close(autocommit=False, timeout_ms=2000)
        self._admin.close()
