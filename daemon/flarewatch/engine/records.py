"""Putting what was measured in a window, a run or a night into its record."""

from dataclasses import dataclass
from typing import Any

from flarewatch.data.records import BaselineRecord, Night, Run, State, Window, iso_time
from flarewatch.engine.context import Context
from flarewatch.engine.nights import NightSum
from flarewatch.engine.spectra import Comparison
from flarewatch.engine.steps import RunClosed


@dataclass(frozen=True)
class RecordMaker:
    """What a stream's records say of the stream itself at one moment, beside their measurements."""

    context: Context
    alpha: float
    evidence: float | None
    evidence_threshold: float
    baseline: BaselineRecord | None
    state: State
    quality: list[str]
    episode: str | None

    def window(self, measured: Comparison, stop: float, length: float) -> Window:
        fields = self._fields(measured, stop - length, stop)
        return Window(id=self.context.record_id("window", stop, length), **fields)

    def run(self, measured: Comparison | None, run: RunClosed) -> Run:
        fields = self._fields(measured, run.start, run.stop, list(run.quality), run.unusable)
        name = self.context.record_id("run", run.start)
        return Run(id=name, run=run.run, dropped=run.dropped, **fields)

    def disowned(self, start: float, stop: float, reason: str) -> Run:
        fields = self._fields(None, start, stop, unusable=f"bad data: {reason}")
        name = self.context.record_id("disowned", start, stop)
        return Run(id=name, run=None, disowned=True, **fields)

    def night(self, measured: Comparison | None, night: NightSum) -> Night:
        fields = self._fields(measured, night.start, night.stop, night.quality)
        name = self.context.record_id("night", night.start, night.stop, fields["livetime"])
        return Night(id=name, night=night.name, run=None, dropped=night.dropped, **fields)

    def _fields(
        self,
        measured: Comparison | None,
        start: float,
        stop: float,
        notes: list[str] | None = None,
        unusable: str | None = None,
    ) -> dict[str, Any]:
        heading = self.context.stream._asdict() | {"start": iso_time(start), "stop": iso_time(stop)}
        if measured is None:
            return heading | {
                **{"livetime": 0.0, "n_on": 0, "n_off": 0, "excess": 0.0},
                "livetime_estimated": False,
                "alpha": self.context.analysis.selection.alpha,
                "significance": None,
                "note": unusable or "no live time",
                "state": "degraded",
                "quality": notes or [],
            }
        model = measured.measurement.dataset.conditions.model
        return heading | {
            **measured.record_fields(),
            "alpha": round(measured.measurement.alpha or self.alpha, 12),
            "evidence": self.evidence,
            "evidence_threshold": self.evidence_threshold,
            "baseline": self.baseline,
            "model": None if model is None else model.id,
            "state": self.state,
            "quality": self.quality + (notes or []),
            "episode": self.episode,
        }
