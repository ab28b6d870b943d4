"""Write Flarewatch's table of TeV sources from public catalogues.

    python scripts/catalogue/compile.py ../shared/data/catalogues

docs/sources.md names the catalogues. What needs judgement is in choices.toml.
"""

import sys
import tarfile
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np
import yaml
from astropy.table import Row, Table
from msgspec.structs import replace

import spectra
from flarewatch.data.catalogue import TABLE, Catalogue, QuietSpectrum, Source
from flarewatch.data.names import source_key

CHOICES = tomllib.loads(Path(__file__).with_name("choices.toml").read_text())
FERMI = "2017ApJS..232...18A"
FERMI_KINDS = {"bll": "blazar", "bcu": "blazar", "fsrq": "fsrq", "rdg": "fri", "psr": "psr"}
GAUSSIAN_68 = 1.51  # the radius that holds 68% of a Gaussian, in sigmas
FIRST_UNDETECTED = 100_000  # VTSCat numbers the targets of upper limits from here
CRAB_UNCERTAINTY = 1.3


def documents(archive: Path) -> dict[str, Any]:
    """The YAML files in an archive, by their path without the year and the suffix."""
    with tarfile.open(archive) as tar:
        return {
            unquote("/".join(Path(member.name).with_suffix("").parts[-2:])): yaml.safe_load(
                tar.extractfile(member)
            )
            for member in tar
            if member.name.endswith(".yaml")
        }


def text(cell: Any) -> str:
    return "" if cell is np.ma.masked else str(cell).strip()


def of_survey(row: Row) -> Source:
    size = float(np.nan_to_num(np.ma.filled(row["Size"], 0)))
    return Source(
        name=text(row["Source_Name"]),
        ra=float(row["RAJ2000"]),
        dec=float(row["DEJ2000"]),
        extent=size * (1 if "Shell" in row["Spatial_Model"] else GAUSSIAN_68),
        spectrum=spectra.of_survey(row),
        reference=spectra.SURVEY,
    )


def of_gammacat(row: Row, survey: Catalogue) -> Source:
    """Extragalactic sources lie at their counterparts, the others where their TeV emission is."""
    lists = (text(row[column]) for column in ("gamma_names", "other_names", "tevcat_name"))
    names = [text(row["common_name"]), *filter(None, ",".join(lists).split(","))]
    kind = text(row["classes"]).split(",")[0]
    source = Source(names[0], float(row["ra"]), float(row["dec"]), reference="gamma-cat")
    surveyed = next(filter(None, map(survey.named, names)), None)
    if row["where"] != "egal" and np.isfinite(row["pos_ra"]) and names[0] != "30 Dor C":
        # gamma-cat's centroid of 30 Dor C is 0.9 deg from the superbubble.
        source = replace(source, ra=float(row["pos_ra"]), dec=float(row["pos_dec"]))
        source = replace(source, reference=text(row["reference_id"]))
    elif surveyed and row["where"] != "egal":
        source = replace(surveyed, name=source.name)
    size = float(np.nan_to_num(row["morph_sigma"]))
    extent = size * (1 if row["morph_type"] == "shell" else GAUSSIAN_68)
    return replace(
        source,
        aliases=tuple(names[1:]),
        kind=kind,
        extent=max(extent, surveyed.extent if surveyed else 0),
        spectrum=spectra.of_gammacat(row) or (surveyed and surveyed.spectrum),
    )


def tev_sources(folder: Path) -> Iterator[Source]:
    """Every entry of the three TeV catalogues. The first that has a name gives its facts."""
    survey = Catalogue(map(of_survey, Table.read(folder / "hgps.fits.gz", hdu=1)))
    gammacat = {
        r["source_id"]: of_gammacat(r, survey) for r in Table.read(folder / "gammacat.ecsv")
    }
    yield from gammacat.values()
    known = Catalogue(gammacat.values())
    yield from (source for source in survey.sources if not known.named(source.name))
    for entry in documents(folder / "vtscat-sources.tar.gz").values():
        if entry["source_id"] < FIRST_UNDETECTED:
            same, place = gammacat.get(entry["source_id"]), entry.get("pos") or {}
            names = [entry["common_name"], *(entry.get("other_names") or [])]
            names.append((entry.get("veritas_name") or {}).get("name"))
            yield Source(
                name=same.name if same else names[0],
                ra=place.get("ra"),
                dec=place.get("dec"),
                aliases=tuple(filter(None, names)),
                reference="VTSCat",
            )


