"""Where alerts are sent besides Kafka."""

from flarewatch.config.section import Section


class Notices(Section, frozen=True):
    pass
