"""Stacking the runs of a results folder, and exporting each stack."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from flarewatch.config.targets import catalogue_for
from flarewatch.data.errors import InputError
from flarewatch.data.records import Alert, Run, Window
from flarewatch.io.fluxpoints import episode_label, spectrum, time_label, write_table
from flarewatch.io.observations import Observations, by_target
from flarewatch.io.ogip import write_stack
from flarewatch.io.stacks import Stack
from flarewatch.results import Results, read_records
from flarewatch.workflows.replay_selection import Selection, parse_time


def stack_results(
    folder: Path,
    out: Path,
    by: str,
    targets: Sequence[str],
    since: str | None,
    until: str | None,
    say: Callable[[str], None],
) -> None:
    """One stack for each stream and each "run", "night" or "episode", or for "all" of its data."""
    selection = Selection(catalogue_for({}), targets, since, until)
    start = -math.inf if since is None else parse_time(since)
    stop = math.inf if until is None else parse_time(until)
    runs = [run for run in read_records(folder, Run) if selection.has_target(run.target)]
    if targets and not runs:
        raise InputError(f"{folder}: has no finished run of {' or '.join(targets)}.")
    if not any(run.counts for run in runs):
        raise InputError(
            f"{folder}: has no run with counts to stack. They need an effective area, and "
            "release 0.1.0 did not keep them: run `replay` again."
        )
    stacks = 0
    for target in by_target(Results([], runs, list(read_records(folder, Alert)), {})):
        for name, members, first, last in _groups(target, by):
            if stack := Stack.of(members, max(start, first), min(stop, last)):
                record = stack.record()
                if record.points:
                    write_table(spectrum(record), target.stream, f"{name}_points", out)
                say(f"{target.name}: {_summary(record)}\n  {write_stack(stack, out, name)}")
                stacks += 1
    if not stacks:
        what = "episode" if by == "episode" else "live time"
        raise InputError(f"{folder}: has no {what} of these sources in that time.")


def _groups(target: Observations, by: str) -> Iterator[tuple[str, list[Run], float, float]]:
    """The name, the runs and the interval of each."""
    always = -math.inf, math.inf
    match by:
        case "run":
            for run in target.runs:
                yield f"run_{time_label(run)}", [run], *always
        case "night":
            for night in target.nights:
                yield f"night_{time_label(night.runs[0])}", night.runs, *always
        case "episode":
            for episode in target.flares:
                yield episode_label(episode), target.runs, episode.start, episode.stop
        case _:
            yield "stacked", target.runs, *always


def _summary(record: Window) -> str:
    flux = f"{record.integral_flux:.2e} +- {record.integral_flux_error:.1e}"
    if record.integral_flux_upper_limit is not None:
        flux = f"below {record.integral_flux_upper_limit:.2e} (95%)"
    sigma = "" if record.significance is None else f"{record.significance:.1f} sigma, "
    return (
        f"{record.start[:16]} to {record.stop[:16]}, {record.livetime / 3600:.2f} h, {sigma}"
        f"{flux} cm-2 s-1 above {record.threshold_energy:g} TeV"
        + (" (extrapolated)" if record.extrapolated else "")
    )
