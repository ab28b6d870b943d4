"""gammapy's reduction and one power-law fit for each DL3 run: the peer of `replay`.

python scripts/benchmarks/gammapy_reduction.py RUN.fits.gz...
"""

import logging
import sys

import astropy.units as u
from astropy.utils import iers
from gammapy.data import Observation
from gammapy.datasets import SpectrumDataset
from gammapy.makers import ReflectedRegionsBackgroundMaker, SafeMaskMaker, SpectrumDatasetMaker
from gammapy.maps import MapAxis, RegionGeom
from gammapy.modeling import Fit
from gammapy.modeling.models import PowerLawSpectralModel, SkyModel
from regions import CircleSkyRegion


def main():
    iers.conf.auto_download = False
    logging.disable(logging.WARNING)
    measured = MapAxis.from_energy_bounds(0.1, 100, 20, per_decade=True, unit="TeV")
    true = MapAxis.from_energy_bounds(
        0.05, 200, 20, per_decade=True, unit="TeV", name="energy_true"
    )
    maker = SpectrumDatasetMaker(["counts", "exposure", "edisp"], containment_correction=True)
    for path in sys.argv[1:]:
        run = Observation.read(path)
        region = CircleSkyRegion(run.meta.target.position, 0.11 * u.deg)
        empty = SpectrumDataset.create(RegionGeom.create(region, axes=[measured]), true)
        dataset = ReflectedRegionsBackgroundMaker().run(maker.run(empty, run), run)
        dataset = SafeMaskMaker(["aeff-default"]).run(dataset, run)
        model = PowerLawSpectralModel(index=3.5, amplitude="1e-10 cm-2 s-1 TeV-1")
        dataset.models = [SkyModel(model)]
        Fit().run([dataset])
        print(run.obs_id, model.index.value, model.integral(1 * u.TeV, 1000 * u.TeV))


if __name__ == "__main__":
    main()
