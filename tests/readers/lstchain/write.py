"""Writes this folder's files with the writers of lstchain (0.12) and pyirf, which it needs.

Run 2965 has 600 triggers, 0.1 s apart, with the Crab 0.4 deg from the pointing. Trigger n has
0.2 + n / 1000 TeV. Every tenth is a pedestal. Of the others, those with n divisible by 3 come from
the Crab, and the rest from the opposite side of the pointing. `dl3.fits.gz` has the first alone.
"""

from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.coordinates import AltAz, SkyCoord
from astropy.io import fits
from astropy.table import vstack
from astropy.time import Time
from astropy.utils import iers
from ctapipe_io_lst.constants import LST1_LOCATION
from lstchain.high_level.hdu_table import create_event_list, fill_reco_altaz_w_expected_pos
from lstchain.io.io import read_data_dl2_to_QTable, write_dl2_dataframe
from lstchain.reco.utils import radec_to_camera, reco_source_position_sky
from pyirf.io import create_aeff2d_hdu, create_energy_dispersion_hdu

iers.conf.auto_download = False
iers.conf.auto_max_age = None
FOLDER = Path(__file__).parent
CRAB = SkyCoord(83.6331, 22.0145, unit="deg")
FOCAL_LENGTH = 28 * u.m

n = np.arange(600)
time = Time(1606010400 + n / 10, format="unix")
pointing = SkyCoord(83.6331, 22.4145, unit="deg").transform_to(
    AltAz(obstime=time, location=LST1_LOCATION)
)
crab = radec_to_camera(CRAB, time, pointing.alt, pointing.az, FOCAL_LENGTH)
side = np.where(n % 3 == 0, 1, -1)
x, y = side * crab.x, side * crab.y
direction = reco_source_position_sky(x, y, 0 * x, 0 * y, FOCAL_LENGTH, pointing.alt, pointing.az)
columns = {
    "obs_id": 2965,
    "event_id": n + 1,
    "tel_id": 1,
    "dragon_time": time.unix,
    "event_type": np.where(n % 10 == 9, 2, 32),
    "is_good_event": True,
    "mc_energy": -1.0,
    "alt_tel": pointing.alt.rad.astype(np.float32),
    "az_tel": pointing.az.rad.astype(np.float32),
    "reco_alt": direction.alt.rad,
    "reco_az": direction.az.rad,
    "reco_energy": 0.2 + n / 1000,
    "gammaness": 0.9,
    "expected_src_x": x.value,
    "expected_src_y": y.value,
}
(dl2 := FOLDER / "dl2.h5").unlink(missing_ok=True)
write_dl2_dataframe(pd.DataFrame(columns), dl2)


def write_dl3(name, events, **cut):
    energy, offset = np.geomspace(0.01, 100, 21) * u.TeV, [0.3, 0.5] * u.deg
    migra, dispersion = np.geomspace(0.5, 2, 6), np.zeros((20, 5, 1))
    dispersion[:, 2] = 1 / np.diff(migra)[2]
    hdus = [
        fits.PrimaryHDU(),
        *create_event_list(events, 2965, "Crab", CRAB, 57.0, 60.0, parameters),
        create_aeff2d_hdu(np.full((20, 1), 1e5) * u.m**2, energy, offset, **cut),
        create_energy_dispersion_hdu(
            dispersion, energy, migra, offset, extname="ENERGY DISPERSION"
        ),
    ]
    fits.HDUList(hdus).writeto(FOLDER / name, overwrite=True)


showers, parameters = read_data_dl2_to_QTable(dl2)
showers = showers[showers["event_type"] == 32]
from_the_crab = (showers["event_id"] - 1) % 3 == 0
write_dl3("dl3.fits.gz", showers[from_the_crab], RAD_MAX=0.2)

assumed = vstack(
    [fill_reco_altaz_w_expected_pos(showers[s]) for s in (from_the_crab, ~from_the_crab)]
)
assumed.sort("event_id")
write_dl3("source_dependent.fits.gz", assumed, RAD_MAX=0.1, AL_CUT=10.0)
