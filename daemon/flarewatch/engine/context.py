"""What a stream is given from outside, and never stores."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from csea.model import Model
from flarewatch.config.analysis import Analysis
from flarewatch.config.targets import Target, catalogue_for
from flarewatch.data.catalogue import Source
from flarewatch.data.messages import StreamKey
from flarewatch.engine.conditions import AT_FACE_VALUE, Conditions
from flarewatch.engine.reference import Baseline


@dataclass(frozen=True, eq=False)
class Context:
    """A stream's name, settings, model and stored baseline."""

    stream: StreamKey
    analysis: Analysis
    target: Target
    model: Model | None
    stored: Baseline | None
    stored_is_own: bool = False  # and not a flux that another telescope measured
    describe_windows: bool = True  # off where only alerts are wanted, as in false-alarm studies

    @cached_property
    def usual_conditions(self) -> Conditions:
        """Those of events that bring no response of their own."""
        return AT_FACE_VALUE if self.model is None else Conditions.of_model(self.model, None)

    @property
    def seconds_per_false_alarm(self) -> float:
        return self.analysis.detection.hours_per_false_alarm * 3600

    def source(self, position: tuple[float, float] | None) -> Source | None:
        """The catalogue's entry: by the position if that is known, and else by the name."""
        return catalogue_for(self.analysis.targets).identify(self.stream.target, position)

    def record_id(self, kind: str, *times: float) -> str:
        """Follows from the data alone, so that a replay gives the ids of the live run."""
        name = repr((*self.stream, kind, *(f"{time:.3f}" for time in times)))
        return hashlib.sha256(name.encode()).hexdigest()[:20]
