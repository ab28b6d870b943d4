"""What the `replay` and `baseline` commands do, and what they tell the analyst."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from threadpoolctl import threadpool_limits

from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.names import one_line, plain_name, stream_name
from flarewatch.data.records import Alert, Record, Run, Window
from flarewatch.engine import Engine
from flarewatch.engine.reference import Baseline
from flarewatch.io.baselines import measure_baselines, read_baselines, write_baselines
from flarewatch.io.readers import read_messages
from flarewatch.io.readers.paths import FileError
from flarewatch.notices import Notifier, webhook_url
from flarewatch.notices.wording import describe
from flarewatch.workflows.replay import replay
from flarewatch.workflows.training import load_model

MAX_LISTED_STREAMS = 30

ORIGINS = {
    None: "none yet, so no flare could be found; configure one, or store one with `baseline`",
    "learned": "learned from these data, so a source that was bright throughout counts as quiet",
    "stored": "stored",
    "configured": "configured",
}


def replay_files(
    files: Sequence[Path], config: Config, out: Path, contributions: bool, notify: bool
) -> None:
    if notify and webhook_url(config.notices) is None:
        raise InputError("--notify has nowhere to send to. Set a webhook under [notices].")
    model = load_model(config.model) if config.model else None
    stored = read_baselines(config.baseline) if config.baseline else {}
    engine = Engine(config, model, stored, keep_events=contributions)
    digest = Digest()
    with _blaming(files), threadpool_limits(1):  # The matrices are too small to gain from threads.
        messages = read_messages(files, config, model.features if model else ())
        replay(messages, engine, out, digest.note, stored=stored, contributions=contributions)

    _warn_of_unused(config, stored, list(engine.streams))
    for alert in digest.alerts:
        print(describe(alert), end="\n\n")
    for key in sorted(engine.streams)[:MAX_LISTED_STREAMS]:
        print(digest.describe_stream(key, engine))
    if len(engine.streams) > MAX_LISTED_STREAMS:
        print(f"... and {len(engine.streams) - MAX_LISTED_STREAMS} more streams, in summary.json")
    print(f"\nWrote {digest.totals()} to {out}")
    print(f"For the report, light curves and spectra: flarewatch report {shlex.quote(str(out))}")
    if notify:
        with Notifier(config.notices, out / "notices", "archival") as notifier:
            for alert in digest.alerts:
                notifier.submit(alert)
        if notifier.pending:
            _warn(f"{notifier.pending} notices were not delivered. Run the replay again to retry.")


def measure_files(files: Sequence[Path], config: Config, output: Path) -> None:
    model = load_model(config.model) if config.model else None
    with _blaming(files):
        messages = read_messages(files, config, model.features if model else ())
        baselines = measure_baselines(messages, config, model)
        if not baselines:
            raise InputError("no run has usable live time. See why with `flarewatch replay`.")
    write_baselines(output, baselines)
    for key, baseline in sorted(baselines.items()):
        print(f"{stream_name(*key)}: {_describe_baseline(baseline)}")
    print(f"Wrote {output}")


class Digest:
    """The little that the summary needs of all the records."""

    def __init__(self) -> None:
        self.alerts: list[Alert] = []
        self._counts: Counter[type[Record]] = Counter()
        self._livetime: dict[StreamKey, float] = {}
        self._latest: dict[StreamKey, Window] = {}

    def note(self, record: Record) -> None:
        key = StreamKey(record.telescope, record.target)
        self._counts[type(record)] += 1
        if isinstance(record, Alert):
            self.alerts.append(record)
        elif isinstance(record, Run):
            self._livetime[key] = self._livetime.get(key, 0) + record.livetime
        else:
            self._latest[key] = record

    def totals(self) -> str:
        counts = ((self._counts[kind], kind.__name__.lower()) for kind in (Window, Run, Alert))
        return ", ".join(f"{count} {name}{'s' * (count != 1)}" for count, name in counts)

    def describe_stream(self, key: StreamKey, engine: Engine) -> str:
        """After the last file no stream is observing, so its last window gives the state."""
        status, latest = engine.status(key), self._latest.get(key)
        hours = self._livetime.get(key, 0) / 3600
        lines = [
            f"{stream_name(*key)}: {latest.state if latest else 'not analysed'}; "
            f"{status.accepted:,} events in {hours:.2f} h of live time"
        ]
        if latest:
            lines.append(
                f"Baseline: {ORIGINS[latest.baseline.origin if latest.baseline else None]}"
            )
        if reasons := [*filter(None, [status.reason]), *(latest.quality if latest else [])]:
            lines.append(one_line(f"Reason:   {'; '.join(reasons)}"))
        if status.dropped:
            lines.append(
                "Dropped:  " + ", ".join(f"{n:,} {why}" for why, n in status.dropped.items())
            )
        return "\n  ".join(lines)


def _describe_baseline(baseline: Baseline) -> str:
    if baseline.flux is None:
        level = f"{baseline.spectrum.sum():.3g} excess events/s"
    else:
        level = f"{baseline.flux:.2e} cm-2 s-1 above 1 TeV"
        if baseline.index is not None:
            level += f", index {baseline.index:.2f} +- {baseline.index_error:.2f}"
    return f"{level}, from {(baseline.livetime or 0) / 3600:.2f} h of live time"


def _warn_of_unused(
    config: Config, stored: dict[StreamKey, Baseline], streams: list[StreamKey]
) -> None:
    """A misspelt name would otherwise leave its source without a baseline, and nobody the wiser."""
    seen = {plain_name(key.target) for key in streams}
    present = one_line(", ".join(sorted({key.target for key in streams})[:MAX_LISTED_STREAMS]))
    if unused := [name for name in config.targets if plain_name(name) not in seen]:
        _warn(f"no events belong to the configured targets {unused}. The files have: {present}.")
    if stored and seen.isdisjoint(plain_name(key.target) for key in stored):
        _warn(f"{config.baseline} has no baseline for these targets: {present}.")


def _warn(text: str) -> None:
    print(f"flarewatch: warning: {text}", file=sys.stderr)


@contextmanager
def _blaming(files: Sequence[Path]) -> Iterator[None]:
    """The engine knows of no files, so its complaints get their names here."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        others = f" and {len(files) - 1} more" if len(files) > 1 else ""
        raise FileError(f"{files[0]}{others}: {error}") from error
