"""The table of known sources, and the user's changes to it."""

import numpy as np
import pytest

from command import flarewatch
from flarewatch.config.targets import QuietLevel, Target, catalogue_for
from flarewatch.data.catalogue import KINDS, known_sources
from flarewatch.data.names import position_name, source_key

KNOWN = known_sources()
CRAB = 83.6331, 22.0145


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("Crab Nebula", ["Crab", "crab_nebula", "CrabNebula", "Crab-Nebula", "HESS J0534+220"]),
        ("MSH 15-52", ["MSH15-52", "MSH 15-5-02", "MSH 15-5-2"]),
        ("Mrk 421", ["mrk421", "Mkn 421", "Markarian 421", "Mrk-421", "Mrk\N{NO-BREAK SPACE}421"]),
        ("PKS 2155-304", ["PKS2155\N{MINUS SIGN}304", "HESS J2158-302"]),
    ],
)
def test_every_spelling_gives_one_name(name, spellings):
    assert {KNOWN.spelling(spelling) for spelling in (name, *spellings)} == {name}


def test_an_unknown_name_is_left_alone_and_a_sign_matters():
    assert KNOWN.spelling("Toy blazar") == "Toy blazar"
    assert KNOWN.identity("Toy blazar") == KNOWN.identity("TOY_BLAZAR")
    assert KNOWN.named("PKS 2155+304") is None


def test_the_position_goes_before_the_name_except_between_neighbours():
    assert KNOWN.spelling("custom", (228.53, -59.16)) == "MSH 15-52"
    assert KNOWN.spelling("Mrk 421", CRAB) == "Crab Nebula"
    assert KNOWN.spelling("Mkn 421", (0, 0)) == "Mrk 421"
    binary = KNOWN.named("PSR J2032+4127")
    assert KNOWN.spelling("TeV J2032+4130", (binary.ra, binary.dec)) == "TeV J2032+4130"


def test_a_field_holds_the_sources_that_astropy_finds_there():
    from astropy.coordinates import SkyCoord

    sky = SkyCoord([(source.ra, source.dec) for source in KNOWN.sources], unit="deg")
    for ra, dec, radius in (277, -12, 4), (359.9, -30, 15), (0, 90, 25):
        distance = sky.separation(SkyCoord(ra, dec, unit="deg")).deg
        expected = [KNOWN.sources[i] for i in np.argsort(distance) if distance[i] < radius]
        assert KNOWN.within(ra, dec, radius) == expected != []


@pytest.mark.parametrize(
    ("name", "above", "flux", "index"),
    [
        ("Crab", 1, 2.268e-11, 2.46),  # gammapy's integral of the same fit
        ("RGB J0710+591", 0.3, 3.9e-12, 2.69),  # published as an integral
        ("MSH 15-52", 1, 5.7e-12 / 1.27, 2.27),
    ],
)
def test_spectra_integrate_to_their_published_fluxes(name, above, flux, index):
    spectrum = KNOWN.named(name).spectrum
    assert spectrum.flux(above) == pytest.approx(flux, rel=0.01, abs=0)
    assert spectrum.index == pytest.approx(index, abs=0.01)


def test_no_flare_passes_for_a_quiet_spectrum():
    for source in KNOWN.sources:
        if source.variable and source.spectrum:
            assert source.spectrum.flux() < 0.6 * 2.26e-11, source.name
    assert KNOWN.named("3C 279").spectrum is None


def test_the_table_is_sound():
    names = [source_key(name) for s in KNOWN.sources for name in (s.name, *s.aliases)]
    assert len(names) == len(set(names))
    for source in KNOWN.sources:
        assert source.kind in KINDS
        assert source.reference
        assert KNOWN.at(source.ra, source.dec) is source
        assert source.spectrum is None or len(source.spectrum.reference) == 19  # a bibcode


def test_a_configured_target_keeps_its_name_and_the_catalogue_its_facts():
    muted = Target(mute=True)
    catalogue = catalogue_for({"crab": muted, "my blazar": Target(ra=166.12, dec=38.2)})
    assert catalogue.spelling("Crab Nebula") == catalogue.spelling("custom", CRAB) == "crab"
    assert catalogue.settings("HESS J0534+220") == muted
    assert catalogue.named("Mkn 421").name == "my blazar"
    assert catalogue.named("my blazar").spectrum == KNOWN.named("Mrk 421").spectrum
    assert len(catalogue.sources) == len(KNOWN.sources)


def test_a_configured_name_outlasts_a_match_by_position():
    catalogue = catalogue_for({"Crab W1": Target(mute=True)})
    source = catalogue.identify("crab_w1", CRAB)
    assert (source.name, source.spectrum) == ("Crab W1", KNOWN.named("Crab").spectrum)
    assert catalogue.settings(catalogue.spelling("crab_w1", CRAB)).mute


def test_a_new_position_is_unlisted_and_has_its_aliases():
    catalogue = catalogue_for(
        {"GRB": Target(ra=10, dec=10, aliases=("ToO 7",)), "Toy": Target(aliases=("Test",))}
    )
    assert not catalogue.at(10.01, 10).listed
    assert [catalogue.spelling(name) for name in ("too7", "test")] == ["GRB", "Toy"]


def test_two_tables_for_one_source_are_one_stream_unless_they_differ():
    one, other = Target(baseline=QuietLevel(crab=1)), Target(baseline=QuietLevel(crab=2))
    assert catalogue_for({"Crab": one, "Crab Nebula": one}).spelling("Crab Nebula") == "Crab"
    catalogue = catalogue_for({"Crab": one, "Crab Nebula": other})
    assert [catalogue.settings(name) for name in ("Crab", "Crab Nebula")] == [one, other]


@pytest.mark.parametrize(
    ("position", "name"),
    [((329.7169, -30.2256), "J2158.9-3013"), ((359.999, 0.5), "J0000.0+0030")],
)
def test_a_position_gives_a_name(position, name):
    assert position_name(*position) == name


def test_sources_shows_what_will_be_assumed_and_suggests_a_name(tmp_path):
    assert "2010A&A...520A..83H" in flarewatch("sources", "pks", "2155-304").stdout
    (tmp_path / "site.toml").write_text("[targets.Crab]\nbaseline = { crab = 1.1 }")
    shown = flarewatch("sources", "Crab Nebula", "--config", tmp_path / "site.toml").stdout
    assert "1.1 Crab, as configured" in shown
    assert "Mrk 421" in flarewatch("sources", "Mrk 412", status=2).stderr
