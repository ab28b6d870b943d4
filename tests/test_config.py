import pytest

from flarewatch.config import load_config
from flarewatch.data.errors import InputError


def load(tmp_path, text):
    path = tmp_path / "flarewatch.toml"
    path.write_text(text, encoding="utf-8")
    return load_config(path)


def test_paths_start_at_the_file_and_target_names_are_matched_loosely(tmp_path):
    config = load(tmp_path, '\ufeffmodel = "a.csea"\n[targets."Mrk 421"]\nbaseline = {rate = 0.01}')
    assert config.model == tmp_path / "a.csea" and config.windows.length == 600
    assert config.target("MRK421").baseline.rate == 0.01
    assert config.target("Mrk 501").baseline is None


def test_letter_case_of_choices_and_quotes_around_numbers_do_not_matter(tmp_path):
    clean = '[windows]\nlength = 300\n[columns]\nenergy_unit = "GeV"\ntime_scale = "tt"'
    typed = '[windows]\nlength = "300"\n[columns]\nenergy_unit = "gev"\ntime_scale = "TT"'
    assert load(tmp_path, typed) == load(tmp_path, clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[windows]\nlenght = 5", "lenght"),
        ("[windows]\nstep = 900", "step must not exceed length"),
        ("[windows]\nstep = nan", "step"),
        ("[windows]\nlength = 86400\nstep = 1", "at most 1440"),
        ('[windows]\nmethod = "magic"', "'magic', not one of contributions, likelihood"),
        ("[detection]\ntolerance = 0.2", "tolerance"),
        ("[targets.x]\nbaseline = {flux = 1.5}", "flux"),
        ("[targets.x]\nbaseline = {flux = 1e-12, rate = 1}", "exactly one"),
        ('[targets."Mrk 421"]\nmute = true\n[targets.mrk421]\nmute = false', "same target"),
        ("model = 3", "model"),
        ("[windows", "line 1|end of document"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"flarewatch.toml.*({cause})"):
        load(tmp_path, text)
