"""Adding the page, the figure and the flux points to a results folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Alert, Run, Window
from flarewatch.io.files import replacing
from flarewatch.io.fluxpoints import write_flux_points
from flarewatch.io.observations import Observations, by_target
from flarewatch.report.figures import long_term_figure, night_figure
from flarewatch.report.page import page
from flarewatch.report.summary import counted, verdict
from flarewatch.results import Results, read_records, read_statuses

CURVES = ("log10_energy", "density", "density_low", "density_high", "dnde", "dnde_low", "dnde_high")


def write_report(folder: Path, most_figures: int = 24) -> str:
    """Returns the verdict and what was written, for the terminal.

    Given the output of `run`, which has a folder for each night, it takes the latest.
    """
    if not (folder / "windows.jsonl").exists():
        folder = max((f.parent for f in folder.glob("????-??-??/windows.jsonl")), default=folder)
    results = _read_without_curves(folder)
    targets = by_target(results)
    nights = nights_by_interest(targets)
    _restore_curves(folder, nights[:most_figures])
    figures = [(night, night_figure(night)) for night in nights[:most_figures]]
    pictures: dict[StreamKey, list[bytes]] = defaultdict(list)
    for night, png in figures:
        pictures[night.stream].append(png)
    for target in targets:
        if target.stream in pictures and len(target.nights) > 1:
            pictures[target.stream].insert(1, long_term_figure(target))

    html = page(targets, results.statuses, pictures, len(nights) - len(figures))
    with replacing(folder / "report.html") as draft:
        draft.write_text(html, encoding="utf-8")
    lines = [f"{verdict(targets).headline}.", f"Report:      {folder / 'report.html'}"]
    if figures:
        with replacing(folder / "night.png") as draft:
            draft.write_bytes(figures[0][1])
        lines.append(f"Figure:      {folder / 'night.png'}")
    if written := write_flux_points(targets, folder / "fluxpoints"):
        lines.append(f"Flux points: {folder / 'fluxpoints'} ({counted(len(written), 'file')})")
    elif nights:
        lines.append("Flux points: none, because the results have no effective area behind them")
    return "\n".join(lines)


def nights_by_interest(targets: Sequence[Observations]) -> list[Observations]:
    """Those with a flare, then each target's latest, then the rest; the newest first."""
    ranked = [
        ((not night.flares, night is not target.nights[-1], -night.stop), night)
        for target in targets
        for night in target.nights
    ]
    return [night for _, night in sorted(ranked, key=lambda pair: pair[0])]


def _read_without_curves(folder: Path) -> Results:
    """The windows' curves are nearly all of a folder, and only the nights drawn need them."""
    no_curves: dict[str, Any] = dict.fromkeys(CURVES)
    return Results(
        [replace(window, **no_curves) for window in read_records(folder, Window)],
        list(read_records(folder, Run)),
        list(read_records(folder, Alert)),
        read_statuses(folder),
    )


def _restore_curves(folder: Path, nights: Sequence[Observations]) -> None:
    wanted = {window.id: window for night in nights for window in night.windows}
    for whole in read_records(folder, Window):
        if whole.id in wanted:
            for name in CURVES:
                setattr(wanted[whole.id], name, getattr(whole, name))
