"""`flarewatch demo`, `flarewatch report` and the live pages, on small and large results."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from markdown_table import print_table

from flarewatch.data.records import RECORD_KINDS, iso_time, unix_time
from flarewatch.report.live import LivePages

TIMES = ("start", "stop", "time", "onset", "since")
IDS = ("id", "episode", "alert")
YEARS, SOURCES, SOURCES_A_NIGHT = 3, 1000, 10


def measure(*arguments, **environment):
    process = subprocess.Popen(
        [sys.executable, "-m", "flarewatch", *arguments],
        stdout=subprocess.DEVNULL,
        env=os.environ | environment,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1024:.0f}"


def records_of(demo, evening):
    """Those of the demo's target in one night, by file."""
    found = {}
    for name in (f"{kind}.jsonl" for kind in RECORD_KINDS.values()):
        records = [json.loads(line) for line in (demo / name).read_text().splitlines()]
        found[name] = [
            record
            for record in records
            if record["target"] == "Toy blazar"
            and iso_time(unix_time(record.get("stop") or record["time"]) - 43200)[:10] == evening
        ]
    return found


def append(folder, night, days, target="Toy blazar"):
    """The same results so many days later, of any source."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, records in night.items():
        with (folder / name).open("a") as file:
            for r in records:
                new = {k: iso_time(unix_time(r[k]) + days * 86400) for k in TIMES if r.get(k)}
                new |= {key: f"{r[key]}-{days}-{target}" for key in IDS if r.get(key)}
                new |= {"night": new["start"][:10]} if "night" in r else {}
                print(json.dumps(r | new | {"target": target}), file=file)


def live_rows(output, quiet, flare):
    """The daemon's folders. The windows of old nights are never read, and so are not written."""
    nights = 365 * YEARS
    for day in range(nights):
        night = quiet if day >= nights - 2 else quiet | {"windows.jsonl": [], "maps.jsonl": []}
        folder = output / iso_time(unix_time(quiet["runs.jsonl"][0]["start"]) + day * 86400)[:10]
        for number in range(day * SOURCES_A_NIGHT, (day + 1) * SOURCES_A_NIGHT):
            append(folder, night, day, f"Source {number % SOURCES}")
    pages = LivePages(output)
    for label in ("first request", "nothing new", "a new flare"):
        if label == "a new flare":
            append(folder, flare, nights, "Source 0")
        started = time.process_time()
        pages.get("")
        size = f"{YEARS} years, {SOURCES:,} sources"
        yield f"Live page, {size}: {label}", f"{time.process_time() - started:.2f}", ""


def rows(scratch):
    demo = scratch / "demo"
    for cache in ("cold", "warm"):
        timing = measure("demo", "--out", demo, NUMBA_CACHE_DIR=str(scratch / "numba"))
        yield f"`demo`, {cache} numba cache", *timing
    quiet, flare = records_of(demo, "2026-01-13"), records_of(demo, "2026-01-15")
    for nights in (1, 100):
        folder = scratch / str(nights)
        for day in range(nights):
            append(folder, flare, day)
        windows = nights * len(flare["windows.jsonl"])
        name = f"`report`, {nights} x the demo's flare night, {windows:,} windows"
        yield name, *measure("report", folder)
    yield "The same again", *measure("report", folder)
    yield from live_rows(scratch / "output", quiet, flare)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Case", "CPU (s)", "Peak memory (MB)"]
        print_table("Demo and report", header, rows(Path(scratch)))


if __name__ == "__main__":
    main()
