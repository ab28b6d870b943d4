"""Writing the report, its figure and the flux points into a results folder."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from flarewatch.io.files import replacing
from flarewatch.io.fluxpoints import write_flux_points
from flarewatch.io.observations import Observations
from flarewatch.notices import wording
from flarewatch.report import summary
from flarewatch.report.figures import png
from flarewatch.report.pages import index_page, pages_of
from flarewatch.report.pages.episode import leading_night
from flarewatch.report.site import Picture, Site, digest, night_path
from flarewatch.report.sources import Source
from flarewatch.report.summary import counted
from flarewatch.results import night_folders

INDEX, PAGES = "report.html", "report"
OURS = ("source-*.html", "episode-*.html", "night-*.html", "*-??????????-????????????.png")
"""Only files of these names are ever removed from the folder of pages."""

EXPORTED = "exported.json"

MOST_LINES = 10


def write_report(folder: Path, most_figures: int = 24) -> str:
    """Returns the verdict and what was written, for the terminal.

    Given the output of `run`, it writes one report of all nights, and one of the latest alone.
    """
    latest = night_folders(folder)[-1]
    if latest == folder:
        return _report(folder, most_figures)
    both = {f"Night of {latest.name}": latest, "All nights": folder}
    return "\n\n".join(f"{title}: {_report(path, most_figures)}" for title, path in both.items())


def _report(out: Path, most_figures: int) -> str:
    site = Site(out)
    site.update()
    nights = nights_by_interest(site)[:most_figures]
    site.drawn = {night_path(night) for night in nights}
    headline = _write_pages(site, out, nights[:1])

    lines = [f"{headline}.", *_findings(site.sources), f"Report:      {out / INDEX}"]
    if nights:
        lines.append(f"Figure:      {out / 'night.png'}")
    if written := _export(site, out):
        lines.append(f"Flux points: {out / 'fluxpoints'} ({counted(written, 'file')})")
    elif nights:
        lines.append("Flux points: none, because the results have no effective area behind them")
    return "\n".join(lines)


def nights_by_interest(site: Site) -> list[Observations]:
    """One for each flare, then each source's latest, then those with a flare, then the rest."""
    flares = [pair for s in site.sources for pair in s.episodes if not pair[0].retracted]
    flares.sort(key=lambda pair: (not pair[0].open, -pair[0].start))
    leading = [night for pair in flares if (night := leading_night(site, *pair))]
    latest = [source.nights[-1].night for source in site.sources if source.nights]
    others = [entry.night for source in site.sources for entry in source.nights]
    others.sort(key=lambda night: (not night.flares, -night.stop))
    return list({id(night): night for night in (*leading, *latest, *others)}.values())


def _write_pages(site: Site, out: Path, first: Sequence[Observations]) -> str:
    """Draws only the pictures that are not there yet. Returns the headline."""
    pages, current = out / PAGES, set()

    def drawn(picture: Picture) -> Path:
        current.add(path := pages / picture.name)
        if not path.exists():
            _write(path, png(picture.draw()))
        return path

    def embedded(picture: Picture) -> str:
        return "data:image/png;base64," + base64.b64encode(drawn(picture).read_bytes()).decode()

    for source in site.sources:
        for name, build in pages_of(site, source).items():
            current.add(pages / name)
            html = build().html(f"../{INDEX}", address=lambda picture: drawn(picture).name)
            _write(pages / name, html.encode())
    index = index_page(site)
    _write(out / INDEX, index.html(INDEX, f"{PAGES}/", embedded).encode())
    for night in first:
        _write(out / "night.png", drawn(site.night_picture(night)).read_bytes())
    for outdated in {path for pattern in OURS for path in pages.glob(pattern)} - current:
        outdated.unlink()
    return index.title


def _findings(sources: Sequence[Source]) -> list[str]:
    """Flares with their peaks, and then the other detections with their averages."""
    found = [
        (source, "peak", summary.brightest([r for flare in source.flares for r in flare.records]))
        for source in sources
        if source.flares
    ]
    found += [(source, "average", source.total) for source in summary.detections(sources)]
    lines = []
    for source, kind, record in found[:MOST_LINES]:
        if record is not None:
            sigma = f", {summary.sigma_text(record)} sigma" if record.significance else ""
            lines.append(f"  {source.name}: {kind} {wording.level(record)}{sigma}")
    return lines


def _export(site: Site, out: Path) -> int:
    """Write the flux points of each stream whose records have changed, and count all files."""
    folder, log = out / "fluxpoints", out / PAGES / EXPORTED
    earlier: dict[str, list[str]] = {}
    with suppress(OSError, msgspec.DecodeError):  # Then all are written again.
        earlier = msgspec.json.decode(log.read_bytes(), type=dict[str, list[str]])
    files = {}
    for key, stream in site.reader.streams.items():
        flares = [(flare.start, flare.stop) for flare in stream.flares]
        version = digest(key, stream.windows, stream.runs, stream.night_records, flares)
        if version in earlier and all((folder / name).exists() for name in earlier[version]):
            files[version] = earlier[version]
        else:  # One stream at a time, since runs are large while they are whole.
            written = write_flux_points([site.reader.for_export(key)], folder)
            files[version] = [path.name for path in written]
    _write(log, msgspec.json.encode(files))
    return sum(map(len, files.values()))


def _write(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as draft:
            draft.write_bytes(content)
