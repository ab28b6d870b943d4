"""The Python interface: a replay's results as astropy tables and matplotlib figures."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from astropy.table import QTable
from astropy.time import Time

from csea.model import Model
from flarewatch.config import Config, config_from, load_config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.catalogue import known_sources
from flarewatch.data.errors import InputError
from flarewatch.data.records import Alert, Night, Run, Window
from flarewatch.engine import Engine
from flarewatch.io.baselines import read_baselines
from flarewatch.io.observations import by_target
from flarewatch.io.record_tables import parts_table, record_table
from flarewatch.results import Results, read_results
from flarewatch.workflows.replay_input import Archive, listing, unused_names
from flarewatch.workflows.replay_pass import Replay
from flarewatch.workflows.replay_selection import Selection
from flarewatch.workflows.replay_summary import Summary
from flarewatch.workflows.training import load_model

if TYPE_CHECKING:
    from flarewatch.report.figures.choice import Figures

AnyPath = str | os.PathLike[str]
type Moment = str | float | date | Time
Period = Literal["windows", "runs", "nights"]

PERIODS: dict[str, type[Window]] = {"windows": Window, "runs": Run, "nights": Night}


class ResultTables:
    """Results as `QTable`s with units and `Time` columns. Printed, it is `replay`'s summary.

    Attributes:
        records: The same results as the typed records of `read_results`.
        skipped: What was wrong with each file or run that had to be left out.
    """

    def __init__(self, records: Results, skipped: Sequence[str] = ()) -> None:
        self.records, self.skipped = records, list(skipped)

    @cached_property
    def windows(self) -> QTable:
        return record_table(self.records.windows, Window)

    @cached_property
    def runs(self) -> QTable:
        return record_table(self.records.runs, Run)

    @cached_property
    def nights(self) -> QTable:
        return record_table(self.records.nights, Night)

    @cached_property
    def alerts(self) -> QTable:
        return record_table(self.records.alerts, Alert)

    def points(self, of: Period = "runs") -> QTable:
        """Spectral points, one row each."""
        return self._parts(of, "points")

    def bands(self, of: Period = "runs") -> QTable:
        """Fluxes in energy bands, one row each."""
        return self._parts(of, "bands")

    @cached_property
    def figures(self) -> Figures:
        """The report's figures, one by one: `figures.light_curve("Crab")` and so on."""
        from flarewatch.report.figures.choice import Figures

        return Figures(self.records)

    def write_datasets(self, folder: AnyPath, target: str) -> list[Path]:
        """Write each of a source's runs as OGIP files, and return those that gammapy is to read."""
        from flarewatch.io.fluxpoints import time_label
        from flarewatch.io.ogip import write_ogip

        identity = known_sources().identity
        good = (run for stream in by_target(self.records) for run in stream.runs)
        runs = [r for r in good if r.counts and identity(r.target) == identity(target)]
        if not runs:
            present = listing(sorted({run.target for run in self.records.runs if run.counts}))
            raise InputError(
                f"{target}: has no run with counts and an effective area. "
                f"These have: {present or 'none'}."
            )
        return [write_ogip([run], Path(folder), f"run_{time_label(run)}") for run in runs]

    def __repr__(self) -> str:
        summary, records = Summary(), self.records
        for kind in (records.windows, records.runs, records.nights, records.alerts, records.maps):
            for record in kind:
                summary.update(record)
        return "\n\n".join([*summary.paragraphs(records.statuses), summary.written()])

    def _parts(self, of: Period, name: str) -> QTable:
        if of not in PERIODS:
            raise ValueError(f"`of` is {of!r}, not one of {', '.join(PERIODS)}")
        return parts_table(getattr(self.records, of), PERIODS[of], name)


def replay(
    files: AnyPath | Iterable[AnyPath],
    config: AnyPath | Mapping[str, Any] | Config | None = None,
    model: AnyPath | Model | None = None,
    baseline: AnyPath | None = None,
    *,
    target: str | Sequence[str] = (),
    since: Moment | None = None,
    until: Moment | None = None,
    jobs: int = 1,
) -> ResultTables:
    """Search recorded events for flares, as `flarewatch replay` does, but write nothing.

    Args:
        files: DL3 files, event tables, or their folders.
        config: A TOML file, or its tables as a dictionary.
        model: Scores events by their image parameters.
        baseline: A file that `flarewatch baseline` wrote.
        target: Only this source, or these, in any spelling.
        since, until: Only data from the one and before the other. Text is ISO 8601, a number is
            an MJD, and both are UTC.
        jobs: How many processes may work at once, on DL3 runs of different fields.

    Raises:
        InputError: For unusable input. A bad file among good ones only gives a warning.

    >>> results = replay("../shared/data/hess/flare")  # doctest: +SKIP
    >>> results.runs["start", "flux", "flux_error"]  # doctest: +SKIP
    """
    paths = [Path(path) for path in ([files] if isinstance(files, str | os.PathLike) else files)]
    if not paths:
        raise InputError("there are no files to replay. Check the pattern that was to find them.")
    settings = _settings(config)
    chosen, model, baseline = (
        model is not None,
        model or settings.model,
        baseline or settings.baseline,
    )
    scorer = load_model(Path(model)) if isinstance(model, str | os.PathLike) else model
    stored = read_baselines(Path(baseline)) if baseline else {}
    targets = [target] if isinstance(target, str) else target
    selection = Selection(catalogue_for(settings.targets), targets, _text(since), _text(until))
    archive = Archive(paths, settings, scorer, selection)
    notes = archive.check_model(chosen)
    analysis = Replay(archive, Engine(settings, scorer, stored), jobs=jobs)
    with archive.explaining():
        records = [record for batch in analysis for record in batch]
    statuses, skipped = analysis.statuses(), list(map(str, archive.progress.skipped))
    for note in (*notes, *unused_names(archive, stored, statuses), *skipped):
        warnings.warn(note, stacklevel=2)
    return ResultTables(Results.of(records, statuses), skipped)


def load(folder: AnyPath) -> ResultTables:
    """Open what `flarewatch replay` wrote, or what the daemon has written so far."""
    return ResultTables(read_results(Path(folder)))


def _settings(config: AnyPath | Mapping[str, Any] | Config | None) -> Config:
    if isinstance(config, Config):
        return config
    if isinstance(config, Mapping):
        try:
            return config_from(dict(config), Path.cwd())
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"config: {error}. Correct it; see docs/configuration.md.") from error
    return load_config(None if config is None else Path(config))


def _text(moment: Moment | None) -> str | None:
    if isinstance(moment, Time):
        return moment.utc.isot
    return None if moment is None else str(moment)
