import gzip
import json
import tracemalloc
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from astropy import units as u
from astropy.table import QTable
from astropy.time import Time
from astropy.utils import iers

from dl3_files import write_run
from flarewatch.config import Config
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import Events, RunStart, StreamKey
from flarewatch.io.readers import read_columns, read_messages
from flarewatch.io.readers.events import events_from_table
from flarewatch.io.readers.paths import find_files
from flarewatch.io.readers.streams import Streams
from flarewatch.io.readers.tables import table_pieces
from flarewatch.io.readers.timeline import in_time_order
from reading import events_by_stream, only_events, read

T0 = 1768510800.0  # 2026-01-15T21:00:00Z
CLEAN = "time,energy,region,size\n1768510800.5,0.5,on,1200.5\n1768510801.25,2.25,off,80\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="events.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


SPELLINGS = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "german.csv": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "grouped.csv": CLEAN.replace("1200.5", '"1,200.5"'),
    "padded.csv": CLEAN.replace(",", " , "),
    "titled.csv": "Night of 15 January,,,\n,,,\n# by the shift crew\n" + CLEAN + ",,,\n \n# end",
    "savetxt.txt": "# " + CLEAN.replace(",", " "),
    "aligned.txt": " " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "fixed-width.csv": CLEAN.replace(",on,", ", on\0\0,"),
    "summed.csv": CLEAN + "Total,2.75,,1280.5\n",
    "array.json": '[\n{"time": 1768510800.5, "energy": 0.5, "size": 1200.5},\n'
    '{"time": 1768510801.25, "energy": 2.25, "size": 80, "region": "off"}]',
    "indented.json": json.dumps(
        [
            {"time": 1768510800.5, "energy": 0.5, "size": 1200.5},
            {"time": 1768510801.25, "energy": 2.25, "size": 80, "region": "off"},
        ],
        indent=2,
    ),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "pandas.csv": ",Time,ENERGY,Region,Size\n0,1768510800.5,.5,ON,1200.5\n"
    "1,1768510801.25,2.25,Off,80",
    "units.csv": "time (ms),Energy [GeV],region,size\n1768510800500,500,,1200.5\n"
    "1768510801250,2250,off_2,80",
    "unit-row.csv": "time,energy,region,size\ns,GeV,-,p.e.\n1768510800.5,500,on,1200.5\n"
    "1768510801.25,2250,off,80",
    "iso.csv": CLEAN.replace("1768510800.5", "2026-01-15 21:00:00.5").replace(
        "1768510801.25", "2026-01-15T22:00:01.250+01:00"
    ),
    "unused.csv": b"time,energy,region,size,note\n1768510800.5,0.5,on,1200.5,NaN\n"
    b'1768510801.25,2.25,off,80,"caf\xe9,\nclouds"',
    "mixed.jsonl": '{"time": 1768510800.5, "energy": 0.5, "size": 1200.5, "note": NaN}\n\n'
    '{"time": "2026-01-15T21:00:01.25Z", "energy": 2.25, "size": 80, "region": "off"}',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_table_reads_the_same_however_it_was_saved(saved, name):
    events = only_events(saved(SPELLINGS[name], name), features=["size"])
    assert events.stream == StreamKey("unknown", "unknown")
    assert list(events.time) == [T0 + 0.5, T0 + 1.25]
    assert list(only_events(saved(SPELLINGS[name], name)).energy) == [0.5, 2.25]
    assert list(events.on) == [True, False]
    assert list(events.features["size"]) == [1200.5, 80]


