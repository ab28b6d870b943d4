"""Seconds from a flare's start to its alert: the analysis as shipped, beside calibrated rivals."""

from dataclasses import dataclass

import numpy as np
import rivals
import slices as sim

from csea import grid, sequential
from flarewatch.data.records import Alert
from flarewatch.engine.state import stream as stored
from flarewatch.engine.state.codec import Codec

RATES = (0.02, 0.2, 1.0)
BACKGROUND = sim.rates(sim.flux_of(0.05))
QUIET_SLICES = 720  # an hour, after which the flare begins within the next five minutes
AFTERWARDS = 600.0  # seconds after its end in which an alert still counts
CALIBRATION_HOURS = 2000
OURS, TOLD, TOLD_FOCUS = "Flarewatch", "Told CUSUM", "FOCuS, told"
REAL_RIVALS = FOCUS, FACT, ADWIN = "FOCuS", "FACT's rule", "ADWIN"


@dataclass(frozen=True)
class Flare:
    """`flux` is for a source of one event a second; a rising flare reaches it at its end."""

    name: str
    flux: np.ndarray
    seconds: float = 7200
    rises: bool = False
    rate_only: bool = False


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


@dataclass(frozen=True)
class Sample:
    """Events as their slice and their column: the cell, plus the number of cells if OFF."""

    slices: int
    slice: np.ndarray
    column: np.ndarray

    @classmethod
    def draw(cls, rng, shares, signals, alpha_error=1.0):
        """Each of the `signals` shines for its share of each slice, over the background."""
        off = BACKGROUND / sim.ALPHA / alpha_error
        parts = [(np.ones(len(shares[0])), np.concatenate([BACKGROUND, off]))]
        numbers, columns = [], []
        for share, rates in [*parts, *zip(shares, signals, strict=True)]:
            counts = rng.poisson(sim.SLICE * rates.sum() * share)
            numbers.append(np.repeat(np.arange(len(share)), counts))
            columns.append(rng.choice(len(rates), counts.sum(), p=rates / rates.sum()))
        return cls(len(shares[0]), np.concatenate(numbers), np.concatenate(columns))

    def __add__(self, later):
        numbers = np.concatenate([self.slice, later.slice + self.slices])
        return Sample(self.slices + later.slices, numbers, np.append(self.column, later.column))

    def counts(self):
        columns = 2 * len(BACKGROUND)
        flat = np.bincount(self.slice * columns + self.column, minlength=self.slices * columns)
        return flat.reshape(self.slices, 2, -1)

    def per_slice(self, weights):
        return np.bincount(self.slice, weights[self.column], self.slices)

    def totals(self):
        on = np.arange(2 * len(BACKGROUND)) < len(BACKGROUND)
        return self.per_slice(on * 1.0), self.per_slice(~on * 1.0)

    def on_energies(self):
        """In units of their spread, shuffled within each slice."""
        rng, on = np.random.default_rng(0), self.column < len(BACKGROUND)
        energy = sim.conditions().response.cell_energy[self.column[on]]
        energy = (energy + rng.uniform(-0.025, 0.025, len(energy))) / 0.3
        order = np.argsort(self.slice[on] + rng.random(len(energy)))
        return self.slice[on][order].tolist(), energy[order].tolist()

    def on_counts(self):
        """Their square roots, doubled, which have a spread of about 1."""
        return range(self.slices), (2 * np.sqrt(self.totals()[0] + 3 / 8)).tolist()


def flare_sample(rng, rate, flare, onset):
    """From the end of the quiet hour on; `onset` is in seconds after that."""
    begins = np.arange(0, onset + flare.seconds + AFTERWARDS, sim.SLICE) - onset
    share = np.clip(np.minimum(begins + sim.SLICE, flare.seconds - begins) / sim.SLICE, 0, 1)
    if flare.rises:
        share *= np.clip(begins / flare.seconds, 0, 1)
    signals = [rate * sim.rates(flux) for flux in (sim.flux_of(1), flare.flux)]
    return Sample.draw(rng, [1 - share, share], signals)


def our_alerts(rate, quiet, samples):
    """For each sample, the slice of the first alert when it follows the quiet hour."""
    analysis, context = sim.new_stream(rate)
    for i, on_off in enumerate(quiet.counts()):
        analysis.update(context, sim.piece(sim.START + i * sim.SLICE, on_off))
    saved = stored.save(analysis, codec := Codec())
    data = codec.encode(saved)
    for sample in samples:
        analysis, first = stored.load(codec.decode(data, stored.State), codec), np.inf
        for i, on_off in enumerate(sample.counts(), QUIET_SLICES):
            records = analysis.update(context, sim.piece(sim.START + i * sim.SLICE, on_off))
            if any(isinstance(record, Alert) for record in records):
                first = i
                break
        yield first


