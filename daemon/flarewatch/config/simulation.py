"""What `train` is told about the simulation."""

from flarewatch.config.section import Section


class Simulation(Section, frozen=True):
    pass
