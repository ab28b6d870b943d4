"""The operator's access to a daemon's state in Kafka."""

from contextlib import closing

import msgspec
from kafka import TopicPartition

from flarewatch.config.service import Kafka
from flarewatch.data.errors import InputError
from flarewatch.service.commands import Command
from flarewatch.service.kafka import client, wire
from flarewatch.service.kafka.state_topic import Checkpoint, StateWriter, read_partition
from flarewatch.service.kafka.topics import all_topics, events_topic
from flarewatch.service.saved import Changes, SavedStreams

CHECKPOINT = "checkpoint %d"


def read_state(settings: Kafka) -> tuple[SavedStreams, dict[str, bytes]]:
    """The streams, and a note of how far each partition has come. Safe beside a daemon."""
    streams: SavedStreams = {}
    notes = {}
    with client.explained(settings):
        topics = all_topics(settings)
        for number in range(topics.partitions):
            checkpoint, its_streams, _ = read_partition(topics, number)
            streams |= its_streams
            if checkpoint is not None:
                notes[CHECKPOINT % number] = msgspec.json.encode(checkpoint)
    return streams, notes


def replace_state(settings: Kafka, streams: SavedStreams, notes: dict[str, bytes]) -> None:
    """On the events topic that the notes are of, the streams catch up without publishing again."""
    with client.explained(settings):
        topics = all_topics(settings)
        with client.consumer(settings, group_id=settings.group) as consumer:
            places = [TopicPartition(topics["events"], n) for n in range(topics.partitions)]
            committed = [consumer.committed(p, timeout_ms=client.TIMEOUT_MS) for p in places]
            oldest = consumer.beginning_offsets(places, client.TIMEOUT_MS)
        with client.admin(settings) as admin:
            if admin.describe_groups([settings.group])[settings.group]["members"]:
                raise InputError(f"The group {settings.group} has a daemon. Stop it first.")
        for number, place in enumerate(places):
            with closing(StateWriter(topics, number)) as writer:
                writer.open()
                present = read_partition(topics, number)
                published = committed[number] or 0
                if present.checkpoint and present.checkpoint.topic_id == topics.ids[0]:
                    published = present.checkpoint.position
                checkpoint = Checkpoint(2, published or oldest[place], 0, topics.ids[0], published)
                if note := notes.get(CHECKPOINT % number):
                    backed_up = msgspec.json.decode(note, type=Checkpoint)
                    if backed_up.topic_id == topics.ids[0]:
                        published = max(published, backed_up.position)
                        checkpoint = msgspec.structs.replace(backed_up, published=published)
                own = {key: s for key, s in streams.items() if topics.home(key) == number}
                writer.commit(checkpoint, Changes.between(present.streams, own))


def send_command(settings: Kafka, command: Command) -> None:
    with client.explained(settings), client.producer(settings) as producer:
        key, value = wire.key_of(command.stream), msgspec.json.encode(command)
        producer.send(events_topic(settings)["events"], value, key).get()
