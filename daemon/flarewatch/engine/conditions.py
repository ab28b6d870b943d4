"""The response in force, under a name that survives a restart."""

from functools import cached_property, lru_cache

from csea import grid
from csea.arrays import Floats, Mask
from csea.model import Model
from csea.response import FACE_VALUE, Response
from flarewatch.data.field import FieldResponse

USUAL_OFFSET = 0.5
"""Degrees from the pointing at which targets are observed, and models are taken to be trained."""

ZENITH_STEP = 0.5  # deg; rates change by up to 4% a step


class Conditions:
    """A response, and where it came from. Conditions of one name are interchangeable.

    Attributes:
        cells: Names the meaning of the cells. Counts add only where this is the same.
        nominal: The response at typical conditions, to which a baseline rate refers.
    """

    def __init__(
        self,
        name: str,
        response: Response,
        model: Model | None = None,
        zenith: float | None = None,
    ) -> None:
        self.name, self.response, self.model, self.zenith = name, response, model, zenith
        self.cells = response.kind if model is None else model.id
        self.nominal = response if model is None else model.response(None)
        self.usable: Mask = response.matrix.sum(axis=1) > 0
        # How the background should scale from one response to another.
        self.cosmic_rays: Floats = response.matrix @ grid.power_law(grid.TYPICAL_INDEX)
        self.cosmic_ray_rate = float(self.cosmic_rays.sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conditions) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @staticmethod
    @lru_cache(maxsize=512)  # All streams share them.
    def of_model(model: Model, zenith: float | None) -> Conditions:
        return Conditions(f"{model.id} at {zenith}", model.response(zenith), model, zenith)

    @classmethod
    def of_field(cls, field: FieldResponse) -> Conditions:
        """For a field's events before any region is cut: no containment, and no safe range."""
        offset = min(max(USUAL_OFFSET, field.offset_range[0]), field.offset_range[1])
        return cls(f"field {field.id}", Response.from_area(field.matrix(offset)))

    def at_zenith(self, zenith: float | None) -> Conditions:
        """These conditions moved to `zenith`, if that is known and the response follows it."""
        if zenith is None or self.model is None or self.model.zenith_range is None:
            return self
        zenith = round(zenith / ZENITH_STEP) * ZENITH_STEP
        return self if zenith == self.zenith else self.of_model(self.model, zenith)

    @cached_property
    def outside_training(self) -> bool:
        if self.model is None or self.model.zenith_range is None or self.zenith is None:
            return False
        low, high = self.model.zenith_range
        return not low - 2 * ZENITH_STEP <= self.zenith <= high + 2 * ZENITH_STEP


AT_FACE_VALUE = Conditions("face value", FACE_VALUE)
