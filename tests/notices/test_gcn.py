import json

import pytest
from jsonschema import Draft202012Validator
from msgspec.structs import replace
from referencing import Registry, Resource

from flarewatch.notices import gcn_notice

CREATED = "2027-01-15T08:00:01.000Z"
CORE = "Alert Reporter Event DateTime Localization Statistics Spectral AdditionalInfo"


@pytest.fixture(scope="module")
def validator(shared_data):
    """GCN's core schemas together, allowing no field that they do not define."""
    paths = (shared_data / "gcn-schema").rglob("*.schema.json")
    schemas = {path.name.split(".")[0]: json.loads(path.read_text()) for path in paths}
    registry = [Resource.from_contents(schema) for schema in schemas.values()] @ Registry()
    parts = [{"$ref": schemas[name]["$id"]} for name in CORE.split()]
    return Draft202012Validator({"allOf": parts, "unevaluatedProperties": False}, registry=registry)


@pytest.mark.parametrize("tense", ["current", "archival", "test"])
@pytest.mark.parametrize("kind", ["initial", "update", "end", "retraction"])
def test_notices_are_valid(validator, alert, kind, tense):
    notice = gcn_notice(replace(alert, type=kind), tense, CREATED)
    validator.validate(notice)
    assert notice["alert_tense"] == tense
    assert notice["alert_type"] == {"end": "update"}.get(kind, kind)
    assert ("flux" in notice) == (kind != "retraction")
    assert not validator.is_valid(notice | {"flux_units": "ph/cm2/s"})


@pytest.mark.parametrize(
    "unknown", ["flux", "flux_error", "index", "significance", "false_alarms_per_year", "ra"]
)
def test_what_is_not_known_is_left_out(validator, alert, unknown):
    validator.validate(gcn_notice(replace(alert, **{unknown: None}), "current", CREATED))


def test_values_are_in_gcns_units(alert):
    notice = gcn_notice(alert, "current", CREATED)
    assert notice.pop("additional_info").startswith("FLARE: Mrk 421")
    assert notice == {
        "alert_datetime": CREATED,
        "alert_tense": "current",
        "alert_type": "initial",
        "mission": "FACT",
        "instrument": "Flarewatch",
        "messenger": "EM",
        "event_name": "Mrk 421",
        "id": [alert.episode, alert.id],
        "trigger_time": "2027-01-15T08:00:00.000Z",
        "observation_start": "2027-01-15T07:58:30.000Z",
        "observation_stop": "2027-01-15T08:00:00.000Z",
        "observation_livetime": 90,
        "ra": 166.11,
        "dec": 38.21,
        "trigger_type": "rate",
        "far": pytest.approx(6.338e-10, rel=1e-3, abs=0),  # once in 50 years, in Hz
        "rate_snr": 11.4,
        "rate_duration": 90,
        "flux": 5.65e-11,
        "flux_error": 1.1e-11,
        "flux_unit": "ph/cm2/s",
        "flux_spectral_band": [1e9, pytest.approx(1e12)],
        "flux_spectral_unit": "keV",
        "best_fit_model": "PowerLaw",
        "power_law": {
            "amplitude": pytest.approx(5.65e-11 * 1.2 / 1e9, rel=1e-3, abs=0),
            "pivot_energy": 1e9,
            "alpha": 2.2,
        },
    }


def test_a_blind_find_carries_its_localisation_and_link(validator, alert):
    find = replace(alert, triggers=["field"], position_error=0.03)
    notice = gcn_notice(find, "current", CREATED, "https://example.org/a.html")
    validator.validate(notice)
    assert (notice["ra_dec_error"], notice["containment_probability"]) == (0.03, 0.68)
    assert notice["trigger_type"] == "image"
    assert notice["data_archive_page"] == "https://example.org/a.html"


def test_the_flux_follows_the_threshold_and_the_power_law_is_the_fitted_one(validator, alert):
    fluxes = {"integral_flux": 3e-10, "integral_flux_error": 2e-11, "power_law_flux": 5e-11}
    notice = gcn_notice(replace(alert, threshold_energy=0.3, **fluxes), "current", CREATED)
    validator.validate(notice)
    assert (notice["flux"], notice["flux_spectral_band"][0]) == (3e-10, pytest.approx(3e8))
    assert notice["power_law"]["amplitude"] == pytest.approx(5e-11 * 1.2 / 1e9, rel=1e-3, abs=0)
    assert "flux" not in gcn_notice(replace(alert, flux_upper_limit=1e-10), "current", CREATED)
