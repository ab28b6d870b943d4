import pytest
from msgspec.structs import fields, replace

from flarewatch.data.records import ChangedEnergies
from flarewatch.notices.wording import describe, facts, headline, rounded, with_error


def test_an_alert_says_which_source_since_when_how_bright_and_how_sure(alert):
    text = describe(alert)
    assert text.startswith("FLARE: Mrk 421 (FACT), 2027-01-15 08:00:00 UTC\n")
    assert "07:58:30 UTC, 90 s before" in text
    assert "5.7 times its quiet rate; 2.5 Crab" in text
    assert "harder than the quiet spectrum (-0.50 +- 0.20)" in text
    assert "once in 50 years" in text
    assert "8.3 sigma above its quiet level" in text
    assert "Caveats" not in text


def test_what_is_not_known_is_left_out(alert):
    unknown = {field.name: None for field in fields(alert) if "None" in str(field.type)}
    unknown |= {"baseline": None, "spectrum": None, "n_off": 0, "background_proof": False}
    bare = facts(replace(alert, **unknown))
    assert bare["Brightness"] == "30 excess events a minute"
    assert "background could fake" in bare["Caveats"]
    assert not {"Spectrum", "Position"} & set(bare)
    assert "None" not in describe(replace(alert, **unknown, livetime=0.0))


def test_a_retraction_repeats_no_measurement(alert):
    retraction = replace(alert, type="retraction", reason="car headlights")
    assert describe(retraction).startswith("RETRACTED")
    assert list(facts(retraction)) == ["Since", "Why"]


def test_a_change_within_its_error_is_not_called_harder(alert):
    assert "no clear change" in facts(replace(alert, index_change=-0.3))["Spectrum"]


def test_names_cannot_start_a_line_or_steer_a_terminal(alert):
    text = describe(replace(alert, target="a\nFLARE: b\x1b[2J", reason="c\r\nd"))
    assert text.count("\n") == describe(alert).count("\n")
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (0.0341, "0.034"), (9.97, "10"), (-7, "-7.0"), (1234, "1,200")]
)
def test_rounded(value, text):
    assert rounded(value) == text


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (7.21e-11, 8e-12, "(7.2 +- 0.8)e-11"),
        (7.21e-11, 8e-13, "(7.21 +- 0.08)e-11"),
        (0.0, 3e-13, "(0.0 +- 3.0)e-13"),
        (7.21e-11, None, "7.2e-11"),
    ],
)
def test_with_error(value, error, text):
    assert with_error(value, error) == text


@pytest.mark.parametrize(
    ("per_year", "text"), [(8.766, "once in 1,000 hours"), (0.0, "less than once in a million")]
)
def test_false_alarms_are_counted_in_observing_time(alert, per_year, text):
    assert text in facts(replace(alert, false_alarms_per_year=per_year))["How sure"]


@pytest.mark.parametrize(
    ("kind", "news", "start", "end"),
    [
        ("initial", "flare", "FLARE:", "UTC"),
        ("initial", "new source", "FLARE:", "new source"),
        ("update", "confirmed", "FLARE UPDATE:", "confirmed"),
        ("update", "brighter", "FLARE UPDATE:", "brightened"),
        ("update", "fainter", "FLARE UPDATE:", "faded"),
        ("update", "night", "FLARE UPDATE:", "summary of the night"),
        ("end", "quiet", "EPISODE ENDED:", "quiet again"),
        ("end", "unobserved", "EPISODE ENDED:", "may still be bright"),
        ("end", "new level", "EPISODE ENDED:", "usual level now"),
    ],
)
def test_the_headline_alone_tells_the_news(alert, kind, news, start, end):
    text = headline(replace(alert, type=kind, news=news))
    assert text.startswith(start) and text.endswith(end)


def test_a_blind_find_gives_its_error_and_counterpart(alert):
    find = replace(alert, triggers=["field"], position_error=0.034)
    assert "search of the field" in facts(find)["Why"]
    assert "within 0.034 deg (68%); no listed TeV source" in facts(find)["Position"]
    assert "M 87 lies there" in facts(replace(find, counterpart="M 87"))["Position"]


def test_fluxes_follow_the_threshold_and_say_what_is_covered(alert):
    fluxes = {"integral_flux": 3e-10, "integral_flux_error": 2e-11, "extrapolated": True}
    text = facts(replace(alert, threshold_energy=0.3, **fluxes))["Brightness"]
    assert text.endswith("rate; (3.0 +- 0.2)e-10 cm-2 s-1 above 300 GeV (extrapolated)")
    covered = replace(alert, covered_energy=2.0, covered_flux=2e-11, covered_flux_error=3e-12)
    assert facts(covered)["Covered"] == "(2.0 +- 0.3)e-11 cm-2 s-1 above 2 TeV"
    limit = facts(replace(alert, flux_upper_limit=8e-11))["Brightness"]
    assert limit.endswith("below 8.0e-11 cm-2 s-1 above 1 TeV")


def test_the_energies_that_changed_and_the_link_are_named(alert):
    changed = ChangedEnergies(e_min=2, e_max=None, factor=3.1)
    text = describe(replace(alert, changed_energies=changed), "https://example.org/a.html")
    assert "gamma rays above 2 TeV gained 3.1 times on the rest" in text
    assert text.endswith("Plots:      https://example.org/a.html")


def test_news_of_fading_does_not_borrow_the_flares_evidence(alert):
    faded = facts(replace(alert, type="update", news="fainter", reason="it has faded"))
    assert faded["How sure"] == "8.3 sigma above its quiet level"
    assert "Why" not in faded
