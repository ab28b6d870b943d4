"""What the sky looked like: a significance map, and a theta-squared histogram for each source."""

from msgspec import Struct


class ThetaSquared(Struct, kw_only=True):
    """Events by their squared distance from a source, at all energies.

    They are taken from pixels of 0.05 deg, each shared among the bins that it overlaps, so that
    neighbouring bins are not independent.

    Attributes:
        step: The width of each bin in square degrees. The first starts at 0.
        background: What the field's background model expects in each bin.
        cut: The squared radius of the source's ON region.
    """

    target: str
    ra: float
    dec: float
    step: float
    counts: list[int]
    background: list[float]
    cut: float


class SkyMap(Struct, kw_only=True):
    """A run's whole field, or the surroundings of an alert's source.

    Attributes:
        episode, alert: The ids of the alert that it belongs to. None in the map of a run.
        ra, dec: The centre of the map, and of its azimuthal equidistant projection.
        pixel: Degrees between neighbouring values.
        radius: Each value is of the events within this many degrees.
        significance: Of the excess over the background model, before trials. Rows run from south
            to north, and columns from west to east (rising ra). None outside the searched field.
    """

    id: str
    telescope: str
    target: str
    start: str
    stop: str
    run: int | None = None
    episode: str | None = None
    alert: str | None = None
    ra: float
    dec: float
    pixel: float
    radius: float
    significance: list[list[float | None]]
    sources: list[ThetaSquared]
