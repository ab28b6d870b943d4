"""Trying out the broker and the rights on it, without disturbing a running daemon."""

from collections.abc import Iterator

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import InvalidSessionTimeoutError
from kafka.protocol.consumer import JoinGroupRequest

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
            _try_session_timeout(admin, settings)
        with client.producer(settings, transactional_id=f"{topics['state']}.check") as producer:
            producer.init_transactions()
        yield "permissions: topics, group and transactions"
        if weaknesses := all_topics(settings).weaknesses:  # the broker's own topics exist by now
            raise InputError(" ".join(weaknesses))
        yield "durability: replicas, and room for large snapshots"


def _try_session_timeout(admin: KafkaAdminClient, settings: Kafka) -> None:
    """Ask to rejoin as a member that never was. The broker judges the time-out first."""
    milliseconds = int(settings.session_timeout * 1000)
    request = JoinGroupRequest(
        group_id=settings.group,
        session_timeout_ms=milliseconds,
        rebalance_timeout_ms=milliseconds,
        member_id="flarewatch-check",
        group_instance_id=None,
        protocol_type="consumer",
        protocols=[("range", b"")],
        max_version=7,
    )

    async def ask() -> int:
        coordinator = await admin._find_coordinator_id(settings.group)
        return (await admin._manager.send(request, node_id=coordinator)).error_code

    if admin._manager.run(ask) == InvalidSessionTimeoutError.errno:
        raise InvalidSessionTimeoutError


def _require(resource: str, needed: set[str], description: dict[str, list[str] | None]) -> None:
    # The broker lists no rights on a group that has never had a member.
    granted = description["authorized_operations"]
    if granted is not None and (missing := needed - set(granted)):
        raise InputError(f"Kafka {resource}: no {' or '.join(sorted(missing))} right. Grant it.")
