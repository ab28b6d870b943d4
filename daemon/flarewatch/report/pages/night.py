"""The page of one source's night at one telescope."""

from collections.abc import Sequence

from flarewatch.data.records import Band, Hardness, Run
from flarewatch.notices import wording
from flarewatch.report import summary
from flarewatch.report.brightness import common_scale
from flarewatch.report.markup import definitions, table, tag
from flarewatch.report.pages.page import (
    MEASUREMENT_HEADS,
    Page,
    episodes_table,
    home_link,
    measurement_cells,
    source_link,
)
from flarewatch.report.site import Site
from flarewatch.report.sources import NightTotal, Variability
from flarewatch.report.summary import Verdict


def night_page(site: Site, entry: NightTotal) -> Page:
    night, whole = entry.night, site.whole(entry.night)
    colour, state = summary.night_state(entry)
    top = Verdict(colour, f"{night.name}, night of {night.date}: {state}", [])
    page = Page(top, home_link(), source_link(night))
    page.add(definitions(_total_facts(entry)))
    flare = night.flares[-1] if night.flares else None
    page.add(page.show([site.night_picture(night), *site.sky(night, flare)]))
    if night.episodes:
        page.add(tag("h2", "Episodes"), episodes_table((e, night) for e in night.episodes))
    scale = common_scale(whole.windows)
    sound = [window for window in whole.independent_windows if not scale.extrapolated(window)]
    curve = Variability(sound, scale)
    if facts := summary.variability_facts(curve, "independent window"):
        facts |= summary.doubling_facts([curve])
        page.add(tag("h2", "Variability"), definitions({"Of": scale.label} | facts))
    if bands := [_band_row(band, r.hardness) for r in whole.night_records for band in r.bands]:
        heads = ["Band", "Flux (cm-2 s-1)", "Sigma", "Over the band below"]
        page.add(tag("h2", "Energy bands"), table(heads, bands))
    if whole.runs:
        heads = ["Run", "Start", "Zenith", "ON", "OFF", *MEASUREMENT_HEADS, "Remarks"]
        page.add(tag("h2", "Runs"), table(heads, map(_run_row, whole.runs)))
    page.add(tag("h2", "Data quality"), definitions(summary.quality_facts(whole, None)))
    return page


def _total_facts(entry: NightTotal) -> dict[str, str]:
    total = entry.total
    data = (
        f"{total.n_on:,} ON and {total.n_off:,} OFF events in {wording.live_time(total.livetime)}"
    )
    if total.significance is not None:
        data += f", {total.significance:.1f} sigma above the background"
    facts = {
        "Average": wording.level(total),
        "Covered": wording.covered_flux(total),
        "Data": data,
        "Flare search": summary.search_text([entry]),
    }
    return {label: text for label, text in facts.items() if text}


def _band_row(band: Band, hardness: Sequence[Hardness]) -> list[str]:
    limit = band.flux_upper_limit
    flux = wording.with_error(band.flux, band.flux_error) if limit is None else f"below {limit:.1e}"
    return [
        f"{wording.energy_text(band.e_min)} to {wording.energy_text(band.e_max)}",
        f"{flux} (extrapolated)" if band.extrapolated else flux,
        f"{band.significance:.1f}",
        "".join(
            wording.with_error(h.ratio, h.ratio_error) for h in hardness if h.energy == band.e_min
        ),
    ]


def _run_row(run: Run) -> list[str]:
    return [
        "" if run.run is None else str(run.run),
        run.start[11:19],
        "" if run.zenith is None else f"{run.zenith:.0f}",
        f"{run.n_on:,}",
        f"{run.n_off:,}",
        *measurement_cells(run),
        "; ".join(run.quality),
    ]
