"""`flarewatch demo`, and `flarewatch report` on 1, 10 and 100 nights, each as a whole process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from markdown_table import print_table

from flarewatch.data.records import RECORD_KINDS, iso_time, unix_time

TIMES = ("start", "stop", "time", "onset", "since")
IDS = ("id", "episode")


def measure(*arguments, **environment):
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "flarewatch", *arguments],
        stdout=subprocess.DEVNULL,
        env=os.environ | environment,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{wall:.1f}", f"{cpu:.1f}", f"{usage.ru_maxrss / 1024:.0f}"


def repeat(night, folder, nights):
    """The same results on so many days in a row."""
    folder.mkdir()
    for name in (f"{kind}.jsonl" for kind in RECORD_KINDS.values()):
        records = [json.loads(line) for line in (night / name).read_text().splitlines()]
        with (folder / name).open("w") as file:
            for day in range(nights):
                for r in records:
                    later = {k: iso_time(unix_time(r[k]) + day * 86400) for k in TIMES if r.get(k)}
                    renamed = {key: f"{r[key]}-{day}" for key in IDS if r[key]}
                    print(json.dumps(r | later | renamed), file=file)
    return folder


def rows(scratch):
    demo = scratch / "demo"
    for cache in ("cold", "warm"):
        timing = measure("demo", "--out", demo, NUMBA_CACHE_DIR=str(scratch / "numba"))
        yield f"`demo`, {cache} numba cache", *timing
    windows = len((demo / "windows.jsonl").read_text().splitlines())
    for nights in (1, 10, 100):
        timing = measure("report", repeat(demo, scratch / str(nights), nights))
        yield f"`report`, {nights} x the demo's night, {nights * windows:,} windows", *timing


def main():
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Command", "Wall (s)", "CPU (s)", "Peak memory (MB)"]
        print_table("Demo and report", header, rows(Path(scratch)))


if __name__ == "__main__":
    main()
