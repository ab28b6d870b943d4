"""Trying out the broker and the rights on it, without disturbing a running daemon."""

from collections.abc import Iterator

from kafka import TopicPartition

from flarewatch.config.service import Kafka
from flarewatch.data.errors import InputError
from flarewatch.service.kafka import client
from flarewatch.service.kafka.topics import RESULT_TOPICS, all_topics

RIGHTS = {kind: {"WRITE"} for kind in RESULT_TOPICS} | {
    "events": {"READ", "WRITE"},  # ticks are written there
    "state": {"READ", "WRITE"},
}


def probe(settings: Kafka) -> Iterator[str]:
    with client.explained(settings):
        topics = all_topics(settings)
        yield f"broker: {settings.bootstrap_servers} answers"
        yield f"topics: all exist; {topics['events']} has {topics.partitions} partition(s)"
        with client.consumer(settings, group_id=settings.group) as consumer:
            # It waits for the group's coordinator, which a new broker has yet to elect.
            consumer.committed(TopicPartition(topics["events"], 0), timeout_ms=client.TIMEOUT_MS)
        with client.admin(settings) as admin:
            for kind, needed in RIGHTS.items():
                _require(f"topic {topics[kind]}", needed, admin.describe_topics([topics[kind]])[0])
            group = admin.describe_groups([settings.group])[settings.group]
            _require(f"group {settings.group}", {"READ"}, group)
        with client.producer(settings, transactional_id=f"{topics['state']}.check") as producer:
            producer.init_transactions()
        yield "permissions: topics, group and transactions"


def _require(resource: str, needed: set[str], description: dict[str, list[str] | None]) -> None:
    # The broker lists no rights on a group that has never had a member.
    granted = description["authorized_operations"]
    if granted is not None and (missing := needed - set(granted)):
        raise InputError(f"Kafka {resource}: no {' or '.join(sorted(missing))} right. Grant it.")
