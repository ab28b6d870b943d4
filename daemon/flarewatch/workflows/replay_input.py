"""The messages that a replay works through."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from csea.model import Model
from flarewatch.config import Config
from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Message, RunStart, StreamKey
from flarewatch.data.names import one_line
from flarewatch.io.readers import read_messages
from flarewatch.io.readers.paths import FileError, find_files, is_fits
from flarewatch.workflows.replay_selection import Selection

MAX_LISTED = 30


class Archive:
    """The selected messages of some files and folders. A file that cannot be used is passed over.

    Attributes:
        skipped: What was wrong with each file or run that was left out.
        targets: The names in the files, selected or not.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        model: Model | None = None,
        selection: Selection | None = None,
    ) -> None:
        self._paths, self.config = paths, config
        self._features = model.features if model else ()
        self.selection = selection or Selection(catalogue_for(config.targets))
        self.skipped: list[InputError] = []
        self.targets: set[str] = set()

    def __iter__(self) -> Iterator[Message]:
        return self.selection.apply(self._read())

    def check_model(self, chosen: bool) -> list[str]:
        """DL3 runs have no use for a model. Returns a note that says so, if there are any.

        Args:
            chosen: The model was given for these very files, and so must apply to some.
        """
        files = find_files(self._paths, skip=lambda _: None) if self._features else []
        if not any(map(is_fits, files)):
            return []
        cause = (
            "DL3 runs bring their own energies and response, "
            f"and have none of the model's features ({listing(self._features)})"
        )
        if chosen and all(map(is_fits, files)):
            raise InputError(f"{files[0]}: {cause}. Leave the model out.")
        return [f"{cause}, so it is not applied to them."]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """The engine knows of no files, so its complaints get their names here."""
        try:
            yield
        except FileError:
            raise
        except InputError as error:
            cause = self.why_empty() if isinstance(error, NoDataError) else None
            if isinstance(cause, FileError):
                raise cause from None
            others = f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else ""
            raise FileError(f"{self._paths[0]}{others}: {cause or error}") from error

    def why_empty(self) -> InputError | None:
        if self.skipped:
            return self.skipped[0]
        if self.selection.narrows:
            present = listing(sorted(self.targets))
            return InputError(f"no data are of those targets and times. The files have: {present}.")
        return None

    def _read(self) -> Iterator[Message]:
        options = self.config, self._features
        try:
            for message in read_messages(
                self._paths, *options, skip=self.skipped.append, wanted=self._wanted
            ):
                self.targets.add(message.stream.target)
                yield message
        except FileError as error:
            if self.skipped and not self.targets:  # which says more than that no file is left
                raise self.skipped[0] from error
            raise

    def _wanted(self, run: RunStart) -> bool:
        self.targets.add(run.stream.target)
        return self.selection.may_hold(run)


class NoDataError(InputError):
    """Nothing is left to analyse."""


def unused_names(
    archive: Archive, baselines: Collection[StreamKey], streams: Iterable[StreamKey]
) -> list[str]:
    """A misspelt name would otherwise leave its source without a baseline, and nobody the wiser."""
    identity = catalogue_for(archive.config.targets).identity
    targets = {identity(name): name for name in (*archive.targets, *(k.target for k in streams))}
    present = listing(sorted(targets.values()))
    named = {"configured": archive.config.targets, "selected": archive.selection.targets}
    warnings = [
        f"no events belong to the {kind} targets {unused}. The files have: {present}."
        for kind, names in named.items()
        if (unused := listing(name for name in names if identity(name) not in targets))
    ]
    if baselines and targets.keys().isdisjoint(identity(key.target) for key in baselines):
        warnings.append(f"there is no baseline for these targets among the stored: {present}.")
    return warnings


def listing(names: Iterable[str]) -> str:
    names = list(names)
    return one_line(", ".join(names[:MAX_LISTED]) + ", ..." * (len(names) > MAX_LISTED))
