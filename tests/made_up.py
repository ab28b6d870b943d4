"""Result records written by hand, for testing the pages without running the engine."""

import msgspec
import numpy as np
from msgspec.structs import replace

from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.records import (
    RECORD_KINDS,
    BaselineRecord,
    Night,
    Run,
    SkyMap,
    ThetaSquared,
    Window,
    iso_time,
)
from flarewatch.notices.example import example_alert
from nights import T0

DAY = 86400
QUIET = BaselineRecord(origin="catalogue", flux=CRAB_FLUX, index=2.6, rate=0.1)


def measured(kind, start, length, crab=1.0, target="Mrk 421", telescope="FACT", **fields):
    """At 0.1 excess events a second for each Crab, over as much background."""
    n_on, n_off = round(0.1 * length * (1 + crab)), round(0.5 * length)
    flux = {"flux": crab * CRAB_FLUX, "flux_error": 0.1 * CRAB_FLUX, "flux_crab": crab}
    defaults = {"state": "quiet", "evidence": 1.0, "baseline": QUIET, "significance": 10 * crab}
    return kind(
        id=f"{telescope}-{target}-{kind.__name__}-{start}",
        telescope=telescope,
        target=target,
        start=iso_time(start),
        stop=iso_time(start + length),
        livetime=length,
        livetime_estimated=False,
        n_on=n_on,
        n_off=n_off,
        alpha=0.2,
        excess=n_on - 0.2 * n_off,
        **flux | defaults | fields,
    )


def night(day, crab=1.0, closed=True, **fields):
    """Two windows of 10 minutes, and once the night is closed its run and its own record."""
    start = T0 + day * DAY
    records = [measured(Window, start + offset, 600, crab, **fields) for offset in (0, 600)]
    if closed:
        records.append(measured(Run, start, 1200, crab, run=day, **fields))
        date = iso_time(start)[:10]
        records.append(measured(Night, start, 1200, crab, run=None, night=date, **fields))
    return records


def alert(day, seconds=100, episode="episode/1", **fields):
    made = example_alert(T0 + day * DAY + seconds)
    ours = {"id": f"{episode}-{day}-{seconds}", "target": "Mrk 421", "telescope": "FACT"}
    return replace(made, episode=episode, **ours | fields)


def sky_map(day, target="Mrk 421", east=0.5, north=0.25, **fields):
    """With one bright pixel, where its source lies."""
    significance = np.zeros((9, 9))
    significance[4 + round(north / 0.25), 4 + round(east / 0.25)] = 12
    source = ThetaSquared(
        target=target,
        ra=east,
        dec=north,
        step=0.01,
        counts=[40, 9, 4],
        background=[5] * 3,
        cut=0.01,
    )
    start, stop = iso_time(T0 + day * DAY), iso_time(T0 + day * DAY + 100)
    return SkyMap(
        id=f"map-{day}",
        telescope="FACT",
        target="Mrk 421",
        start=start,
        stop=stop,
        ra=0,
        dec=0,
        pixel=0.25,
        radius=0.1,
        significance=significance.tolist(),
        sources=[source],
        **fields,
    )


def append(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, name in RECORD_KINDS.items():
        with (folder / f"{name}.jsonl").open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(r for r in records if type(r) is kind))
    return folder