REFUSALS = [
    ("", "is empty"),
    ("time,energy\n", "no row of column names with events"),
    (CLEAN.encode("utf-16"), "UTF-8"),
    (CLEAN + "1768510802,1", "has 2 fields"),
    (CLEAN.replace("2.25", "about 2"), "column 'energy' holds 'about 2'"),
    ("time;energy\n1768510800;1,234", "holds '1,234'"),
    ("time,energy\n01/02/2026 21:00,1", "holds '01/02/2026 21:00'.*year first"),
    ("time,energy\n13/01/2026 21:00,1\n01/14/2026 21:00,1", "holds '01/14/2026 21:00'.*order"),
    ("time,energy\n15/01/26 21:00,1", 'date_order = "dmy" or "ymd"'),
    ("time,energy\n21:00:05,1", "holds '21:00:05', which is not a time"),
    ("time,energy\n15 Jan 2026 21:00:05 CST,1", "is not a time"),
    ("time,energy\n46037.875,1", "2026-01-15 as a spreadsheet's.* or 1984-12-03 as MJD"),
    ("time,energy\n61055.875,1", '2026-01-15 as MJD .set time_format = "mjd"'),
    ("time,energy\n1768510800500,1", 'time_format = "unix_ms"'),
    ("time,energy\n12.5,1", "Unix seconds or ISO 8601"),
    ("time,energy\n1768510800,700", 'energy_unit = "GeV"'),
    ("time,energy [erg]\n1768510800,1", "is in 'erg'"),
    ("when,energy\n1768510800,1", "no time column.*'when', 'energy'"),
    ("time,size\n1768510800,1", "no energy column"),
    ("time,energy,energy\n1768510800,1,2", "could each be energy"),
    (CLEAN.replace("off", "1"), "Write on or off"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSALS)
def test_an_unusable_table_is_refused_with_its_name_and_the_cause(saved, content, cause):
    with pytest.raises(InputError, match=rf"events\.csv: .*{cause}"):
        read(saved(content))


@pytest.mark.parametrize("name", ["a.parquet", "a.hdf5", "a.jsonl", "a.csv.gz", "a.fits", "a.xlsx"])
def test_a_file_in_another_format_is_refused(saved, name):
    with pytest.raises(InputError, match=name):
        read(saved(CLEAN, name))


def test_the_energy_column_does_not_matter_to_a_model(saved):
    events = only_events(saved(f"time,energy,size\n{T0},700,90\n{T0},high,80"), features=["size"])
    assert (len(events), events.energy) == (2, None)


def test_times_in_32_bits_are_refused(tmp_path):
    pq.write_table(pa.table({"time": np.float32([T0]), "energy": [1.0]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="32-bit"):
        read(tmp_path / "a.parquet")


def test_a_missing_feature_or_mapped_column_is_named(saved):
    with pytest.raises(InputError, match="lacks the model's features 'width'"):
        read(saved(CLEAN), features=["size", "width"])
    with pytest.raises(InputError, match="has no column 'score'"):
        read(saved(CLEAN), columns={"gammaness": "score"})


def test_the_column_mapping_sets_names_units_and_the_time_scale(saved):
    columns = {"time": "MJD", "time_format": "mjd", "time_scale": "tt", "default_target": "M 87"}
    columns |= {"energy": "E", "energy_unit": "GeV", "zenith": "zd", "zenith_unit": "rad"}
    columns |= {"features": {"size": "intensity"}}
    path = saved("mjd,E,zd,intensity\n61055.875,700,0.5,90")
    events = only_events(path, features=["size"], columns=columns)
    assert events.stream.target == "M 87"
    assert events.time[0] == pytest.approx(T0 - 69.184, abs=1e-3, rel=0)
    assert events.zenith[0] == pytest.approx(28.6479)
    assert only_events(path, columns=columns).energy[0] == pytest.approx(0.7)
    assert events.features["size"][0] == 90


@pytest.mark.parametrize("form", ["isot", "mjd"])
def test_ecsv_brings_its_own_units_and_time_scale(tmp_path, form):
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        time = Time([T0, T0 + 1], format="unix").tt
    time.format = form
    columns = {"time": time, "energy": [500, 700] * u.GeV, "target": ["Mrk 421"] * 2}
    QTable(columns).write(tmp_path / "events.ecsv")
    events = only_events(tmp_path / "events.ecsv")
    assert events.stream.target == "Mrk 421"
    assert events.time == pytest.approx([T0, T0 + 1], abs=1e-3, rel=0)
    assert events.energy == pytest.approx([0.5, 0.7])


def test_spellings_of_a_name_are_one_stream_under_the_commonest(saved):
    names = ["mrk421", "Mrk 421", " Mrk 421", "Mrk 501", ""]
    path = saved("time,energy,target\n" + "".join(f"{T0},1,{name}\n" for name in names))
    counts = {key.target: len(events) for key, events in events_by_stream(read(path)).items()}
    assert counts == {"Mrk 421": 3, "Mrk 501": 1, "unknown": 1}


def random_table(n, seed=0):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            "time": T0 + np.sort(rng.uniform(0, 3600, n)),
            "energy": rng.uniform(0.1, 5, n),
            "target": pa.array(["A", "B", "C"]).take(rng.integers(3, size=n)),
            "event_id": np.arange(n),
        }
    )


@pytest.mark.parametrize("layout", ["sorted", "jittered", "shuffled", "interleaved files", "csv"])
def test_rows_come_out_in_time_order_whatever_their_order_in_the_files(tmp_path, layout):
    n, rng = 300_000, np.random.default_rng(1)
    table = random_table(n)
    spread = {"sorted": 0, "jittered": 300, "interleaved files": 0}.get(layout, 10 * n)
    rows = np.argsort(np.arange(n) + rng.normal(0, spread, n))
    parts = 7 if layout == "interleaved files" else 1
    for part in range(parts):
        chosen = table.take(rows[part::parts])
        if layout == "csv":
            pyarrow.csv.write_csv(chosen, tmp_path / "events.csv")
        else:
            pq.write_table(chosen, tmp_path / f"{part}.parquet", row_group_size=20_000)
    streams = events_by_stream(read(tmp_path))
    assert sum(map(len, streams.values())) == n
    for stream, events in streams.items():
        expected = table.filter(np.array(table["target"]) == stream.target)
        assert np.array_equal(events.time, expected["time"])
        by_id = events[np.argsort(events.event_id)]  # equal times may come in either order
        for name in ("time", "energy", "event_id"):
            assert np.array_equal(getattr(by_id, name), expected[name])


def test_a_shuffled_file_ten_times_the_size_needs_little_more_memory(tmp_path):
    def peak(n):
        shuffled = random_table(n).take(np.random.default_rng(0).permutation(n))
        pq.write_table(shuffled, tmp_path / "events.parquet")
        tracemalloc.start()
        assert sum(map(len, read_messages([tmp_path], Config()))) == n
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(3_000_000) < 1.5 * peak(300_000)


def test_a_json_key_may_first_appear_late_in_the_file(saved):
    lines = [json.dumps({"time": T0 + n, "energy": 1, "note": "x" * 1000}) for n in range(9000)]
    lines.append(json.dumps({"time": T0 - 1, "energy": 1, "region": "off", "zenith": 20}))
    events = only_events(saved("\n".join(lines), "events.jsonl"))
    assert (events.on.sum(), events.zenith[0], np.isnan(events.zenith).sum()) == (9000, 20, 9000)


@pytest.mark.parametrize("between", ["\n", ",\n"])
def test_json_objects_over_several_lines_may_span_blocks(saved, monkeypatch, between):
    monkeypatch.setattr("flarewatch.io.readers.formats.text.BLOCK_BYTES", 100)
    objects = [json.dumps({"time": T0 + n, "energy": 1, "note": "{"}, indent=1) for n in range(30)]
    events = only_events(saved(between.join(objects), "events.json"))
    assert list(events.time - T0) == list(range(30))
    for broken in 10, 29:
        text = between.join(each[: -1 if n == broken else None] for n, each in enumerate(objects))
        with pytest.raises(InputError, match=f"{T0 + broken}.* is not a whole JSON object"):
            read(saved(text, "events.json"))


def test_earlier_results_in_a_folder_are_not_taken_for_data(tmp_path, saved):
    (tmp_path / "fluxpoints").mkdir()
    for name in ("events.csv", "windows.jsonl", "fluxpoints/curve.fits", ".hidden.csv"):
        saved(CLEAN + "\n" * len(name), name)
    assert len(only_events(tmp_path)) == 2


def test_a_copy_of_a_table_counts_once(saved):
    assert len(only_events(saved(CLEAN), saved(CLEAN, "copy.csv"), saved(CLEAN))) == 2


def test_tables_and_dl3_runs_of_one_stream_are_merged_in_time(tmp_path, saved):
    run = write_run(tmp_path / "run.fits")
    middle = read(run)[0].start
    rows = "".join(f"{middle + hours * 3600},1,MAGIC,CrabNebula\n" for hours in (2, -2))
    messages = read(saved("time,energy,telescope,target\n" + rows), run)
    kinds = [len(m) if isinstance(m, Events) else type(m).__name__ for m in messages]
    assert kinds == [1, "RunStart", 99, "RunStop", 1]


def test_identifiers_and_times_do_not_depend_on_the_batch():
    ids = ["a-1", "12", None, "a-2", "a-1", "12.0", "1.23457E+11"]
    times = ["1768510800", "2026-01-15T21:00:00Z", None, "2016-12-31T23:59:60.5", "0", "", "1e9"]
    table = pa.table({"time": times, "event_id": ids})
    (whole,) = events_from_table(table)
    singly = [events_from_table(table.slice(n, 1))[0] for n in range(len(ids))]
    first, twelve, none, second, again, also_twelve, rounded = whole.event_id
    assert (again, twelve, also_twelve, none, rounded) == (first, 12, 12, -1, -1)
    assert 0 <= first != second >= 0
    assert [events.event_id[0] for events in singly] == list(whole.event_id)
    expected = [T0, T0, np.nan, 1483228799.999999, 0, np.nan, 1e9]
    np.testing.assert_allclose(whole.time, expected, rtol=0, atol=1e-6)
    np.testing.assert_array_equal([events.time[0] for events in singly], whole.time)


def test_whole_columns_keep_their_names_beside_the_standard_ones(saved):
    first = saved("True E,ZdPointing,Size,note,only here\n700,20,90,ok,1\n800,30,n/a,ok,1")
    second = saved("true e,zdpointing,size,note\n900,40,70,late", "more.csv")
    config = Config(columns=Columns(zenith="ZdPointing"))
    columns = read_columns([first, second], config)
    assert set(columns) == {"zenith", "True E", "ZdPointing", "Size", "note"}
    assert list(columns["zenith"]) == [20, 30, 40]
    assert list(columns["note"]) == ["ok", "ok", "late"]
    np.testing.assert_array_equal(columns["Size"], [90, np.nan, 70])
    assert list(read_columns([first], config, ["true_e"])["true_e"]) == [700, 800]


def test_regions_survive_a_table_that_has_none(saved):
    tables = [saved("size,width\n70,1", "plain.csv"), saved(CLEAN)]
    assert list(read_columns(tables, Config())["region"]) == ["on", "on", "off"]


def test_a_slip_in_a_column_of_numbers_does_not_turn_it_into_text(saved):
    with pytest.raises(InputError, match="column 'size' holds '9O'"):
        read_columns([saved("size,width\n80,1\n9O,2\n70,3")], Config())


def test_a_long_csv_is_never_cut_inside_a_quoted_cell(saved):
    note = '"' + "clouds,\n" * 100 + '"'
    rows = "".join(f"{T0 + n},1,{note}\r\n" for n in range(15_000))
    events = only_events(saved("time,energy,note\r\n" + rows))
    assert np.array_equal(events.time, T0 + np.arange(15_000))


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("ra,dec", "270,-45"),
        ("RA [deg],Dec [deg]", "-90,-45"),
        ("reco_ra (rad),reco_dec (rad)", "4.71238898,-0.78539816"),
        ("Right Ascension [h],Declination", "18,-45"),
    ],
)
def test_directions_are_read_in_degrees(saved, headings, cells):
    events = only_events(saved(f"time,energy,{headings}\n{T0},1,{cells}\n{T0 + 1},1,-999,"))
    np.testing.assert_allclose([events.ra, events.dec], [[270, np.nan], [-45, np.nan]])


