"""Small DL3 files with known content, laid out as the GADF specification says."""

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits

TARGET = SkyCoord(83.6331, 22.0145, unit="deg")
ENERGY_EDGES = np.geomspace(0.1, 100, 31)
AREA = 1e5  # m2
TSTART = 4.0e8


def table(name, axes, header=None, **columns):
    """One row of arrays. `axes` maps a name to its edges and unit; a column is (values, unit)."""
    for axis, (edges, unit) in axes.items():
        columns |= {f"{axis}_LO": (edges[:-1], unit), f"{axis}_HI": (edges[1:], unit)}
    fields = []
    for title, (values, unit) in columns.items():
        values = np.asarray(values, float)
        dim = str(values.shape[::-1]).replace(" ", "") if values.ndim > 1 else None
        fields.append(fits.Column(title, f"{values.size}D", unit, dim=dim, array=values[None]))
    hdu = fits.BinTableHDU.from_columns(fields, name=name)
    hdu.header.update(header or {})
    return hdu


def response_axes(offsets=(0.3, 0.5)):
    return {"ENERG": (ENERGY_EDGES, "TeV"), "THETA": (offsets, "deg")}


def aeff(offsets=(0.3, 0.5), **header):
    area = np.full((len(offsets) - 1, 30), AREA)
    header = {"HDUCLAS3": "POINT-LIKE", "RAD_MAX": 0.1} | header
    header = {key: value for key, value in header.items() if value is not None}
    return table("EFFECTIVE AREA", response_axes(offsets), header, EFFAREA=(area, "m2"))


def edisp(scale=1.0):
    """Measured energies are 0.9 to 1.1 of the true ones."""
    matrix = np.zeros((1, 20, 30))
    matrix[:, 9:11] = 5 * scale
    axes = response_axes() | {"MIGRA": (np.linspace(0, 2, 21), None)}
    return table("ENERGY DISPERSION", axes, MATRIX=(matrix, None))


def pointing(offset=0.4):
    return TARGET.directional_offset_by(30 * u.deg, offset * u.deg)


def even_field(n=3000, seed=0, radius=1.0, at=None):
    """Arguments of `write_run` for a flat background around the pointing."""
    rng, at = np.random.default_rng(seed), pointing() if at is None else at
    turn, offset = rng.uniform(0, 360, n), radius * np.sqrt(rng.random(n))
    sky = at.directional_offset_by(turn * u.deg, offset * u.deg)
    return {"sky": sky, "time": np.sort(rng.uniform(0, 1000, n)), "at": at}


def write_run(path, responses=None, *, sky=None, time=None, energy=1.0, gti=None, **header):
    """A run of 1,000 s. A header keyword of None is left out."""
    time = TSTART + np.asarray(np.arange(10, 1000, 10.0) if time is None else time)
    sky, at = TARGET if sky is None else sky, header.pop("at", pointing())
    values = {"TIME": time, "RA": sky.ra.deg, "DEC": sky.dec.deg, "ENERGY": energy}
    units = {"TIME": "s", "RA": "deg", "DEC": "deg", "ENERGY": header.pop("unit", "TeV")}
    events = fits.BinTableHDU.from_columns(
        [
            fits.Column(name, "D", units[name], array=np.broadcast_to(column, time.shape))
            for name, column in values.items()
        ],
        name="EVENTS",
    )
    header = {
        "OBS_ID": 1,
        "TELESCOP": "MAGIC",
        "OBJECT": "CrabNebula",
        "RA_PNT": at.ra.deg,
        "DEC_PNT": at.dec.deg,
        "TSTART": TSTART,
        "TSTOP": TSTART + 1000,
        "DEADC": 0.9,
        "MJDREFI": 52706,
        "MJDREFF": 0.0,
        "TIMESYS": "UTC",
    } | header
    events.header.update({key: value for key, value in header.items() if value is not None})
    start, stop = TSTART + np.array(gti or [(0, 1000)], float).T
    good = fits.BinTableHDU.from_columns(
        [fits.Column("START", "D", "s", array=start), fits.Column("STOP", "D", "s", array=stop)],
        name="GTI",
    )
    responses = [aeff(), edisp()] if responses is None else responses
    fits.HDUList([fits.PrimaryHDU(), events, good, *responses]).writeto(path)
    return path
