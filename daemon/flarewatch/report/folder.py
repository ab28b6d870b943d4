"""Adding the page, the figure and the flux points to a results folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from flarewatch.files import replacing
from flarewatch.fluxpoints import write_flux_points
from flarewatch.messages import StreamKey
from flarewatch.report.figures import long_term_figure, night_figure
from flarewatch.report.nights import Observations, by_target
from flarewatch.report.page import page
from flarewatch.report.summary import counted, verdict
from flarewatch.results import read_results


def write_report(folder: Path, most_figures: int = 24) -> str:
    """Returns the verdict and what was written, for the terminal.

    Given the output of `run`, which has a folder for each night, it takes the latest.
    """
    if not (folder / "windows.jsonl").exists():
        folder = max((f.parent for f in folder.glob("????-??-??/windows.jsonl")), default=folder)
    results = read_results(folder)
    targets = by_target(results)
    nights = nights_by_interest(targets)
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
