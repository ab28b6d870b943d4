import re

import pytest
from msgspec.structs import replace

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import Status, unix_time
from flarewatch.notices.wording import episode_path
from flarewatch.report.live import LivePages
from flarewatch.report.reading import ResultsReader
from flarewatch.report.site import source_path
from made_up import DAY, alert, append, night, sky_map
from pages import Page

STREAM = StreamKey("FACT", "Mrk 421")


def status(state):
    counts = {"accepted": 1, "dropped": {}, "evidence": None, "evidence_threshold": 15}
    return {STREAM: Status(state=state, reason=None, clock=0, in_run=True, **counts)}


def page(live, path="", state="quiet"):
    content, kind = live.get(path, status(state))
    assert kind.startswith("text/html")
    return Page(content)


@pytest.fixture
def output(tmp_path):
    for day in range(4):
        append(tmp_path / f"2026-01-{15 + day}", night(day))
    return tmp_path


def test_before_the_first_record(tmp_path):
    assert "Not observing" in Page(LivePages(tmp_path / "absent").get("")[0]).text


@pytest.mark.parametrize(
    ("state", "colour"),
    [("quiet", "quiet"), ("not observing", "idle"), ("degraded", "unsure"), ("learning", "unsure")],
)
def test_quiet_idle_and_degraded_look_different(output, state, colour):
    assert page(LivePages(output), state=state).colours[0] == colour


def test_an_alert_shows_at_once_and_its_plots_follow(output):
    live, new = LivePages(output), alert(4)
    assert "Night of 2026-01-18" in page(live).text
    assert live.get(episode_path(new)) is None

    tonight = append(output / "2026-01-19", [new, sky_map(4, episode=new.episode, alert=new.id)])
    assert "Mrk 421 (FACT) is in a flare" in page(live).text
    assert episode_path(new) in page(live).links
    early = page(live, episode_path(new))
    assert "How sure" in early.text
    assert [re.search("_([a-z]+)-", name)[1] for name in early.images] == ["map", "theta", "nights"]

    first, second = night(4, 4.0, closed=False, episode=new.episode)
    append(tonight, [first])
    curve, *others = page(live, episode_path(new)).images
    assert len(others) == 3
    append(tonight, [second])
    assert page(live, episode_path(new)).images[0] != curve
    content, kind = LivePages(output).get(curve)  # Another process, and newer data.
    assert (content[:4], kind) == (b"\x89PNG", "image/png")


@pytest.mark.parametrize(
    ("episode", "later", "key", "red"),
    [
        ("episode/1", 600, STREAM, True),
        (None, -5, STREAM, True),  # The status has yet to catch up.
        (None, 600, STREAM, False),
        (None, 600, StreamKey("FACT", "Other"), True),
        (None, 2 * DAY, StreamKey("FACT", "Other"), False),
    ],
)
def test_an_episode_that_the_engine_has_dropped_is_over(output, episode, later, key, red):
    append(output / "2026-01-19", [new := alert(4)])
    now = replace(status("quiet")[STREAM], episode=episode, clock=unix_time(new.time) + later)
    assert (b"is in a flare" in LivePages(output).get("", {key: now})[0]) == red


def test_every_link_leads_to_a_page(output):
    live, seen, waiting = LivePages(output), set(), {""}
    while waiting:
        seen.add(path := waiting.pop())
        waiting |= {link.removeprefix("./") for link in page(live, path).links} - seen
    assert len(seen) == 2 + 1 + 4


@pytest.mark.parametrize(
    "path", ["2026-01-15/runs.jsonl", "../x.html", "/etc/passwd", "index_../../x.png", "_", "\0"]
)
def test_no_path_reaches_a_file(output, path):
    assert LivePages(output).get(path) is None


def test_old_nights_keep_no_windows_in_memory_but_can_be_drawn(output):
    reader = ResultsReader(output)
    reader.update()
    nights = reader.streams[STREAM].nights
    assert [len(night.windows) for night in nights] == [0, 0, 2, 2]
    assert [len(reader.whole(night).windows) for night in nights] == [2] * 4


def test_a_night_that_is_published_again_counts_once(output):
    again = replace(night(1, 2.0)[-1], id="with a late file")
    append(output / "2026-01-16", [again])
    reader = ResultsReader(output)
    reader.update()
    assert [night.flux_crab for night in reader.streams[STREAM].night_records] == [1, 2, 1, 1]


def test_files_that_grow_shrink_and_vanish(output):
    reader, runs = ResultsReader(output), output / "2026-01-18" / "runs.jsonl"
    line = runs.read_bytes()
    for content, count in ((line[:50], 3), (line, 4), (b"", 3)):
        runs.write_bytes(content)
        reader.update()
        assert len(reader.streams[STREAM].runs) == count
    (output / "2026-01-15" / "windows.jsonl").unlink()
    reader.update()
    assert len(reader.streams[STREAM].nights) == 3


def test_a_night_whose_windows_were_deleted_is_drawn_from_its_runs(output):
    (output / "2026-01-15" / "windows.jsonl").write_bytes(b"")
    live = LivePages(output)
    oldest = page(live, source_path("Mrk 421")).links[-1]
    [picture] = page(live, oldest).images
    assert "20260115" in picture and live.get(picture)[0].startswith(b"\x89PNG")