def test_a_table_with_regions_keeps_them_beside_one_with_directions(saved):
    cut = saved(f"time,energy,target,region,ra,dec\n{T0},1,A,off,05h34m,22d", "cut.csv")
    streams = events_by_stream(read(cut, saved(f"time,energy,target,ra,dec\n{T0},1,B,83,22")))
    a, b = (streams[StreamKey(target=name)] for name in "AB")
    assert (a.ra, list(a.on), list(b.ra), list(b.dec)) == (None, [False], [83], [22])


def test_each_row_of_a_message_goes_by_its_own_region_or_direction():
    rows = {"time": [1.0, 2, 3], "region": ["off", None, None], "ra": [83.0, 84, None]}
    cut, directed = events_from_table(pa.table(rows | {"dec": [22.0, 23, None]}))
    assert (list(cut.time), list(cut.on), cut.ra) == ([1, 3], [False, True], None)
    assert (list(directed.time), list(directed.ra), list(directed.dec)) == ([2], [84], [23])


def test_a_model_is_never_passed_over_for_the_energy_column(saved):
    with pytest.raises(InputError, match="lacks the model's features 'length', 'width'"):
        read(saved(CLEAN), features=["length", "width"])


@pytest.mark.parametrize(
    ("written", "columns"),
    [
        ("15/01/2026 21:00:07.25", {}),
        ("1/15/2026 9:00:07.25 PM", {}),
        ("1/15/26 21:00:07.25", {}),
        ("15.01.2026, 21:00:07,25", {}),
        ("15 Jan 2026 21:00:07.25", {}),
        ("15-Jan-2026 21:00:07.25 UTC", {}),
        ("Thursday, January 15, 2026 22:00:07.25 GMT+0100", {}),
        ("2026/01/15 21:00:07.25", {}),
        ("20260115T210007.25", {}),
        ("15.01.26 21:00:07.25", {"date_order": "dmy"}),
        ("46037.875083912", {"time_format": "spreadsheet"}),
    ],
)
def test_a_date_is_read_however_it_is_spelled(saved, written, columns):
    events = only_events(saved(f'time,energy\n"{written}",1\n,1'), columns=columns)
    np.testing.assert_allclose(events.time, [T0 + 7.25, np.nan], rtol=0, atol=1e-4)


