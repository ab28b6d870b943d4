"""Seconds from a flare's start to its alert: the analysis as shipped, beside calibrated rivals."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import rivals
import slices as sim
from samples import BACKGROUND, ON_AND_OFF, Sample

from csea import grid, sequential
from flarewatch.data.records import Alert
from flarewatch.engine.state import stream as stored
from flarewatch.engine.state.codec import Codec

TRIALS = {0.02: 81, 0.2: 161, 1.0: 161}  # by the source's events a second
QUIET_SLICES = 720  # an hour, after which the flare begins within the next five minutes
AFTERWARDS = 600.0  # seconds after its end in which an alert still counts
SETTLED_HOURS = 20
CALIBRATION_HOURS, CALIBRATIONS = 2000, 8
ADWIN_HOURS = 10_000
NIGHT = 4  # hours

OURS, SETTLED, STRICT = "Flarewatch", "Flarewatch, settled", "Flarewatch, tolerance 1"
TOLD, TOLD_FOCUS, ADWIN_COUNTS = "Told CUSUM", "FOCuS, told", "ADWIN, counts"
REAL_RIVALS = FOCUS, FACT, ADWIN = "FOCuS", "FACT's rule", "ADWIN, energies"


@dataclass(frozen=True)
class Flare:
    """`flux` is for a source of one event a second; a rising flare reaches it at its end."""

    name: str
    flux: np.ndarray
    seconds: float = 7200
    rises: bool = False
    rate_only: bool = False
    more_background: float = 0.0


FLARES = [
    Flare("twice as bright", sim.flux_of(2), rate_only=True),
    Flare("slow rise to 4 times", sim.flux_of(4), rises=True, rate_only=True),
    Flare("20 times for a minute", sim.flux_of(20), 60, rate_only=True),
    Flare("harder by 0.6", sim.flux_of(1, grid.power_law(2.1))),
    Flare("1.5 times, harder by 0.4", sim.flux_of(1.5, grid.power_law(2.3))),
    Flare(
        "new tail: 10% above 5 TeV",
        sim.flux_of(1) + sim.flux_of(0.1, grid.power_law(2.0) * (grid.CENTERS > 0.7)),
    ),
]
NO_FLARES = [
    Flare("a rise to the tolerance", sim.flux_of(sim.TOLERANCE)),
    Flare("six times the background", sim.flux_of(1), more_background=5),
]
NO_FLARE_EVERY = 8  # trials


def flare_sample(rng, rate, flare, onset):
    """From the end of the quiet hour on; `onset` is in seconds after that."""
    begins = np.arange(0, onset + flare.seconds + AFTERWARDS, sim.SLICE) - onset
    share = np.clip(np.minimum(begins + sim.SLICE, flare.seconds - begins) / sim.SLICE, 0, 1)
    if flare.rises:
        share *= np.clip(begins / flare.seconds, 0, 1)
    signals = [rate * sim.rates(flux) for flux in (sim.flux_of(1), flare.flux)]
    shares = [1 - share, share, share * flare.more_background]
    return Sample.draw(rng, shares, [*signals, ON_AND_OFF])


def quiet_sample(rng, rate, hours=1):
    return Sample.draw(rng, [np.ones(hours * QUIET_SLICES)], [sim.rates(sim.flux_of(rate))])


class Observer:
    """Flarewatch's analysis of one stream, from which flares can branch off."""

    def __init__(self, rate, tolerance=sim.TOLERANCE):
        self.analysis, self.context = sim.new_stream(rate, tolerance=tolerance)
        self.time = sim.START

    def observe(self, sample):
        """Quiet data. Returns whether they passed without an alert."""
        first = self._first_alert(self.analysis, sample)
        self.time += sample.slices * sim.SLICE
        self._codec = Codec()
        self._saved = self._codec.encode(stored.save(self.analysis, self._codec))
        return first == np.inf

    def first_alert(self, sample):
        """Its slice, if the sample were to follow."""
        copy = stored.load(self._codec.decode(self._saved, stored.State), self._codec)
        return self._first_alert(copy, sample)

    def _first_alert(self, analysis, sample):
        for i, on_off in enumerate(sample.counts()):
            records = analysis.update(self.context, sim.piece(self.time + i * sim.SLICE, on_off))
            if any(isinstance(record, Alert) for record in records):
                return i
        return np.inf


