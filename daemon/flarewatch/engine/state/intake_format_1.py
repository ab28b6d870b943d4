"""The migration of the intake's state from format 1."""

import math
from typing import Any

import numpy as np

from flarewatch.data.messages import Events, RunStart, StreamKey
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.intake import Intake, observation, sequence, slices
from flarewatch.engine.intake.selection import CUTS
from flarewatch.engine.state.codec import Codec
from flarewatch.engine.state.intake import State, save

OBSERVATION = "observation 0"


def from_format_1(stream: dict[str, Any], key: StreamKey, codec: Codec) -> State:
    """Format 1 had one observation, and no account of the time before it."""
    old, intake = stream["timeline"], Intake()
    sequences, slicer = intake.sequences, intake.slicer
    detector = old["watch"]["detector"]
    slicer.conditions = codec.convert(old["conditions"], Conditions | None)
    slicer.dropped.total.update(old["dropped"]["total"])
    slicer.dropped.since_last_run.update(old["dropped"]["since_last_run"])
    slicer.accepted, slicer.zenith = old["accepted"], old["zenith"]
    slicer.sliced_until, slicer.problem = old["sliced_until"], stream["last_unusable"]
    slicer.livetime.first_event = 0.0
    # Only a run's promise could set this flag without an OFF event.
    slicer.livetime.has_off = detector["has_off_events"] and _has_off_counts(detector)
    sequences.now = stream["clock"]["now"]
    intake.unread = codec.convert(stream["clock"]["held"], Events | None)

    times = codec.convert(stream["recent_ids"]["times"], np.ndarray)
    if len(times):
        ids = codec.convert(stream["recent_ids"]["ids"], np.ndarray)
        sequences.recent.add(times, ids, np.zeros(len(ids), dtype=np.int16), in_order=False)
    if old["observation"] is not None or old["open"]:
        _open_observation(intake, old, key, detector["position"], codec)
    blocks = [block["start"] for block in old["watch"]["windows"]["blocks"].values()]
    start = min([*blocks, old["observation"]["start"] if old["observation"] else math.inf])
    if start < slicer.sliced_until:
        slicer.coverage.add(start, slicer.sliced_until, math.inf)
        slicer.coverage.forget_events(start, slicer.sliced_until)
    return save(intake, codec)


def _has_off_counts(detector: dict[str, Any]) -> bool:
    recent = (piece for level in detector["history"]["levels"] for piece in level)
    return not detector["history"]["levels"] or any(piece["n_off"] for piece in recent)


def _open_observation(
    intake: Intake, old: dict[str, Any], key: StreamKey, position: Any, codec: Codec
) -> None:
    slicer, known = intake.slicer, old["observation"]
    until = old["sliced_until"] if known else float(min(old["open"]))
    run = observation.Observation(OBSERVATION, until, until, opened=True)
    run.has_livetime = old["watch"]["run"] is not None
    if known is not None:
        run.start, run.run, run.alpha = known["start"], known["run"], known["alpha"]
        run.live_fraction, run.unusable = known["live_fraction"], known["unusable"]
        run.gaps = tuple(map(tuple, known["gaps"]))
        run.conditions = codec.convert(known["conditions"], Conditions | None)
    if run.run is not None:
        ra, dec = position or (None, None)
        run.announcement = RunStart(key, run.run, run.start, ra=ra, dec=dec)
    slicer.observations.open[run.name] = run
    conditions = run.conditions or slicer.conditions
    if conditions is None:
        return
    events = sequence.EventSequence(run.name, conditions, False, until, handed=[until, until])
    events.confirmed = events.started = True
    for start, stored in old["open"].items():
        on_off, piece = (
            codec.convert(stored["on_off"], np.ndarray),
            slices.OpenSlice.empty(conditions),
        )
        if on_off.shape != piece.on_off.shape:  # of a model that is gone
            piece.counts = np.zeros((2, on_off.shape[1] + len(CUTS)), dtype=np.int64)
        piece.on_off[:], piece.seen = on_off, on_off.sum(axis=1).tolist()
        for name in ("zenith_millidegrees", "n_zenith", "n_outside"):
            setattr(piece, name, stored["images"][name])
        for region in np.flatnonzero(piece.seen):  # The events' own times were not kept.
            piece.first[region] = max(float(start), until)
            piece.last[region] = min(
                start + 5.0 - 1e-3, max(intake.now or 0.0, piece.first[region])
            )
            events.newest[region] = max(events.newest[region], piece.last[region])
        events.open[start] = piece
        slicer.accepted -= sum(piece.seen)
    intake.sequences.open.append(events)
