"""The peer of `replay`: gammapy's power-law fit and significance map of each DL3 run.

    python scripts/benchmarks/speed_gammapy.py RUN.fits.gz...

The map is the cheapest that gammapy has: a few energy bins, the run's background table scaled to
its counts, and no fit. A run without reflected regions gets only the map.
"""

import logging
import sys
import warnings

import astropy.units as u
from astropy.utils import iers
from gammapy import makers
from gammapy.data import Observation
from gammapy.datasets import MapDataset, SpectrumDataset
from gammapy.estimators import ExcessMapEstimator
from gammapy.maps import MapAxis, RegionGeom, WcsGeom
from gammapy.modeling import Fit
from gammapy.modeling.models import PowerLawSpectralModel, SkyModel
from regions import CircleSkyRegion

ON_RADIUS = 0.11 * u.deg
MEASURED = MapAxis.from_energy_bounds(0.1, 100, 20, per_decade=True, unit="TeV")
TRUE = MapAxis.from_energy_bounds(0.05, 200, 20, per_decade=True, unit="TeV", name="energy_true")


def fitted_flux(run, region):
    maker = makers.SpectrumDatasetMaker(["counts", "exposure", "edisp"], True)
    empty = SpectrumDataset.create(RegionGeom.create(region, axes=[MEASURED]), TRUE)
    dataset = makers.ReflectedRegionsBackgroundMaker().run(maker.run(empty, run), run)
    if dataset.counts_off is None:
        return None
    dataset = makers.SafeMaskMaker(["aeff-default"]).run(dataset, run)
    model = PowerLawSpectralModel(index=3.5, amplitude="1e-10 cm-2 s-1 TeV-1")
    dataset.models = [SkyModel(model)]
    Fit().run([dataset])
    return model.integral(1 * u.TeV, 1000 * u.TeV)


def highest_significance(run, region):
    axis = MapAxis.from_energy_bounds(0.2, 100, 4, unit="TeV")
    geom = WcsGeom.create(skydir=run.get_pointing_icrs(run.tmid), width=5, binsz=0.04, axes=[axis])
    dataset = makers.MapDatasetMaker(["counts", "background"]).run(MapDataset.create(geom), run)
    dataset = makers.SafeMaskMaker(["offset-max"], offset_max="2.5 deg").run(dataset, run)
    away = geom.to_image().region_mask([CircleSkyRegion(region.center, 0.3 * u.deg)], inside=False)
    dataset = makers.FoVBackgroundMaker("scale", exclusion_mask=away).run(dataset)
    significance = ExcessMapEstimator(ON_RADIUS, selection_optional=[]).run(dataset)["sqrt_ts"]
    return significance.data[dataset.mask_safe.data[:1]].max()


def main():
    iers.conf.auto_download = False
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for path in sys.argv[1:]:
        run = Observation.read(path)
        region = CircleSkyRegion(run.meta.target.position, ON_RADIUS)
        print(run.obs_id, fitted_flux(run, region), highest_significance(run, region))


if __name__ == "__main__":
    main()
