"""The daemon's connections."""

from flarewatch.config.section import Section


class Kafka(Section, frozen=True):
    bootstrap_servers: str = "127.0.0.1:9092"
    group: str = "flarewatch"
    topic_prefix: str = "flarewatch"


class Metrics(Section, frozen=True):
    listen: str = "127.0.0.1:9464"
