"""What the `replay` and `baseline` commands do, and what they tell the analyst."""

import shlex
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from csea.model import Model
from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.names import stream_name
from flarewatch.data.records import Alert, iso_time
from flarewatch.engine import Engine
from flarewatch.engine.accumulation import LeftOut
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import measure_baselines, read_baselines, write_baselines
from flarewatch.notices import Notifier, webhook_url
from flarewatch.notices.wording import moment, rounded
from flarewatch.results import read_statuses
from flarewatch.workflows.replay import replay
from flarewatch.workflows.replay_input import Archive, NoDataError, unused_names
from flarewatch.workflows.replay_resume import Past, belongs_to_daemon
from flarewatch.workflows.replay_selection import Selection
from flarewatch.workflows.replay_summary import Summary
from flarewatch.workflows.training import load_model


@dataclass(frozen=True)
class Inputs:
    """What both commands read.

    Attributes:
        model_chosen: The model was named for these files, and not just by the configuration.
    """

    files: Sequence[Path]
    config: Config
    model_chosen: bool = False
    targets: Sequence[str] = ()
    since: str | None = None
    until: str | None = None

    def open(self, past: Past | None = None) -> tuple[Archive, Model | None]:
        config = self.config
        selection = Selection(catalogue_for(config.targets), self.targets, self.since, self.until)
        model = load_model(config.model) if config.model else None
        archive = Archive(self.files, config, model, selection, past.read_before if past else ())
        for note in archive.check_model(self.model_chosen):
            _warn(note)
        return archive, model


def replay_files(
    inputs: Inputs,
    out: Path,
    resume: Path | None = None,
    *,
    contributions: bool = False,
    notify: bool = False,
    jobs: int = 1,
) -> None:
    config = inputs.config
    if notify and webhook_url(config.notices) is None:
        raise InputError("--notify has nowhere to send to. Set a webhook under [notices].")
    past = Past.read(resume) if resume else None
    if belongs_to_daemon(out):
        raise InputError(f"{out}: belongs to a daemon. Give another --out.")
    if past and past.lies_in(out) and (contributions or inputs.targets):
        # The other sources of a field would move on in the state, and their records be lost.
        option = "--contributions" if contributions else "--target"
        raise InputError(f"{out}: cannot be added to with {option}. Give another --out.")
    given = read_baselines(config.baseline) if config.baseline else {}
    stored = (past.baselines if past else {}) | given
    archive, model = inputs.open(past)
    engine = Engine(config, model, stored, keep_events=contributions)
    summary = Summary()
    with archive.explaining():
        out = replay(
            archive,
            engine,
            out,
            summary.update,
            stored=stored,
            past=past,
            contributions=contributions,
            jobs=jobs,
        )

    statuses = read_statuses(out)
    for warning in unused_names(archive, given, statuses):
        _warn(warning)
    for paragraph in summary.paragraphs(statuses, resumed=past is not None):
        print(paragraph, end="\n\n")
    if repeated := len(archive.progress.repeated):
        print(f"Passed over {repeated:,} runs or tables that were replayed before")
    print(f"Wrote {summary.written()} to {out}")
    print(f"For the report, light curves and spectra: flarewatch report {shlex.quote(str(out))}")
    if notify:
        _notify(summary.alerts, config, out)
    _report_skipped(archive, out)


def measure_files(inputs: Inputs, output: Path) -> None:
    archive, model = inputs.open()
    left_out: dict[StreamKey, list[LeftOut]] = defaultdict(list)
    with archive.explaining():
        baselines = measure_baselines(
            archive, inputs.config, model, lambda key, run: left_out[key].append(run)
        )
        baselines = {k: b for k, b in baselines.items() if archive.selection.has_target(k.target)}
        if not baselines:
            raise NoDataError("no run has usable live time. See why with `flarewatch replay`.")
    write_baselines(output, baselines)
    for key, baseline in sorted(baselines.items()):
        print(f"{stream_name(*key)}: {_describe_baseline(baseline)}")
        for run in left_out[key]:
            name = "the data" if run.run is None else f"run {run.run}"
            start = moment(iso_time(run.start))
            print(f"  Left out {name} from {start}, at {rounded(run.ratio)} times the rest's level")
    print(f"Wrote {output}")
    _report_skipped(archive, output)


def _describe_baseline(baseline: Baseline) -> str:
    if baseline.flux is None:
        level = f"{baseline.spectrum.sum():.3g} excess events/s"
    else:
        level = f"{baseline.flux:.2e} cm-2 s-1 above 1 TeV"
        if baseline.index is not None:
            level += f", index {baseline.index:.2f} +- {baseline.index_error:.2f}"
    return f"{level}, from {(baseline.livetime or 0) / 3600:.2f} h of live time"


def _notify(alerts: list[Alert], config: Config, out: Path) -> None:
    with Notifier(config.notices, out / "notices", "archival") as notifier:
        for alert in alerts:
            notifier.submit(alert)
    if notifier.pending:
        _warn(f"{notifier.pending} notices were not delivered. Run the replay again to retry.")


def _report_skipped(archive: Archive, written: Path) -> None:
    """The rest has been analysed, but a script must not take the results for whole."""
    if archive.progress.skipped:
        causes = "\nflarewatch: ".join(map(str, archive.progress.skipped))
        raise InputError(f"{causes} The other data were analysed, into {written}")


def _warn(text: str) -> None:
    print(f"flarewatch: warning: {text}", file=sys.stderr)
