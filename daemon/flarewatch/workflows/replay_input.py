"""The messages that a replay works through."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from csea.model import Model
from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, RunStart, RunStop, StreamKey
from flarewatch.data.names import one_line, plain_name, stream_name
from flarewatch.engine.reference import Baseline
from flarewatch.io.readers import read_messages
from flarewatch.io.readers.paths import FileError, find_files, is_fits
from flarewatch.io.readers.streams import Streams
from flarewatch.workflows.replay_selection import Selection

MAX_LISTED = 30


@dataclass
class Progress:
    """What has been met in an archive so far.

    Attributes:
        skipped: What was wrong with each file or run that was left out.
        targets: The names in the files, selected or not.
        read: A label for each table and each run that has been read whole.
        repeated: The labels of those that an earlier replay had read.
    """

    skipped: list[InputError] = field(default_factory=list)
    targets: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    repeated: set[str] = field(default_factory=set)


class PendingRun(NamedTuple):
    """A DL3 run that has yet to be loaded, and what its header says."""

    heading: RunStart
    stop: float
    load: Callable[[], Any]


class Archive:
    """The selected messages of some files and folders. A file that cannot be used is passed over.

    Args:
        read_before: `Progress.read` of earlier replays, whose data are not read again.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        model: Model | None = None,
        selection: Selection | None = None,
        read_before: Collection[str] = (),
    ) -> None:
        self._paths, self.config, self._read_before = paths, config, read_before
        self._features = model.features if model else ()
        self.selection = selection or Selection(catalogue_for(config.targets))
        self.progress = Progress()

    def __iter__(self) -> Iterator[Message]:
        if self.runs is None:
            return self._selected(self._mixed_messages())
        return (message for run in self.runs for message in self.messages_of(run))

    @cached_property
    def runs(self) -> list[PendingRun] | None:
        """In time order. None unless the files are DL3 runs and nothing else."""
        if not all(map(is_fits, self._files)):
            return None
        from flarewatch.io.readers.dl3 import dl3_pieces, dl3_runs

        if not (found := dl3_runs(self._files, self.config, self.skip)):
            return None
        found = sorted((r for r in found if self._wanted(r.heading)), key=lambda r: r.heading.start)
        streams = Streams()
        streams.settled = True
        for run in found:  # so that a name's spelling does not depend on the order of loading
            streams.spelling(run.heading.stream)
        pieces = dl3_pieces(found, self.config, streams, self.skip)
        return [PendingRun(r.heading, r.stop, p.load) for r, p in zip(found, pieces, strict=True)]

    def messages_of(self, run: PendingRun) -> Iterator[Message]:
        return self._selected(run.load())

    def skip(self, error: InputError) -> None:
        if str(error) not in map(str, self.progress.skipped):
            self.progress.skipped.append(error)

    def check_model(self, chosen: bool) -> list[str]:
        """DL3 runs have no use for a model. Returns a note that says so, if there are any.

        Args:
            chosen: The model was given for these very files, and so must apply to some.
        """
        if not self._features or not any(map(is_fits, self._files)):
            return []
        cause = (
            "DL3 runs bring their own energies and response, "
            f"and have none of the model's features ({listing(self._features)})"
        )
        if chosen and all(map(is_fits, self._files)):
            raise InputError(f"{self._files[0]}: {cause}. Leave the model out.")
        return [f"{cause}, so it is not applied to them."]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """The engine knows of no files, so its complaints get their names here."""
        try:
            yield
        except FileError:
            raise
        except InputError as error:
            cause = self._why_empty() if isinstance(error, NoDataError) else None
            if isinstance(cause, FileError):
                raise cause from None
            others = f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else ""
            raise FileError(f"{self._paths[0]}{others}: {cause or error}") from error

    @cached_property
    def _files(self) -> list[Path]:
        try:
            return find_files(self._paths, self.skip)
        except FileError as error:
            only_skipped = self.progress.skipped and all(path.exists() for path in self._paths)
            raise (self.progress.skipped[0] if only_skipped else error) from None

    def _why_empty(self) -> InputError | None:
        if self.progress.skipped:
            return self.progress.skipped[0]
        if self.selection.narrows:
            present = listing(sorted(self.progress.targets))
            return InputError(f"no data are of those targets and times. The files have: {present}.")
        return None

    def _mixed_messages(self) -> Iterator[Message]:
        tables = {path: _table_label(path) for path in self._files if not is_fits(path)}
        files = [path for path in self._files if path not in tables or self._is_new(tables[path])]
        if files:
            yield from read_messages(files, self.config, self._features, self.skip, self._wanted)
        refusals = [str(error) for error in self.progress.skipped]
        for path, label in tables.items():
            if not self.selection.narrows and not any(r.startswith(f"{path}:") for r in refusals):
                self.progress.read.add(label)

    def _selected(self, messages: Iterable[Message]) -> Iterator[Message]:
        def noted() -> Iterator[Message]:
            begun: dict[StreamKey, tuple[RunStart, int]] = {}
            for message in messages:
                self.progress.targets.add(message.stream.target)
                if isinstance(message, RunStart):
                    begun[message.stream] = message, len(self.progress.skipped)
                elif isinstance(message, RunStop) and message.stream in begun:
                    run, refusals = begun.pop(message.stream)
                    accepted = len(self.progress.skipped) == refusals
                    if accepted and self.selection.holds_whole(run, message.stop):
                        self.progress.read.add(_run_label(run))
                yield message

        return self.selection.apply(noted())

    def _wanted(self, run: RunStart) -> bool:
        self.progress.targets.add(run.stream.target)
        return self.selection.may_hold(run) and self._is_new(_run_label(run))

    def _is_new(self, label: str) -> bool:
        if label in self._read_before:
            self.progress.repeated.add(label)
        return label not in self._read_before


def _run_label(run: RunStart) -> str:
    return ascii((plain_name(run.stream.telescope), run.run, round(run.start / 60)))


def _table_label(path: Path) -> str:
    status = path.stat()
    return ascii((path.name, status.st_size, status.st_mtime_ns))


class NoDataError(InputError):
    """Nothing is left to analyse."""


def unused_names(
    archive: Archive, baselines: Mapping[StreamKey, Baseline], streams: Collection[StreamKey]
) -> list[str]:
    """A misspelt name would otherwise leave its source without a baseline, and nobody the wiser."""
    identity = catalogue_for(archive.config.targets).identity
    targets = {
        identity(name): name for name in (*archive.progress.targets, *(k.target for k in streams))
    }
    present = listing(sorted(targets.values()))
    named = {"configured": archive.config.targets, "selected": archive.selection.targets}
    warnings = [
        f"no events belong to the {kind} targets {unused}. The files have: {present}."
        for kind, names in named.items()
        if (unused := listing(name for name in names if identity(name) not in targets))
    ]
    if baselines and targets.keys().isdisjoint(identity(key.target) for key in baselines):
        warnings.append(f"there is no baseline for these targets among the stored: {present}.")
    for stream in streams:
        own = {k: b for k, b in baselines.items() if identity(k.target) == identity(stream.target)}
        telescope = plain_name(stream.telescope)
        if own and not any(
            b.kind == "area" or plain_name(k.telescope) == telescope for k, b in own.items()
        ):
            warnings.append(
                f"the stored baseline of {stream_name(*stream)} is not used. It is a rate, "
                f"measured with another telescope: {listing(key.telescope for key in own)}."
            )
    return warnings


def listing(names: Iterable[str]) -> str:
    names = list(names)
    return one_line(", ".join(names[:MAX_LISTED]) + ", ..." * (len(names) > MAX_LISTED))