def calibrated_rivals(rng, rate):
    """{flare: [(name, the slices in which it fires on a sample)]}, all at our false-alarm rate.

    The sky for that has the source at the tolerance and alpha 5% too low, the worst that
    Flarewatch allows for. Only the told FOCuS may take its background as exact.
    """
    quiet = sim.TOLERANCE * sim.rates(sim.flux_of(rate))
    always = np.ones(int(CALIBRATION_HOURS * 3600 / sim.SLICE))
    extra = (sequential.ALPHA_MARGIN - 1) * BACKGROUND
    exact, worst = (Sample.draw(rng, [always], [s]) for s in (quiet, quiet + extra))

    def calibrated(statistic, calm=worst):
        peaks = statistic(calm).reshape(-1, 4 * 720).max(axis=1)  # of each four hours
        level = rivals.threshold(peaks, CALIBRATION_HOURS, sim.HOURS)
        return lambda sample: np.flatnonzero(statistic(sample) >= level)

    def adwin(series):
        calm = Sample.draw(rng, [always[: int(sim.HOURS * 3600 / sim.SLICE)]], [quiet])
        delta = rivals.boldest_delta(series(calm))
        return lambda sample: rivals.drifts(delta, series(sample))

    rate_on = (quiet + BACKGROUND).sum()
    common = [
        (TOLD_FOCUS, calibrated(rivals.poisson_focus(rate_on), exact)),
        (FOCUS, calibrated(rivals.poisson_focus(rate_on + extra.sum()))),
        (FACT, calibrated(rivals.fact_rule(quiet))),
        (ADWIN, adwin(Sample.on_energies)),
        (ADWIN, adwin(Sample.on_counts)),
    ]
    found = {}
    for flare in FLARES:
        # For the slow rise, the told CUSUM gets the best of several levels on the way.
        levels = (0.15, 0.25, 0.4, 0.6) if flare.rises else (1,)
        told = [rate * sim.rates(sim.flux_of(1) * (1 - x) + flare.flux * x) for x in levels]
        cusums = [(TOLD, calibrated(rivals.told_cusum(f, quiet, BACKGROUND))) for f in told]
        found[flare.name] = cusums + common
    return found


def measure(rate, trials):
    """{flare: {method: delays}} for one source. A miss is infinite."""
    rng = np.random.default_rng(int(rate * 100))
    methods = calibrated_rivals(rng, rate)
    delays = {flare.name: [] for flare in FLARES}
    for _ in range(trials):
        quiet = Sample.draw(rng, [np.ones(QUIET_SLICES)], [sim.rates(sim.flux_of(rate))])
        onset = rng.uniform(0, 300)
        samples = [flare_sample(rng, rate, flare, onset) for flare in FLARES]
        earliest = QUIET_SLICES + onset // sim.SLICE
        for flare, sample, ours in zip(
            FLARES, samples, our_alerts(rate, quiet, samples), strict=True
        ):
            theirs = [
                next((i for i in fires(quiet + sample) if i >= earliest), np.inf)
                for _, fires in methods[flare.name]
            ]
            firsts = np.array([ours if ours >= earliest else np.inf, *theirs])
            delays[flare.name].append((firsts + 1 - QUIET_SLICES) * sim.SLICE - onset)
    results = {}
    for name, rows in delays.items():
        names = [OURS, *(method for method, _ in methods[name])]
        # Of several settings under one name, each flare gets the best.
        ranked = sorted(zip(names, np.transpose(rows), strict=True), key=lambda x: rank(x[1]))
        results[name] = {method: next(d for n, d in ranked if n == method) for method in names}
    return results


def rank(delays):
    return np.median(delays), np.isinf(delays).sum()


def cell(delays):
    median, found = np.median(delays), np.isfinite(delays).mean()
    return (f"{median:.0f}" if median < np.inf else "-") + (f" ({found:.0%})" if found < 1 else "")


def report(trials=41):
    """Print the table, and return it as {(flare, rate): {method: delays}}."""
    results = {rate: measure(rate, trials) for rate in RATES}
    table = {(flare.name, rate): results[rate][flare.name] for flare in FLARES for rate in RATES}
    methods = list(next(iter(table.values())))
    print("| Flare | Events/s |", " | ".join(methods), "| Over the best rival |")
    print("|---" * (len(methods) + 3) + "|")
    for (name, rate), row in table.items():
        ours, best = np.median(row[OURS]), min(np.median(row[rival]) for rival in REAL_RIVALS)
        ratio = f"{ours / best:.2f}" if max(ours, best) < np.inf else ""
        print(f"| {name} | {rate:g} |", " | ".join(map(cell, row.values())), f"| {ratio} |")
    rate_only = [flare.name for flare in FLARES if flare.rate_only]
    for method in (TOLD, TOLD_FOCUS, FOCUS):
        rows = [row for (name, _), row in table.items() if method == TOLD or name in rate_only]
        medians = np.array([[np.median(row[m]) for m in (OURS, method)] for row in rows])
        both = np.isfinite(medians).all(axis=1)
        ratio = np.exp(np.log(medians[both, 0] / medians[both, 1]).mean())
        lost = (np.isfinite(medians[:, 1]) & ~both).sum()
        print(f"Over {method}: {ratio:.2f} in {both.sum()} rows; {lost} more only it finds")
    return table
