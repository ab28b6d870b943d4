"""The settings, model and baselines in force, and how each stream gets its share of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from csea.model import Model
from flarewatch.config.analysis import Analysis
from flarewatch.config.targets import catalogue_for
from flarewatch.data.messages import StreamKey
from flarewatch.data.names import plain_name
from flarewatch.engine import state
from flarewatch.engine.accumulation import Accumulation
from flarewatch.engine.context import Context
from flarewatch.engine.field import FieldSettings
from flarewatch.engine.intake import Intake
from flarewatch.engine.naming import StreamNames
from flarewatch.engine.reference import Baseline
from flarewatch.engine.spectra import ContributionLog
from flarewatch.engine.stream import StreamAnalysis

FIELD = ""
"""The target under which the state of a telescope's fields of view is stored."""


@dataclass(eq=False, kw_only=True)
class Stream(state.Stages):
    """One stream's stages, and the settings that they work under.

    Attributes:
        outdated: Whether a new model or new windows wait for its open counts to be closed.
        checked: The context and the cells for which its baseline is known to be usable.
    """

    context: Context
    outdated: bool = False
    checked: tuple[Context, str] | None = None

    @property
    def observing(self) -> bool:
        return self.intake is not None and self.intake.observing

    @property
    def latest_time(self) -> float:
        return (self.intake.now if self.intake else None) or self.live_until


class Settings:
    """What all streams work under, until the next reload; see `Engine` for the arguments."""

    def __init__(
        self,
        analysis: Analysis,
        model: Model | None,
        baselines: Mapping[StreamKey, Baseline],
        keep_events: bool,
        sum_only: bool,
    ) -> None:
        self.analysis, self.model = analysis, model
        self.names = StreamNames(catalogue_for(analysis.targets))
        self._keep_events, self._sum_only = keep_events, sum_only
        self._fields: dict[str, tuple[StreamKey, FieldSettings]] = {}
        self._baselines: dict[str, dict[str, Baseline]] = {}
        for key, baseline in baselines.items():
            telescope, source = self.names.identity(key)
            self._baselines.setdefault(source, {})[telescope] = baseline

    def context(self, key: StreamKey) -> Context:
        telescope, source = self.names.identity(key)
        by_telescope = self._baselines.get(source, {})
        fluxes = (baseline for baseline in by_telescope.values() if baseline.kind == "area")
        stored = by_telescope.get(telescope) or next(fluxes, None)
        target, own = self.names.catalogue.settings(key.target), telescope in by_telescope
        return Context(key, self.analysis, target, self.model, stored, stored_is_own=own)

    def of_field(self, telescope: str) -> tuple[StreamKey, FieldSettings]:
        """The key and the settings of a telescope's fields of view."""
        if telescope not in self._fields:
            settings = FieldSettings(telescope, self.analysis, keep_events=self._keep_events)
            self._fields[telescope] = StreamKey(plain_name(telescope), FIELD), settings
        return self._fields[telescope]

    def is_configured(self, target: str) -> bool:
        identity = self.names.catalogue.identity
        return identity(target) in map(identity, self.analysis.targets)

    def new_intake(self) -> Intake:
        intake = Intake()
        intake.keep_events = self._keep_events
        return intake

    def new_analysis(self, context: Context) -> StreamAnalysis:
        analysis = (Accumulation if self._sum_only else StreamAnalysis).start(context)
        analysis.log = ContributionLog() if self._keep_events else None
        return analysis

    def attach(self, stream: Stream, model: Model | None) -> None:
        """Give a stream these settings, but keep the windows and the model that its counts need."""
        stream.context = self.context(stream.context.stream)
        windows = wanted = self.analysis.windows
        if stream.analysis is not None:
            length, step = stream.analysis.window_settings
            windows = structs.replace(wanted, length=length, step=step)
        stream.outdated = windows != wanted or _model_id(model) != _model_id(self.model)
        if stream.outdated:
            analysis = structs.replace(self.analysis, windows=windows)
            stream.context = replace(stream.context, analysis=analysis, model=model)


def _model_id(model: Model | None) -> str | None:
    return None if model is None else model.id
