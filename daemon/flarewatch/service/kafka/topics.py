"""The topics, and the partition on which each telescope lives."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaTimeoutError, NoError, TopicAlreadyExistsError, for_code
from kafka.partitioner import murmur2

from flarewatch.config.service import Kafka
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import RECORD_KINDS
from flarewatch.service.kafka import client
from flarewatch.service.kafka.wire import key_of

FOREVER = {"retention.ms": "-1"}
EXPIRING = ("windows", "maps", "dead-letters")
RESULT_TOPICS = {
    kind: {} if kind in EXPIRING else FOREVER for kind in (*RECORD_KINDS.values(), "dead-letters")
}
COMPACTED = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(client.MAX_STATE_BYTES),
    # The segment being written is never compacted.
    "segment.bytes": str(2 * client.MAX_STATE_BYTES),
    "segment.ms": "3600000",
}


BROKERS_OWN = ("__consumer_offsets", "__transaction_state")


@dataclass(frozen=True)
class Topics:
    """The topics as they were found.

    Attributes:
        ids: Of the events and state topics. One that is deleted and created again gets another.
        weaknesses: What is likely to stop the daemon some day, with the remedy.
    """

    settings: Kafka
    partitions: int
    ids: tuple[str, ...] = ()
    weaknesses: tuple[str, ...] = ()

    def __getitem__(self, kind: str) -> str:
        return topic_name(self.settings, kind)

    def home(self, stream: StreamKey) -> int:
        """Where Kafka's Java producer, and kafka-python, put the stream's key."""
        return _hash(stream.telescope) % self.partitions


@lru_cache(maxsize=2**14)
def _hash(telescope: str) -> int:
    return murmur2(key_of(StreamKey(telescope))) & 0x7FFFFFFF


def topic_name(settings: Kafka, kind: str) -> str:
    """The state belongs to one consumer group; the other topics are common to all."""
    name = f"{settings.topic_prefix}.{kind}"
    return f"{name}.{settings.group}" if kind == "state" else name


def events_topic(settings: Kafka) -> Topics:
    """Create the events topic if it is missing. A producer needs no other."""
    with client.admin(settings) as admin:
        name = topic_name(settings, "events")
        [events] = _ensure(admin, settings, {name: (settings.partitions, {})})
        return Topics(settings, len(events["partitions"]))


def all_topics(settings: Kafka) -> Topics:
    """Create the missing topics, and refuse a state topic that would lose state."""
    topics = events_topic(settings)
    wanted = {topics[kind]: (1, configs) for kind, configs in RESULT_TOPICS.items()}
    wanted[topics["state"]] = topics.partitions, COMPACTED
    with client.admin(settings) as admin:
        described = {topic["name"]: topic for topic in _ensure(admin, settings, wanted)}
        state = _settings_of(admin, topics["state"], ["cleanup.policy", "max.message.bytes"])
        weaknesses = _unreplicated(admin, settings, [topics["events"], *wanted, *BROKERS_OWN])
        ids = topic_ids(admin, topics)
    if (count := len(described[topics["state"]]["partitions"])) != topics.partitions:
        raise InputError(
            f"{topics['events']} has {topics.partitions} partitions and {topics['state']} has "
            f"{count}, so streams would be parted from their state. "
            "Move to a new topic_prefix; see docs/kafka.md."
        )
    if (policy := state["cleanup.policy"]) != "compact":
        raise InputError(
            f"{topics['state']} has cleanup.policy={policy}, which would delete the state of "
            "idle streams. Set cleanup.policy=compact."
        )
    if int(limit := state["max.message.bytes"]) < client.MAX_STATE_BYTES:
        weaknesses.append(
            f"{topics['state']} has max.message.bytes={limit}, and a larger snapshot would stop "
            f"all commits. Set it to {client.MAX_STATE_BYTES}."
        )
    return Topics(settings, topics.partitions, ids, tuple(weaknesses))


def topic_ids(admin: KafkaAdminClient, topics: Topics) -> tuple[str, ...]:
    names = [topics["events"], topics["state"]]
    found = {topic["name"]: str(topic.get("topic_id")) for topic in admin.describe_topics(names)}
    return tuple(found[name] for name in names)


def _ensure(
    admin: KafkaAdminClient, settings: Kafka, wanted: dict[str, tuple[int, dict[str, str]]]
) -> list[dict[str, Any]]:
    """Create those that are missing, with their partitions and settings, and describe all."""
    if missing := wanted.keys() - set(admin.list_topics()):
        replicas = _replicas(admin, settings)
        # A write then survives the loss of one broker, and goes on without one.
        in_sync = {"min.insync.replicas": str(max(1, replicas - 1))}
        new = {
            name: {"num_partitions": n, "replication_factor": replicas, "configs": its | in_sync}
            for name, (n, its) in wanted.items()
            if name in missing
        }
        for answer in admin.create_topics(new, raise_errors=False)["topics"]:
            error = for_code(answer["error_code"])
            if error not in (NoError, TopicAlreadyExistsError):
                raise error(f"cannot create {answer['name']}: {answer['error_message']}")
    admin.wait_for_topics(list(wanted))
    described = admin.describe_topics(list(wanted))
    if not all(topic["partitions"] for topic in described):  # another broker has answered
        time.sleep(1)
        return _ensure(admin, settings, wanted)
    return described


def _replicas(admin: KafkaAdminClient, settings: Kafka) -> int:
    return min(settings.replicas, len(admin.describe_cluster()["brokers"]))


def _unreplicated(admin: KafkaAdminClient, settings: Kafka, names: list[str]) -> list[str]:
    if (replicas := _replicas(admin, settings)) == 1:
        return []
    single = [
        topic["name"]
        for topic in admin.describe_topics(names)
        if any(len(partition["replica_nodes"]) == 1 for partition in topic["partitions"])
    ]
    remedy = (
        f"{', '.join(single)}: one replica only, so losing one broker stops the daemon. "
        f"Give them {replicas} with kafka-reassign-partitions.sh, or set kafka.replicas = 1."
    )
    return [remedy] if single else []


def _settings_of(admin: KafkaAdminClient, name: str, keys: list[str]) -> dict[str, str]:
    """A broker can list a new topic before it knows its settings."""
    deadline = time.monotonic() + client.TIMEOUT_MS / 1000
    while time.monotonic() < deadline:
        described = admin.describe_configs(
            [ConfigResource("topic", name, keys)], config_filter="all"
        )
        found = described.get("topic", {}).get(name, {})
        if all(key in found for key in keys):
            return {key: found[key]["value"] for key in keys}
        time.sleep(0.1)
    raise KafkaTimeoutError(f"the settings of {name} cannot be read; that needs DescribeConfigs")
