"""A reader that follows growing result files, and keeps in memory only what an overview needs."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from flarewatch.data.errors import InputError
from flarewatch.data.messages import StreamKey
from flarewatch.data.nights import NIGHT_GAP
from flarewatch.data.records import (
    RECORD_KINDS,
    Alert,
    Night,
    Run,
    SkyMap,
    Status,
    Window,
    iso_time,
)
from flarewatch.io.observations import Observations, arrange, streams_of
from flarewatch.results import SUMMARY, night_folders, read_statuses, reading

RECENT_FOLDERS = 2
"""The windows of so many of the daemon's nights are followed. Runs stand for the older ones."""

_CURVES = "log10_energy density density_low density_high dnde dnde_low dnde_high"
_LISTS = "bands hardness points drifts"
_BULK: dict[str, Any] = dict.fromkeys(_CURVES.split()) | {name: [] for name in _LISTS.split()}
BULK: dict[type, dict[str, Any]] = {
    Window: _BULK,
    Run: _BULK | {"counts": None},
    Night: _BULK,
    Alert: {},
    SkyMap: {"significance": [], "sources": []},
}
"""The fields that are nearly all of a record, emptied. Only figures and exports need them."""


class RecordFile[R: (Window, Run, Night, Alert, SkyMap)]:
    """One file's records without their bulk, by stream, and where each lies in the file."""

    def __init__(self, folder: Path, kind: type[R]) -> None:
        self.path = folder / f"{RECORD_KINDS[kind]}.jsonl"
        self._decoder: msgspec.json.Decoder[R] = msgspec.json.Decoder(kind)
        self._bulk = BULK[kind]
        self._entries: dict[StreamKey, list[tuple[R, int]]] = {}
        self._read_to = 0
        self._inode = 0

    def update(self) -> set[StreamKey]:
        """Read what is new, and return the streams that it changes."""
        changed: set[StreamKey] = set()
        stat = self.path.stat() if self.path.exists() else None
        inode, size = (stat.st_ino, stat.st_size) if stat else (0, 0)
        if inode != self._inode or size < self._read_to:
            changed.update(self._entries)
            self._entries, self._read_to, self._inode = {}, 0, inode
        if size == self._read_to:
            return changed
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self._read_to)
            for line in file:
                if not line.endswith(b"\n"):  # It is still being written.
                    break
                if not line.isspace():
                    record = self._decoder.decode(line)
                    entry = replace(record, **self._bulk), self._read_to
                    for stream in streams_of(record):
                        self._entries.setdefault(stream, []).append(entry)
                        changed.add(stream)
                self._read_to += len(line)
        return changed

    @property
    def streams(self) -> set[StreamKey]:
        return set(self._entries)

    def brief(self, stream: StreamKey) -> list[R]:
        return [record for record, _ in self._entries.get(stream, ())]

    def whole(self, stream: StreamKey, wanted: Callable[[R], bool]) -> list[R]:
        offsets = [offset for record, offset in self._entries.get(stream, ()) if wanted(record)]
        records = []
        if offsets:
            with reading(self.path), self.path.open("rb") as file:
                for offset in offsets:
                    file.seek(offset)
                    records.append(self._decoder.decode(file.readline()))
        return records


