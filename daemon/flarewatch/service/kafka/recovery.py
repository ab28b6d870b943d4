"""Taking up a partition where its last commit left it, and noticing what has been lost since."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kafka import KafkaConsumer, TopicPartition
from msgspec.structs import replace

from flarewatch.service.core import Service
from flarewatch.service.kafka import client
from flarewatch.service.kafka.partition import Partition
from flarewatch.service.kafka.state_topic import Checkpoint, SavedPartition, read_partition
from flarewatch.service.kafka.topics import Topics
from flarewatch.service.saved import Changes


class Recovery:
    """What the daemon knows from one session to the next."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._remembered: dict[int, SavedPartition] = {}
        self._uncommitted: dict[int, int] = {}  # the offset whose commit failed, by partition

    @property
    def settled(self) -> bool:
        """Whether all that failed to be committed has been committed since."""
        return not self._uncommitted

    def remember(self, partition: Partition, topics: Topics) -> None:
        """Keep its committed state, in case the state topic has been deleted."""
        if partition.checkpoint is not None:
            saved = self._service.supervisor.saved.items()
            streams = {key: s for key, s in saved if topics.home(key) == partition.number}
            self._remembered[partition.number] = SavedPartition(partition.checkpoint, streams, [])

    def resume(self, partition: Partition, topics: Topics, consumer: KafkaConsumer) -> None:
        """Load the partition's streams, and set its offset."""
        place = TopicPartition(topics["events"], partition.number)
        committed = consumer.committed(place, timeout_ms=client.TIMEOUT_MS)
        stored = saved = read_partition(topics, partition.number)
        if stored.checkpoint is None:
            saved = self._without_checkpoint(stored, topics, partition.number, committed)
        if stored.checkpoint is None or stored.checkpoint.format_version == 1:
            partition.inherited = Changes.between({}, saved.streams)
        self._service.load(saved.streams)
        self._service.deliver(saved.results, again=True)
        self._service.outputs.write()
        partition.checkpoint = saved.checkpoint
        oldest = consumer.beginning_offsets([place], client.TIMEOUT_MS)[place]
        end = consumer.end_offsets([place], client.TIMEOUT_MS)[place]
        checkpoint = saved.checkpoint or Checkpoint(2, oldest)
        if checkpoint.topic_id not in (None, topics.ids[0]) or checkpoint.furthest > end:
            self._input_lost(place, "was created again or cut short, so any unread input is lost")
            checkpoint = Checkpoint(2, oldest)
        elif checkpoint.offset < oldest:
            self._input_lost(place, f"has lost {oldest - checkpoint.offset} unread messages")
        offset = max(oldest, checkpoint.offset)
        checkpoint = replace(checkpoint, format_version=2, offset=offset, topic_id=topics.ids[0])
        partition.resume(checkpoint)
        if self._uncommitted.get(partition.number, 0) > end:
            del self._uncommitted[partition.number]

    def _without_checkpoint(
        self, stored: SavedPartition, topics: Topics, number: int, committed: int | None
    ) -> SavedPartition:
        """A first start, unless the group has been here before."""
        kept = self._remembered.get(number)
        if kept and kept.checkpoint and committed in (None, kept.checkpoint.position):
            text = "was lost, and is written again from memory"
            saved = kept
        elif committed is not None:
            text = "is gone: its streams start without their history. See `flarewatch restore`"
            saved = stored._replace(checkpoint=Checkpoint(2, committed))
        else:
            return stored
        where = f"The state in {topics['state']}, partition {number},"
        self._service.problems.happened("state_lost", f"{where} {text}.")
        return saved

    def _input_lost(self, place: TopicPartition, what: str) -> None:
        self._service.problems.happened(
            "input_lost",
            f"{place.topic}, partition {place.partition}, {what}. "
            "Reading resumes at its oldest message. Check its retention.",
        )

    def assigned(self, partitions: set[int]) -> None:
        """The others are no longer this daemon's concern."""
        self._remembered = {n: kept for n, kept in self._remembered.items() if n in partitions}
        self._uncommitted = {n: at for n, at in self._uncommitted.items() if n in partitions}
        self._update_health()

    @contextmanager
    def committing(self, partitions: Sequence[Partition]) -> Iterator[None]:
        """After a failed commit the daemon is unhealthy, until one has got as far."""
        try:
            yield
        except Exception:
            for partition in partitions:
                earlier = self._uncommitted.get(partition.number, 0)
                self._uncommitted[partition.number] = max(earlier, partition.offset)
            raise
        else:
            for partition in partitions:
                if self._uncommitted.get(partition.number, 0) <= partition.offset:
                    self._uncommitted.pop(partition.number, None)
        finally:
            self._update_health()

    def _update_health(self) -> None:
        if self.settled:
            self._service.problems.end("commit")
        else:
            self._service.problems.begin("commit", "A commit has failed, and its results wait.")
