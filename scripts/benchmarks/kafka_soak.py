"""The daemon under live load: its memory, its lag, and how soon its alerts are readable.

Each stream flares once. An alert's delay runs from the moment when the event that closes its
slice is handed to the producer, until a read-committed consumer has the alert.

Windows close every minute, as by default, but are short, so that they are compared within minutes.
They hold 13 blocks where the default has 10, and the sources are bright enough to be unfolded.
"""

import argparse
import bisect
import json
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import numpy as np
from kafka import TopicPartition
from markdown_table import print_table

from flarewatch.config import load_config
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import unix_time
from flarewatch.service.kafka import client
from flarewatch.service.kafka.publish import publish
from load import Torrent
from nights import toy_model
from rig import Broker, Site

FIRST_ONSET = 40  # seconds; a new stream holds its first 25, until its clock is trusted
FLARE_SECONDS = 20
FLARE_BRIGHTNESS = 4
SIGNAL_SHARE = 0.1
WINDOWS = "[windows]\nlength = 65"


def live(torrent, seconds, step, sent):
    """Batches at the wall clock's pace. Notes (newest event, when handed over) for each."""
    start = time.time()
    onsets = start + np.linspace(FIRST_ONSET, seconds - FLARE_SECONDS, len(torrent.streams))
    np.random.default_rng(0).shuffle(onsets)  # A stream's place in the queue is no clue to it.
    for begin in start + np.arange(0, seconds, step):
        time.sleep(max(0, begin + step - time.time()))
        for stream, onset in zip(torrent.streams, onsets, strict=True):
            brightness = FLARE_BRIGHTNESS if onset <= begin < onset + FLARE_SECONDS else 1
            if len(events := torrent.events(stream, begin, begin + step, brightness)):
                sent[stream].append((events.time[-1], time.time()))
                yield events


def listen(site, heard, done):
    with client.consumer(site.settings) as consumer:
        consumer.assign([TopicPartition(f"{site.prefix}.alerts", 0)])
        while not done.is_set():
            for records in consumer.poll(200).values():
                heard += [(json.loads(record.value), time.time()) for record in records]


def sample(daemon, samples, done):
    names = ("process_resident_memory_bytes", "process_cpu_seconds_total", "flarewatch_lag_seconds")
    while not done.wait(5):  # as Prometheus would
        lines = daemon.page("metrics").splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if line.startswith(names))
        samples.append([time.time(), *(float(values[name]) for name in names)])


def delays(heard, sent, lateness):
    for alert, arrival in heard:
        batches = sent[StreamKey(alert["telescope"], alert["target"])]
        closing = bisect.bisect_left(batches, (unix_time(alert["time"]) + lateness,))
        if closing < len(batches):
            yield arrival - batches[closing][1]


def soak(site, torrent, options):
    daemon = site.daemon(warm=True).ready()
    sent, heard, samples, done = defaultdict(list), [], [], threading.Event()
    threading.Thread(target=listen, args=(site, heard, done)).start()
    threading.Thread(target=sample, args=(daemon, samples, done)).start()
    try:
        counts = publish(live(torrent, options.seconds, options.batch, sent), site.settings)
    finally:
        done.set()
    total = sum(counts.values())
    daemon.wait_for(lambda: len(site.published(1000)["nights"]) == len(counts))
    daemon.stop()
    analysed = sum(night["n_on"] + night["n_off"] for night in site.published()["nights"])

    moment, memory, cpu, lag = np.array(samples).T
    delay = list(delays(heard, sent, load_config(site.config).windows.lateness))
    quantiles = np.quantile(delay, [0.5, 0.99, 1])
    windows = site.published()["windows"]
    compared = sum(window["emd_p"] is not None for window in windows)
    quarters = ", ".join(f"{part.max() / 1e6:.0f}" for part in np.array_split(memory, 4))
    return [
        ("Events sent", f"{total:,} ({total / options.seconds:,.0f} a second)"),
        ("Events in the nights' records", f"{analysed:,}"),
        ("Peak memory in each quarter", f"{quarters} MB"),
        ("Share of one core", f"{np.ptp(cpu) / np.ptp(moment):.0%}"),
        ("Longest lag", f"{lag.max():.1f} s"),
        ("Windows, and those compared", f"{len(windows):,}, {compared:,}"),
        ("Alerts", len(delay)),
        ("Their delay: median, p99, longest", ", ".join(f"{x:.2f} s" for x in quantiles)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--rate", type=float, default=50_000, help="events/s of all streams")
    parser.add_argument("--batch", type=float, default=0.25, help="seconds in each Arrow batch")
    options = parser.parse_args()
    torrent = Torrent(options.streams, options.rate / options.streams, SIGNAL_SHARE)
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        toy_model().save(Path(name) / "toy.csea")
        tables = f"{torrent.baseline}\n{WINDOWS}"
        with Site(Path(name), broker, 'model = "toy.csea"', tables) as site:
            rows = soak(site, torrent, options)
    print_table(f"{options.seconds} s over {options.streams} streams", ("", "Measured"), rows)


if __name__ == "__main__":
    main()
