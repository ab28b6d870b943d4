"""Writes this folder's two DL2 files with the DataWriter of ctapipe, which it needs (0.28).

Shower n has n / 100 + 0.3 TeV, and images of 100 and 300 photoelectrons a TeV in two telescopes.
Odd showers come from the Crab or the simulated source, even ones from the pointing, 0.5 deg off.
"""

from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from astropy.utils import iers
from ctapipe import containers as c
from ctapipe import instrument
from ctapipe.core import Provenance
from ctapipe.io import DataLevel, DataWriter, EventSource

SHOWERS, RUN = 300, 2965
START = Time("2020-11-22T02:00:00")
SITE = EarthLocation.from_geodetic(-17.8915, 28.7615, 2200)
CRAB, POINTING = SkyCoord(83.6331, 22.0145, unit="deg"), SkyCoord(83.6331, 22.5145, unit="deg")
THROWN = c.SimulationConfigContainer(
    spectral_index=-2.0,
    n_showers=1000,
    shower_reuse=10,
    energy_range_min=0.1 * u.TeV,
    energy_range_max=50 * u.TeV,
    max_scatter_range=400 * u.m,
    max_viewcone_radius=0 * u.deg,
)


def subarray():
    geometry = instrument.CameraGeometry.make_rectangular(2, 2)
    readout = instrument.CameraReadout("toy", 1 * u.GHz, np.ones((1, 2)), 1 * u.ns, 1, 4, 2)
    optics = instrument.OpticsDescription(
        "toy", "MST", 1, 16 * u.m, 16 * u.m, 100 * u.m**2, 1, "PARABOLIC"
    )
    camera = instrument.CameraDescription("toy", geometry, readout)
    telescopes = dict.fromkeys((1, 2), instrument.TelescopeDescription("toy", optics, camera))
    positions = {1: [0, 0, 0] * u.m, 2: [100, 0, 0] * u.m}
    return instrument.SubarrayDescription("Toy North", positions, telescopes, SITE)


class Observation(EventSource):
    is_simulation = False
    datalevels = (DataLevel.DL1_PARAMETERS, DataLevel.DL2)
    subarray = subarray()
    scheduling_blocks = {1: c.SchedulingBlockContainer(sb_id=np.uint64(1))}  # noqa: RUF012
    pointing = c.CoordinateFrameType.ICRS, POINTING.ra, POINTING.dec

    @staticmethod
    def is_compatible(path):
        return False

    @property
    def observation_blocks(self):
        frame, lon, lat = self.pointing
        block = c.ObservationBlockContainer(
            obs_id=np.int32(RUN),
            subarray_pointing_frame=frame,
            subarray_pointing_lon=lon.to(u.deg),
            subarray_pointing_lat=lat.to(u.deg),
        )
        return {RUN: block}

    def direction(self, n, time):
        seen = (CRAB if n % 2 else POINTING).transform_to(AltAz(obstime=time, location=SITE))
        return {"alt": seen.alt.deg * u.deg, "az": seen.az.deg * u.deg}

    def _generator(self):
        for n in range(SHOWERS):
            event, energy = c.ArrayEventContainer(), n / 100 + 0.3
            event.index = c.EventIndexContainer(obs_id=np.int32(RUN), event_id=np.int64(n))
            event.trigger.time = time = START + n * 0.25 * u.s
            event.trigger.tels_with_trigger = [1, 2]
            pedestal = n == 10 and not self.is_simulation
            event.trigger.event_type = (
                c.EventType.SKY_PEDESTAL if pedestal else c.EventType.SUBARRAY
            )
            for tel, light in ((1, 100), (2, 300)):
                hillas = c.HillasParametersContainer(
                    intensity=light * energy, width=0.1 * tel * u.deg, length=energy**0.2 * u.deg
                )
                event.dl1.tel[tel].parameters = c.ImageParametersContainer(hillas=hillas)
                event.dl2.tel[tel].impact["HillasReconstructor"] = (
                    c.TelescopeImpactParameterContainer(
                        distance=(50.0 * tel + n) * u.m, prefix="HillasReconstructor_tel_impact"
                    )
                )
            stereo = event.dl2.stereo
            stereo.geometry["HillasReconstructor"] = c.ReconstructedGeometryContainer(
                **self.direction(n, time),
                h_max=(9000 - 7 * n % 100) * u.m,
                average_intensity=200 * energy,
                is_valid=True,
                telescopes=[1, 2],
                prefix="HillasReconstructor",
            )
            stereo.energy["RandomForestRegressor"] = c.ReconstructedEnergyContainer(
                energy=energy * u.TeV,
                is_valid=n != 20,
                telescopes=[1, 2],
                prefix="RandomForestRegressor",
            )
            stereo.classification["RandomForestClassifier"] = c.ParticleClassificationContainer(
                prediction=0.9, is_valid=True, telescopes=[1, 2], prefix="RandomForestClassifier"
            )
            if self.is_simulation:
                shower = c.SimulatedShowerContainer(
                    energy=energy * u.TeV, **self.direction(1, time)
                )
                event.simulation = c.SimulatedEventContainer(shower=shower)
            yield event


class Simulation(Observation):
    is_simulation = True
    pointing = c.CoordinateFrameType.ALTAZ, 0 * u.deg, 70 * u.deg
    simulation_config = {RUN: THROWN}  # noqa: RUF012

    def direction(self, n, time):
        return {"alt": (70.5 if n % 2 else 70) * u.deg, "az": 0 * u.deg}


if __name__ == "__main__":
    iers.conf.auto_download = False
    Provenance().start_activity("write")
    for source in (Observation(__file__), Simulation(__file__)):
        path = Path(__file__).with_name(f"{type(source).__name__.lower()}.dl2.h5")
        options = {"write_dl1_parameters": True, "write_dl2": True, "overwrite": True}
        with DataWriter(source, output_path=path, **options) as write:
            write.contact_info.name = "Flarewatch"
            for event in source:
                write(event)
