"""`flarewatch sources`: what the catalogue and the configuration assume of a source."""

import difflib

from flarewatch.config import Config
from flarewatch.config.targets import QuietLevel, catalogue_for
from flarewatch.data.catalogue import KINDS, Catalogue, QuietSpectrum, Source
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.errors import InputError
from flarewatch.data.names import one_line, source_key

STATES = {
    "steady": "of a source that is not known to vary",
    "low": "a published low state",
    "average": "the mean of a campaign",
}


def list_sources(config: Config) -> str:
    catalogue = catalogue_for(config.targets)
    lines = [f"{'Name':<24}{'RA':>9}{'Dec':>10}  {'Class':<12}Quiet flux above 1 TeV, Crab"]
    for source in catalogue.sources:
        flux = f"{source.spectrum.flux() / CRAB_FLUX:.2g}" if source.spectrum else "-"
        flux = "configured" if catalogue.settings(source.name).baseline else flux
        kind = source.kind if source.listed else "-"
        lines.append(f"{source.name:<24}{source.ra:9.4f}{source.dec:+10.4f}  {kind:<12}{flux}")
    return "\n".join(map(one_line, lines))


def describe_source(name: str, config: Config) -> str:
    catalogue = catalogue_for(config.targets)
    source, settings = catalogue.named(name), catalogue.settings(name)
    if source is None and catalogue.identity(name) not in map(source_key, config.targets):
        raise InputError(one_line(f"{name}: is not in the catalogue. {_advice(name, catalogue)}"))
    facts = _facts(source) if source else {"Position": "not known"}
    if settings.baseline:
        facts["Quiet level"] = f"{_configured(settings.baseline)}, as configured"
    elif source and source.spectrum:
        facts |= _spectrum(source.spectrum)
    elif source and not source.listed:
        facts["Quiet level"] = "zero: no TeV source is listed here, so any emission is news"
    else:
        facts["Quiet level"] = "none is published; it is learned from the source's own history"
    facts["Alerts"] = "muted" if settings.mute else ""
    lines = (f"  {label + ':':<13}{text}" for label, text in facts.items() if text)
    return "\n".join(map(one_line, [catalogue.spelling(name), *lines]))


def _facts(source: Source) -> dict[str, str]:
    varies = "may vary" if source.variable else "steady"
    return {
        "Also called": ", ".join(source.aliases),
        "Position": f"RA {source.ra:.4f}, Dec {source.dec:+.4f} deg ({source.reference})",
        "Extent": f"68% within {source.extent:g} deg" if source.extent else "taken as a point",
        "Class": f"{KINDS[source.kind]}; {varies}" if source.listed else "",
        "Redshift": f"{source.redshift:g}" if source.redshift else "",
    }


def _spectrum(spectrum: QuietSpectrum) -> dict[str, str]:
    flux = spectrum.flux()
    cutoff = f" exp(-E / {spectrum.cutoff:g})" if spectrum.cutoff else ""
    ends = {"from": spectrum.e_min, "to": spectrum.e_max}
    measured = " ".join(f"{word} {end:g}" for word, end in ends.items() if end)
    return {
        "Quiet level": f"{flux:.2e} cm-2 s-1 above 1 TeV, or {flux / CRAB_FLUX:.2g} Crab",
        "Spectrum": f"{spectrum.norm:g} E^-{spectrum.slope:g}{cutoff} "
        "cm-2 s-1 TeV-1, with E in TeV",
        "Measured": f"{measured} TeV" if measured else "",
        "Reference": f"{spectrum.reference}; {STATES[spectrum.state]}",
        "Trusted": f"to a factor of {spectrum.uncertainty:g}, until the source's own history "
        "takes over; a stored baseline comes first",
    }


def _configured(level: QuietLevel) -> str:
    units = {"cm-2 s-1 above 1 TeV": level.flux, "Crab": level.crab, "excess events/s": level.rate}
    text = next(f"{value:g} {unit}" for unit, value in units.items() if value is not None)
    return text if level.index is None else f"{text}, index {level.index:g}"


def _advice(name: str, catalogue: Catalogue) -> str:
    names = {source_key(n): s.name for s in catalogue.sources for n in (s.name, *s.aliases)}
    key = source_key(name)
    similar = [other for other in names if key and key in other]
    similar += difflib.get_close_matches(key, names, cutoff=0.75)
    guesses = list(dict.fromkeys(names[other] for other in similar))[:5]
    add = "Add a source with `ra` and `dec` under [targets]."
    return f"Did you mean {' or '.join(guesses)}? {add}" if guesses else add
