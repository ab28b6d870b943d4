"""An analysis that only adds up slices, for `flarewatch baseline`."""

from typing import NamedTuple

from msgspec import field

from flarewatch.data.errors import InputError
from flarewatch.data.records import Record
from flarewatch.engine import steps
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset, extended, total
from flarewatch.engine.reference import Baseline, inconsistent_runs, measure_baseline
from flarewatch.engine.stream import StreamAnalysis


class LeftOut(NamedTuple):
    """A run that is not consistent with the rest, and its brightness as a multiple of theirs."""

    run: int | None
    start: float
    ratio: float


class Accumulation(StreamAnalysis):
    """Each observation's data, and the numbers of those that are runs."""

    observed: dict[str, OnOffDataset] = field(default_factory=dict)
    numbers: dict[str, int | None] = field(default_factory=dict)

    @property
    def everything(self) -> OnOffDataset | None:
        return total(self.observed.values()) if self.observed else None

    def update(self, context: Context, step: steps.Step) -> list[Record]:
        match step:
            case steps.Slice(observation=name, new=piece):
                first = next(iter(self.observed.values()), piece)
                if first.conditions.cells != piece.conditions.cells:
                    raise InputError(
                        f"the data of {context.stream.target} are of two kinds, with and without "
                        "a response of their own. Measure the baseline from one kind."
                    )
                self.observed[name] = extended(self.observed.get(name), piece).compacted()
            case steps.RunClosed():
                self.numbers[step.observation] = step.run
            case steps.Disowned():
                self.observed = {
                    name: run
                    for name, run in self.observed.items()
                    if not run.overlaps(step.start, step.stop)
                }
        return []

    def baseline(self) -> tuple[Baseline, list[LeftOut]] | None:
        """Of the runs that agree, and those that do not. None without live time."""
        runs = [(name, run) for name, run in self.observed.items() if run.livetime]
        if not runs:
            return None
        ratios = inconsistent_runs([run for _, run in runs])
        left_out = [
            LeftOut(self.numbers.get(runs[i][0]), runs[i][1].start, ratio)
            for i, ratio in ratios.items()
        ]
        agreeing = total(run for i, (_, run) in enumerate(runs) if i not in ratios)
        return measure_baseline(agreeing), left_out