def settled_observer(rng, rate):
    while not (observer := Observer(rate)).observe(quiet_sample(rng, rate, SETTLED_HOURS)):
        pass
    return observer


def calibrated_rivals(rng, rate):
    """[(name, flare or None for all, the slices in which it fires on a sample)].

    All have our false-alarm rate. The sky for that has the source at the tolerance and alpha 5% too
    low, the worst that Flarewatch allows for. Only the told FOCuS may take its background as exact.
    """
    quiet = sim.TOLERANCE * sim.rates(sim.flux_of(rate))
    extra, rate_on = (sequential.ALPHA_MARGIN - 1) * BACKGROUND, (quiet + BACKGROUND).sum()
    on_worst_sky = [
        (FOCUS, None, rivals.poisson_focus(rate_on + extra.sum())),
        (FACT, None, rivals.fact_rule(quiet)),
    ]
    for flare in FLARES:
        # For the slow rise, the told CUSUM gets the best of several levels on the way.
        for x in (0.15, 0.25, 0.4, 0.6) if flare.rises else (1,):
            told = rate * sim.rates(sim.flux_of(1) * (1 - x) + flare.flux * x)
            on_worst_sky.append((TOLD, flare.name, rivals.told_cusum(told, quiet, BACKGROUND)))

    def calm(signal, hours):
        return Sample.draw(rng, [np.ones(hours * QUIET_SLICES)], [signal])

    def calibrated(methods, signal):
        peaks = []  # of each night
        for _ in range(CALIBRATIONS):
            sample = calm(signal, CALIBRATION_HOURS)
            peaks.append([f(sample).reshape(-1, NIGHT * QUIET_SLICES).max(1) for *_, f in methods])
        for (name, flare, statistic), own in zip(methods, np.hstack(peaks), strict=True):
            level = rivals.threshold(own, CALIBRATIONS * CALIBRATION_HOURS, sim.HOURS)
            yield name, flare, lambda s, f=statistic, level=level: np.flatnonzero(f(s) >= level)

    def adwin(name, series):
        nights = (series(calm(quiet, NIGHT)) for _ in range(ADWIN_HOURS // NIGHT))
        delta = rivals.boldest_delta(nights, ADWIN_HOURS // sim.HOURS)
        return name, None, lambda sample: rivals.drifts(delta, series(sample))

    return [
        *calibrated([(TOLD_FOCUS, None, rivals.poisson_focus(rate_on))], quiet),
        *calibrated(on_worst_sky, quiet + extra),
        adwin(ADWIN, Sample.on_energies),
        adwin(ADWIN_COUNTS, Sample.on_counts),
    ]


def measure(rate, trials):
    """{flare: {method: delays}} for one source. A miss is infinite, as is a too early alert."""
    rng, for_rivals = np.random.default_rng(int(rate * 100)).spawn(2)
    methods, settled = calibrated_rivals(for_rivals, rate), settled_observer(rng, rate)
    delays = defaultdict(list)
    for trial in range(trials):
        quiet, onset = quiet_sample(rng, rate), rng.uniform(0, 300)
        ours = {OURS: Observer(rate), STRICT: Observer(rate, 1.0), SETTLED: settled}
        silent = {name: observer.observe(quiet) for name, observer in ours.items()}
        for flare in FLARES + NO_FLARES * (trial % NO_FLARE_EVERY == 0):
            sample, earliest = flare_sample(rng, rate, flare, onset), onset // sim.SLICE
            firsts = {
                (name, 0): observer.first_alert(sample) if silent[name] else np.inf
                for name, observer in ours.items()
                if name == OURS or flare.rate_only
            }
            for setting, (name, only_for, fires) in enumerate(methods):
                if only_for in (None, flare.name):
                    slices = (i - QUIET_SLICES for i in fires(quiet + sample))
                    firsts[name, setting] = next((i for i in slices if i >= earliest), np.inf)
            for key, first in firsts.items():
                delay = (first + 1) * sim.SLICE - onset if first >= earliest else np.inf
                delays[flare.name, *key].append(delay)
        if not silent[SETTLED]:
            settled = settled_observer(rng, rate)
    results = defaultdict(dict)
    # Of several settings under one name, each flare gets the best.
    for (flare, name, _), found in sorted(delays.items(), key=lambda item: rank(item[1])):
        results[flare].setdefault(name, np.array(found))
    return results


def rank(delays):
    return np.median(delays), np.isinf(delays).sum()


def cell(delays):
    median, found = np.median(delays), np.isfinite(delays).mean()
    return (f"{median:.0f}" if median < np.inf else "-") + (f" ({found:.0%})" if found < 1 else "")


def ratio(rows, method, *others):
    """The geometric mean of a method's median over the best of the others', with its error.

    Rows count where both find over half. The error comes from resampling their common trials.
    """
    rng, logs = np.random.default_rng(0), []
    for row in rows:
        pair = np.array([row[method], min((row[other] for other in others), key=rank)])
        if np.isfinite(np.median(pair, axis=1)).all():
            trials = pair.shape[1]
            resampled = np.vstack([np.arange(trials), rng.integers(trials, size=(400, trials))])
            # A resampled median may be a miss, and then counts as the longest delay.
            medians = np.median(pair.clip(max=pair[np.isfinite(pair)].max())[:, resampled], axis=2)
            logs.append(np.log(medians[0] / medians[1]))
    if not logs:
        return ""
    ratios = np.exp(np.mean(logs, axis=0))
    return f"{ratios[0]:.2f} ± {ratios[1:].std():.2f}" + f" in {len(logs)} rows" * (len(rows) > 1)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|")
    print()


def report():
    results = {rate: measure(rate, trials) for rate, trials in TRIALS.items()}

    def rows_of(flares):
        return {(f.name, f"{rate:g}"): results[rate][f.name] for f in flares for rate in TRIALS}

    rows, rate_rows = rows_of(FLARES), rows_of([flare for flare in FLARES if flare.rate_only])
    shown = [OURS, TOLD, TOLD_FOCUS, *REAL_RIVALS]
    print_table(
        ["Flare", "Events/s", *shown, "Over the best rival", "The told CUSUM over it"],
        [
            [*key, *(cell(row[m]) for m in shown)]
            + [ratio([row], method, *REAL_RIVALS) for method in (OURS, TOLD)]
            for key, row in rows.items()
        ],
    )
    shown = [ADWIN_COUNTS, STRICT]
    print_table(
        ["Flare", "Events/s", *shown, "Over ADWIN", "As shipped, over ADWIN"],
        [
            [*key, *(cell(row[m]) if m in row else "" for m in shown)]
            + [ratio([row], m, ADWIN_COUNTS) if m in row else "" for m in (STRICT, OURS)]
            for key, row in rows.items()
        ],
    )
    shown = [OURS, TOLD_FOCUS, *REAL_RIVALS, ADWIN_COUNTS]
    print_table(
        ["No flare", "Events/s", *shown],
        [
            [*key, *(f"{np.isfinite(row[m]).mean():.0%}" for m in shown)]
            for key, row in rows_of(NO_FLARES).items()
        ],
    )
    print("All flares, over the told CUSUM:", ratio(rows.values(), OURS, TOLD))
    for rival in (TOLD_FOCUS, FOCUS):
        for method in (OURS, SETTLED, TOLD):
            print(f"Rate flares, {method} over {rival}:", ratio(rate_rows.values(), method, rival))
    print("Settled:", {key: cell(row[SETTLED]) for key, row in rate_rows.items()})
    return results