def merged(entries: Iterator[Source]) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for entry in sorted(entries, key=lambda entry: entry.name in CHOICES["merged"]):
        first = sources.setdefault(CHOICES["merged"].get(entry.name, entry.name), entry)
        sources[first.name] = replace(first, aliases=(*first.aliases, entry.name, *entry.aliases))
    return sources


def add_fermi(sources: dict[str, Source], folder: Path) -> None:
    """Names, classes and redshifts of active galaxies, and TeV sources that only 3FHL lists."""
    known = Catalogue(sources.values())
    for row in Table.read(folder / "3fhl.fits.gz", hdu=1):
        kind, tev_name = FERMI_KINDS.get(text(row["CLASS"]).lower()), text(row["ASSOC_TEV"])
        position = float(row["RAJ2000"]), float(row["DEJ2000"])
        source = known.identify(tev_name, position)
        if source is None and kind and row["TEVCAT_FLAG"] == "P":
            source = Source(tev_name, *position, kind=kind, reference=FERMI)
        elif source is None or kind in (None, "psr") or not source.variable:
            continue
        names = (text(row[column]) for column in ("ASSOC1", "ASSOC_GAM", "Source_Name"))
        redshift = float(np.ma.filled(row["Redshift"], np.nan))
        sources[source.name] = replace(
            source,
            aliases=(*source.aliases, *filter(None, names)),
            kind=kind if source.kind == "unid" else source.kind,
            redshift=round(redshift, 4) if redshift > 0 else None,
        )


def quiet_spectrum(source: Source, papers: dict[str, Any], points: Table) -> QuietSpectrum | None:
    choice = CHOICES["quiet"].get(source.name)
    if choice is None:
        flares = source.variable and source.kind != "unid"
        return None if flares else source.spectrum
    if "fit" in choice:
        return spectra.of_paper(papers[choice["fit"]], choice["state"])
    points = points[points["reference_id"] == choice["points"]]
    if "note" in choice:
        points = points[points["note"] == choice["note"]]
    if choice.get("latest"):
        points = points[points["mjd_start"] == points["mjd_start"].max()]
    return spectra.of_points(points, choice["state"])


def with_own_names(sources: list[Source]) -> Iterator[Source]:
    """Each under its name in use, without the aliases that another source has too."""
    names = [
        {source_key(name): name for name in reversed((source.name, *source.aliases))}
        for source in sources
    ]
    claims = Counter(key for own in names for key in own)
    for source, own in zip(sources, names, strict=True):
        chosen = [*CHOICES["names"].get(source.name, ()), source.name]
        unique: dict[str, str] = {}
        for name in (*chosen, *sorted(name for key, name in own.items() if claims[key] == 1)):
            unique.setdefault(source_key(name), name)
        name, *aliases = unique.values()
        yield replace(source, name=name, aliases=tuple(aliases))


def compiled(folder: Path) -> bytes:
    sources = merged(tev_sources(folder))
    add_fermi(sources, folder)
    papers = documents(folder / "gammacat-papers.tar.gz")
    points = Table.read(folder / "blazar-spectra.ecsv", format="ascii.basic", delimiter="|")
    for name, source in sources.items():
        source = replace(source, kind=CHOICES["kinds"].get(name, source.kind))
        spectrum = quiet_spectrum(source, papers, points)
        if name == "Crab nebula":
            spectrum = replace(spectrum, uncertainty=CRAB_UNCERTAINTY)
        place = {key: round(getattr(source, key), 4) for key in ("ra", "dec")}
        sources[name] = replace(source, **place, extent=round(source.extent, 2), spectrum=spectrum)
    by_ra = sorted(with_own_names(list(sources.values())), key=lambda source: source.ra)
    return msgspec.json.Encoder().encode_lines(by_ra)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # astropy's, about the catalogues' headers
    TABLE.write_bytes(compiled(Path(sys.argv[1])))