def test_one_date_anywhere_in_a_file_settles_the_order_of_all(saved):
    rows = f"01/02/2026 21:00,1,{'x' * 1000}\n" * 9000 + "2026/02/03 21:00,1,\n13/02/2026 21:00,1,"
    events = only_events(saved("time,energy,note\n" + rows))
    assert list(np.unique(events.time - T0) / 86400) == [17, 19, 29]


def test_each_stretch_at_one_pointing_is_a_run(tmp_path):
    time = np.r_[0:200, 1000:1100]
    dec = np.where(time < 100, 22.5, 21.5) + np.where(time % 2, 0.002, -0.002)
    columns = {"time": T0 + time, "energy": time * 0 + 1, "ra": time * 0, "dec": dec}
    table = pa.table(columns | {"RA_PNT": np.where(time % 2, 359.998, 0.004), "DEC_PNT": dec})
    for part in range(3):
        pq.write_table(table.take(np.arange(part, 300, 3)[::-1]), tmp_path / f"{part}.parquet")
    runs = [m for m in read(tmp_path) if isinstance(m, RunStart)]
    found = [(run.start - T0, run.pointing_ra, run.pointing_dec) for run in runs]
    expected = [(0, 0.001, 22.5), (100, 0.001, 21.5), (1000, 0.001, 21.5)]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_nothing_of_a_skipped_table_goes_out(saved):
    rows = "".join(f"{T0 + n},1\n" for n in range(400_000))
    paths = saved(CLEAN), saved("", "empty.csv"), saved(f"time,energy\n{rows}{T0},high", "bad.csv")
    skipped = []
    with ExitStack() as resources:
        files = find_files(paths, skipped.append)
        pieces = table_pieces(files, Config(), (), Streams(), resources, skipped.append)
        assert [len(events) for events in in_time_order(pieces)] == [2]
    assert ["empty.csv" in str(skipped[0]), "bad.csv" in str(skipped[1])] == [True, True]


def test_directions_in_radians_need_their_unit(saved, tmp_path):
    with pytest.raises(InputError, match='direction_unit = "rad"'):
        read(saved("time,energy,ra,dec\n" + f"{T0},1,1.46,0.38\n" * 50))
    columns = {"time": [T0], "energy": [500] * u.GeV, "ra": [1.5] * u.rad, "dec": [0.5] * u.rad}
    QTable(columns).write(tmp_path / "astropy.parquet")
    events = only_events(tmp_path / "astropy.parquet")
    assert [*events.energy, *events.ra, *events.dec] == pytest.approx([0.5, 85.9437, 28.6479])
