"""Seconds from a flare's start to its alert: the engine as shipped, beside calibrated rivals."""

from dataclasses import dataclass

import numpy as np
import rivals
import slices as sim

from csea import grid

RATES = (0.02, 0.2, 1.0)
BACKGROUND = sim.rates(sim.flux_of(0.05))
QUIET_SLICES = 720  # an hour before each flare
TRIALS, RIVER_TRIALS = 61, 9
CALIBRATION_HOURS = 2000
KSWIN_SIZES = 100, 300, 700  # its default of 30 is too few for any of these flares
OURS, TOLD, FACT, FOCUS = "Flarewatch", "told CUSUM", "FACT's rule", "Poisson-FOCuS"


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
    Flare("harder by 0.6", sim.flux_of(1, grid.power_law(2.1))),
    Flare("1.5 times, harder by 0.4", sim.flux_of(1.5, grid.power_law(2.3))),
    Flare(
        "new tail: 10% above 5 TeV",
        sim.flux_of(1) + sim.flux_of(0.1, grid.power_law(2.0) * (grid.CENTERS > 0.7)),
    ),
    Flare("slow rise to 4 times", sim.flux_of(4), rises=True, rate_only=True),
    Flare("20 times for a minute", sim.flux_of(20), 60, rate_only=True),
]


@dataclass(frozen=True)
class Sample:
    """Events as their slice and their column: the cell, plus the number of cells if OFF."""

    slices: int
    slice: np.ndarray
    column: np.ndarray

    @classmethod
    def of(cls, counts):
        flat = counts.reshape(len(counts), -1)
        return cls(len(counts), *np.repeat(np.argwhere(flat), flat[flat > 0], axis=0).T)

    @classmethod
    def steady(cls, rng, signal, hours):
        means = sim.SLICE * np.concatenate([signal + BACKGROUND, BACKGROUND / sim.ALPHA])
        slices = int(hours * 3600 / sim.SLICE)
        number = np.repeat(np.arange(slices), rng.poisson(means.sum(), slices))
        return cls(slices, number, rng.choice(len(means), len(number), p=means / means.sum()))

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
        return self.slice[on].tolist(), energy[order].tolist()


def trial(rng, rate, flare):
    """Counts of a quiet hour, the flare, and as long again in which a late alert still counts."""
    n = int(flare.seconds / sim.SLICE)
    course = np.concatenate([np.zeros(QUIET_SLICES), np.ones(n), np.zeros(n)])
    if flare.rises:
        course[QUIET_SLICES : QUIET_SLICES + n] = np.linspace(0, 1, n)
    course = np.pad(course, (0, -len(course) % 60))[:, None]
    signal = rate * (sim.rates(sim.flux_of(1)) * (1 - course) + sim.rates(flare.flux) * course)
    return sim.draw(rng, signal, BACKGROUND)


def delay(first_slice, flare):
    """A miss counts as twice the flare's length."""
    seconds = np.inf if first_slice is None else (first_slice + 1 - QUIET_SLICES) * sim.SLICE
    return min(seconds, 2 * flare.seconds)


def our_first_alert(counts, rate, hours):
    watch, context = sim.new_watch(rate, hours=hours)
    for i, on_off in enumerate(counts):
        alerts = watch.update(context, sim.piece(sim.START + i * sim.SLICE, on_off))
        if alerts and i >= QUIET_SLICES and alerts[0].type == "initial":
            return i
    return None


def first_crossing(values, threshold):
    crossed = np.flatnonzero(values[QUIET_SLICES:] >= threshold)
    return crossed[0] + QUIET_SLICES if len(crossed) else None


def measure(rate, settings, with_river):
    """{hours per false alarm: {flare: {method: median delay}}} for one source."""
    rng = np.random.default_rng(int(rate * 100))
    quiet = sim.TOLERANCE * sim.rates(sim.flux_of(rate))
    calm = Sample.steady(rng, quiet, CALIBRATION_HOURS)

    def calibrated(statistic):
        peaks = statistic(calm).reshape(-1, 4 * 720).max(axis=1)  # of each four hours
        return statistic, {h: rivals.threshold(peaks, CALIBRATION_HOURS, h) for h in settings}

    common = {
        FACT: calibrated(rivals.fact_rule(quiet)),
        FOCUS: calibrated(rivals.poisson_focus(quiet, BACKGROUND)),
    }
    river = []  # Of several settings under one name, each flare gets the best.
    if with_river:
        energies, events = calm.on_energies()[1], sim.HOURS * 3600 * (quiet + BACKGROUND).sum()
        river += [("KSWIN", rivals.calibrated_kswin(energies, events, n)) for n in KSWIN_SIZES]
        river += [("ADWIN", rivals.calibrated_adwin(energies[: int(events)], events))]

    results = {hours: {} for hours in settings}
    for flare in FLARES:
        trials = [trial(rng, rate, flare) for _ in range(TRIALS)]
        samples = [Sample.of(counts) for counts in trials]
        # For the slow rise, the told CUSUM gets the best of several levels on the way.
        levels = (0.15, 0.25, 0.4, 0.6, 1) if flare.rises else (1,)
        fluxes = [rate * (sim.flux_of(1) * (1 - x) + flare.flux * x) for x in levels]
        told = [calibrated(rivals.told_cusum(sim.rates(f), quiet, BACKGROUND)) for f in fluxes]
        candidates = [(TOLD, test) for test in told] + list(common.items())
        courses = [(name, [test(s) for s in samples], h) for name, (test, h) in candidates]
        for hours in settings:
            firsts = [(OURS, [our_first_alert(counts, rate, hours) for counts in trials])]
            firsts += [(n, [first_crossing(v, h[hours]) for v in vs]) for n, vs, h in courses]
            if hours == sim.HOURS:
                few = samples[:RIVER_TRIALS]
                for name, new in river:
                    firsts += [(name, [rivals.first_drift(new(), s, QUIET_SLICES) for s in few])]
            row = results[hours][flare.name] = {}
            for name, found in firsts:
                median = float(np.median([delay(first, flare) for first in found]))
                row[name] = min(median, row.get(name, np.inf))
    return results


def geometric_mean(rows, method):
    return float(np.exp(np.mean([np.log(row[method]) for row in rows])))


def report(settings=(10, 1000, 100_000), with_river=True):
    """Print the table for 1,000 h, and return {method: geometric mean delay for each setting}."""
    results = {rate: measure(rate, settings, with_river) for rate in RATES}
    table = {(f.name, rate): results[rate][sim.HOURS][f.name] for f in FLARES for rate in RATES}
    flares, methods = {f.name: f for f in FLARES}, list(next(iter(table.values())))
    print("| Flare | Events/s |", " | ".join(methods), "|\n" + "|---" * (len(methods) + 2) + "|")
    for (name, rate), row in table.items():
        cells = ("missed" if d >= 2 * flares[name].seconds else f"{d:.0f}" for d in row.values())
        print(f"| {name} | {rate:g} |", " | ".join(cells), "|")
    rate_only = [row for (name, _), row in table.items() if flares[name].rate_only]
    for label, rows in (("all flares", list(table.values())), ("rate-only flares", rate_only)):
        ratios = (geometric_mean(rows, OURS) / geometric_mean(rows, m) for m in methods)
        print(f"| **Ours over theirs, {label}** | |", " | ".join(f"{r:.2f}" for r in ratios), "|")
    return {
        method: {
            hours: geometric_mean(
                [row for r in RATES for row in results[r][hours].values()], method
            )
            for hours in settings
        }
        for method in (OURS, TOLD, FACT, FOCUS)
    }
