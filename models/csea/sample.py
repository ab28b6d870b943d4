"""The data of one stretch of time, in the form that fits and comparisons take."""

from dataclasses import dataclass
from functools import cached_property

from csea.counts import Counts
from csea.response import Response, exposure


@dataclass(frozen=True, eq=False)
class Sample:
    """Counts, with the mean response over their live time.

    Samples that were taken under one response share it, and all that has been derived from it.
    """

    per_second: Response
    counts: Counts
    livetime: float

    @classmethod
    def of(cls, parts: list[tuple[Response, float]], counts: Counts, livetime: float) -> Sample:
        """From the live seconds under each response."""
        if len(parts) == 1 or not livetime:
            return cls(parts[-1][0], counts, livetime)
        mean = exposure((response, seconds / livetime) for response, seconds in parts)
        return cls(mean, counts, livetime)

    @cached_property
    def response(self) -> Response:
        """The exposure, which maps flux to counts."""
        return exposure([(self.per_second, self.livetime)])