class ResultsFolder:
    """The files of one replay, or of one of the daemon's nights."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.runs, self.nights = RecordFile(path, Run), RecordFile(path, Night)
        self.alerts = RecordFile(path, Alert)
        self.windows, self.maps = RecordFile(path, Window), RecordFile(path, SkyMap)
        self.statuses: dict[StreamKey, Status] = {}
        self.recent = True
        self._summary_written = 0

    def update(self, recent: bool) -> set[StreamKey]:
        changed = self.runs.update() | self.nights.update() | self.alerts.update()
        if recent:
            changed |= self.windows.update()
        else:  # What was read to draw an old night is let go.
            changed |= self.windows.streams if self.recent else set()
            self.windows, self.maps = RecordFile(self.path, Window), RecordFile(self.path, SkyMap)
        self.recent = recent
        summary = self.path / SUMMARY
        if summary.exists() and (written := summary.stat().st_mtime_ns) != self._summary_written:
            self.statuses, self._summary_written = read_statuses(self.path), written
        return changed


class ResultsReader:
    """Each stream's observations in a replay's folder, or in all the dated folders of the daemon.

    Attributes:
        streams: With records that lack their bulk, and without maps. `whole` has those.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.streams: dict[StreamKey, Observations] = {}
        self.statuses: dict[StreamKey, Status] = {}
        self._folders: dict[Path, ResultsFolder] = {}
        self._folders_of: defaultdict[StreamKey, set[Path]] = defaultdict(set)
        self._outdated: set[StreamKey] = set()  # An attribute, so that it outlasts a failed read.

    def update(self) -> None:
        """A stream that has not changed keeps its object, and so all that was cached on it."""
        try:
            paths = night_folders(self.path)
        except InputError:  # The daemon has yet to write its first record.
            paths = []
        for gone in self._folders.keys() - set(paths):
            del self._folders[gone]
            self._outdated |= {key for key, its in self._folders_of.items() if gone in its}
        self.statuses = {}
        for path in paths:
            folder = self._folders.get(path) or self._folders.setdefault(path, ResultsFolder(path))
            for stream in folder.update(recent=path in paths[-RECENT_FOLDERS:]):
                self._folders_of[stream].add(path)
                self._outdated.add(stream)
            self.statuses |= folder.statuses
        for stream in self._outdated | (self.statuses.keys() - self.streams.keys()):
            folders = self._folders_with(stream)
            self.streams[stream] = arrange(
                stream,
                (r for folder in folders if folder.recent for r in folder.windows.brief(stream)),
                (r for folder in folders for r in folder.runs.brief(stream)),
                (r for folder in folders for r in folder.nights.brief(stream)),
                (r for folder in folders for r in folder.alerts.brief(stream)),
            )
        self._outdated.clear()

    def whole(self, night: Observations) -> Observations:
        """One night of `streams`, with all its windows, curves and maps."""
        stream = night.stream
        first, last = iso_time(night.start), iso_time(night.stop + NIGHT_GAP / 2)

        def wanted(record: Window | SkyMap) -> bool:
            return first <= record.stop <= last

        folders = [
            folder
            for folder in self._folders_with(stream)
            if any(map(wanted, folder.runs.brief(stream)))
            or (folder.recent and any(map(wanted, folder.windows.brief(stream))))
        ]
        for folder in folders:
            folder.maps.update()
            if not folder.recent:
                folder.windows.update()
        found = arrange(
            stream,
            (r for folder in folders for r in folder.windows.whole(stream, wanted)),
            (r for folder in folders for r in folder.runs.whole(stream, wanted) if r.livetime),
            self._whole_nights(stream, wanted),
            (),
            (r for folder in folders for r in folder.maps.whole(stream, wanted)),
        )
        found.episodes = night.episodes
        return found

    def maps_of(self, stream: StreamKey, episode: str) -> list[SkyMap]:
        """Those of a recent episode's alerts."""
        files = [folder.maps for folder in self._folders.values() if folder.recent]
        for file in files:
            file.update()
        return [sky for file in files for sky in file.whole(stream, lambda m: m.episode == episode)]

    def for_export(self, stream: StreamKey) -> Observations:
        """A stream's nights and runs, whole, and its recent windows without their bulk.

        Old runs lose their spectra, each of which would become a file.
        """
        runs = [
            run if folder.recent else replace(run, **_BULK)
            for folder in self._folders_with(stream)
            for run in folder.runs.whole(stream, lambda _: True)
        ]
        nights = self._whole_nights(stream, lambda _: True)
        found = arrange(stream, self.streams[stream].windows, runs, nights, ())
        found.episodes = self.streams[stream].episodes
        return found

    def _whole_nights(self, stream: StreamKey, wanted: Callable[[Night], bool]) -> list[Night]:
        return [r for f in self._folders_with(stream) for r in f.nights.whole(stream, wanted)]

    def _folders_with(self, stream: StreamKey) -> list[ResultsFolder]:
        return [self._folders[p] for p in sorted(self._folders_of[stream] & self._folders.keys())]
