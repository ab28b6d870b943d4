"""The topics, and the partition on which each stream lives."""

from dataclasses import dataclass
from functools import lru_cache

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import NoError, TopicAlreadyExistsError, for_code
from kafka.partitioner import murmur2

from flarewatch.config.service import Kafka
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.service.kafka import client
from flarewatch.service.kafka.wire import key_of

FOREVER = {"retention.ms": "-1"}
RESULT_TOPICS: dict[str, dict[str, str]] = {
    "windows": {},
    "runs": FOREVER,
    "alerts": FOREVER,
    "dead-letters": {},
}
COMPACTED = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(client.MAX_STATE_BYTES),
    # The segment being written is never compacted.
    "segment.bytes": str(2 * client.MAX_STATE_BYTES),
    "segment.ms": "3600000",
}


@dataclass(frozen=True)
class Topics:
    settings: Kafka
    partitions: int

    def __getitem__(self, kind: str) -> str:
        return topic_name(self.settings, kind)

    def home(self, stream: StreamKey) -> int:
        """Where Kafka's Java producer, and kafka-python, put the stream's key."""
        return _hash(stream) % self.partitions


@lru_cache(maxsize=2**14)
def _hash(stream: StreamKey) -> int:
    return murmur2(key_of(stream)) & 0x7FFFFFFF


def topic_name(settings: Kafka, kind: str) -> str:
    """The state belongs to one consumer group; the other topics are common to all."""
    name = f"{settings.topic_prefix}.{kind}"
    return f"{name}.{settings.group}" if kind == "state" else name


def events_topic(settings: Kafka) -> Topics:
    """Create the events topic if it is missing. A producer needs no other."""
    with client.admin(settings) as admin:
        name = topic_name(settings, "events")
        return Topics(settings, _ensure(admin, name, settings.partitions, {}))


def all_topics(settings: Kafka) -> Topics:
    """Create the missing topics, and refuse a state topic that would lose state."""
    topics = events_topic(settings)
    with client.admin(settings) as admin:
        for kind, configs in RESULT_TOPICS.items():
            _ensure(admin, topics[kind], 1, configs)
        state_partitions = _ensure(admin, topics["state"], topics.partitions, COMPACTED)
        policy = _cleanup_policy(admin, topics["state"])
    if state_partitions != topics.partitions:
        raise InputError(
            f"{topics['events']} has {topics.partitions} partitions and {topics['state']} has "
            f"{state_partitions}, so streams would be parted from their state. "
            "Move to a new topic_prefix; see docs/kafka.md."
        )
    if policy != "compact":
        raise InputError(
            f"{topics['state']} has cleanup.policy={policy}, which would delete the state of "
            "idle streams. Set cleanup.policy=compact."
        )
    return topics


def _ensure(admin: KafkaAdminClient, name: str, partitions: int, configs: dict[str, str]) -> int:
    """The number of partitions that the topic has in the end."""
    if name not in admin.list_topics():
        wanted = {name: {"num_partitions": partitions, "configs": configs}}
        [answer] = admin.create_topics(wanted, raise_errors=False)["topics"]
        error = for_code(answer["error_code"])
        if error not in (NoError, TopicAlreadyExistsError):
            raise error(f"cannot create {name}: {answer['error_message']}")
    admin.wait_for_topics([name])
    return len(admin.describe_topics([name])[0]["partitions"])


def _cleanup_policy(admin: KafkaAdminClient, name: str) -> str:
    wanted = ConfigResource("topic", name, ["cleanup.policy"])
    described = admin.describe_configs([wanted], config_filter="all")
    return described["topic"][name]["cleanup.policy"]["value"]
