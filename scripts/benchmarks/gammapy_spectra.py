"""Our spectra and light curves of the H.E.S.S. flare night, beside gammapy's own.

Run it with a Python that has gammapy, on results of the same runs with 2-minute windows:

    printf '[windows]\nlength = 120\nstep = 120\nthreshold_energy = 0.7\n' > two-minutes.toml
    flarewatch replay FLARE_FOLDER --config two-minutes.toml --out DIR
    flarewatch report DIR && flarewatch stack DIR --by night --target "PKS 2155-304"
    python scripts/benchmarks/gammapy_spectra.py FLARE_FOLDER DIR
"""

import logging
import sys
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.time import Time
from astropy.utils import iers
from gammapy.data import Observation
from gammapy.datasets import Datasets, FluxPointsDataset, SpectrumDataset, SpectrumDatasetOnOff
from gammapy.estimators import FluxPoints, LightCurveEstimator
from gammapy.estimators.utils import compute_lightcurve_fvar
from gammapy.makers import ReflectedRegionsBackgroundMaker, SafeMaskMaker, SpectrumDatasetMaker
from gammapy.maps import MapAxis, RegionGeom
from gammapy.modeling import Fit
from gammapy.modeling.models import LogParabolaSpectralModel, SkyModel
from markdown_table import print_table
from regions import CircleSkyRegion

MEASURED = MapAxis.from_energy_bounds(0.1, 100, 20, per_decade=True, unit="TeV")
TRUE = MapAxis.from_energy_bounds(0.05, 200, 30, per_decade=True, unit="TeV", name="energy_true")


def reduce(run):
    region = CircleSkyRegion(run.meta.target.position, 0.11 * u.deg)
    empty = SpectrumDataset.create(RegionGeom.create(region, axes=[MEASURED]), TRUE)
    maker = SpectrumDatasetMaker(["counts", "exposure", "edisp"], containment_correction=True)
    dataset = ReflectedRegionsBackgroundMaker().run(maker.run(empty, run), run)
    return SafeMaskMaker(["aeff-default"]).run(dataset, run)


def fit(*datasets):
    spectrum = LogParabolaSpectralModel(
        amplitude="1e-10 cm-2 s-1 TeV-1", reference="1 TeV", alpha=3.5, beta=0.2
    )
    datasets = Datasets([*datasets])
    datasets.models = [SkyModel(spectrum, name="source")]
    assert Fit().run(datasets).success
    return spectrum


def row(name, spectrum):
    flux = spectrum.integral(1 * u.TeV, 100 * u.TeV).to_value("cm-2 s-1")
    shape = (f"{p.value:.3f} +- {p.error:.3f}" for p in (spectrum.alpha, spectrum.beta))
    return [name, *shape, f"{flux:.3e}"]


def own_light_curve(runs, datasets, spectrum, like):
    """In the time bins of `like`. Each holds its events, under its share of the run's exposure."""
    axis, pieces, intervals = like.geom.axes["time"], Datasets(), []
    for start, stop in zip(axis.time_min, axis.time_max, strict=True):
        parts = []
        for run, dataset in zip(runs, datasets, strict=True):
            if max(start, run.tstart) < min(stop, run.tstop):
                parts.append(part_of(run, dataset, Time([start, stop])))
        pieces.extend(parts)
        intervals += [Time([start - 0.01 * u.s, stop - 0.011 * u.s])] * bool(parts)
    pieces.models = [SkyModel(spectrum, name="source")]
    edges = like.energy_axis.edges[0], 100 * u.TeV
    estimator = LightCurveEstimator(
        energy_edges=u.Quantity(edges), source="source", time_intervals=intervals, atol="0.1 s"
    )
    return estimator.run(pieces)


def part_of(run, dataset, interval):
    part, piece = run.select_time(interval), dataset.copy()
    piece.counts.data[:] = piece.counts_off.data[:] = 0
    piece.counts.fill_events(part.events)
    piece.counts_off.fill_events(part.events)
    piece.exposure = dataset.exposure * float(part.gti.time_sum / run.gti.time_sum)
    piece.gti = part.gti
    return piece


def main():
    iers.conf.auto_download = False
    logging.disable(logging.WARNING)
    data, results = map(Path, sys.argv[1:])
    runs = [Observation.read(path) for path in sorted(data.glob("*obs_id*.fits*"))]
    datasets = [reduce(run) for run in runs]
    [night] = results.glob("stacked/PKS*night*_pha.fits")
    [points] = results.glob("stacked/PKS*night*_points.fits")
    own = fit(*datasets)
    spectra = {
        "gammapy's own runs, jointly": own,
        "gammapy's own runs, stacked": fit(Datasets(datasets).stack_reduce()),
        "Our counts and response": fit(SpectrumDatasetOnOff.read(night)),
        "Our spectral points": fit(FluxPointsDataset(data=FluxPoints.read(points))),
    }
    print_table(
        "gammapy's log-parabola of the night",
        ["Fitted to", "Index at 1 TeV", "Curvature", "Flux above 1 TeV"],
        [row(*pair) for pair in spectra.items()],
    )
    [path] = results.glob("fluxpoints/PKS*lightcurve_windows.fits")
    ours = FluxPoints.read(path, format="lightcurve")
    curves = {"gammapy's own": own_light_curve(runs, datasets, own, ours), "Ours": ours}
    print_table(
        f"Light curve above {ours.energy_axis.edges[0]:.2f}",
        ["Light curve", "Points", "Fractional variability", "Mean flux", "Highest flux"],
        [
            [
                name,
                curve.flux.data.size,
                f"{compute_lightcurve_fvar(curve)['fvar'].item():.3f}",
                *(f"{of(curve.flux.data):.2e}" for of in (np.nanmean, np.nanmax)),
            ]
            for name, curve in curves.items()
        ],
    )


if __name__ == "__main__":
    main()
