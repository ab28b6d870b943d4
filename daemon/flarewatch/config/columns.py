"""How a table's columns map onto events."""

from flarewatch.config.section import Section


class Columns(Section, frozen=True):
    pass
