"""Nights on a whole field of view, whose events have directions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.grid import TYPICAL_INDEX
from csea.sphere import project, unproject
from flarewatch.data.messages import Message, RunStart, StreamKey
from flarewatch.simulation import telescope
from flarewatch.simulation.camera import Camera, field_response
from flarewatch.simulation.night import Flare, Night, Source, recorded, run_messages, signal_rates
from flarewatch.simulation.samples import LOG10_ENERGY, binned_rates, draw
from flarewatch.simulation.spectra import power_law

FIELD_ROTATION = np.radians(15) / 3600  # per second; turns the gradient across the sky
SIGMAS_IN_EXTENT = 1.51  # 68% of a Gaussian in the plane
WOBBLE_DIRECTIONS = ((0, 1), (0, -1), (1, 0), (-1, 0))
USUAL_CAMERA = Camera()


class Star(NamedTuple):
    """A bright star, around which the camera loses the part `depth` of its events."""

    ra: float
    dec: float
    width: float = 0.12  # deg, of a Gaussian
    depth: float = 0.8


class Cloud(NamedTuple):
    """It dims all showers, which raises the threshold. Times are as in `Flare`."""

    start: float
    length: float
    transmission: float = 0.6


class RateJump(NamedTuple):
    """The background alone is `factor` times as high, as after a change of the trigger."""

    start: float
    length: float
    factor: float = 6.0


@dataclass(frozen=True)
class Field:
    """A patch of sky, and how it is observed; angles in degrees.

    Attributes:
        sources: Each needs `ra` and `dec`; the field sets their background and zenith angle. The
            first is the target, which names the stream. The others are announced nowhere.
        wobble: The pointing lies this far from the target, on another side in each run.
        background: Cosmic rays a second that pass the gamma cut in the whole field, overhead.
        gradient: Of the background's logarithm, per degree towards the zenith.
        response: Whether runs whose events have an `energy` announce their response.
    """

    sources: Sequence[Source] = (Source(ra=150.0, dec=-30.0),)
    wobble: float = 0.5
    background: float = 5.0
    zenith: Sequence[float] = (20.0,)
    gradient: float = 0.05
    stars: Sequence[Star] = ()
    clouds: Sequence[Cloud] = ()
    jumps: Sequence[RateJump] = ()
    camera: Camera = USUAL_CAMERA
    response: bool = True

    def __post_init__(self) -> None:
        if not self.sources or any(s.ra is None or s.dec is None for s in self.sources):
            raise ValueError("a field needs a target, and each source its ra and dec")


def simulate_field(
    field: Field | None = None, night: Night | None = None, seed: int = 0
) -> list[Message]:
    """The `RunStart`, `Events` and `RunStop` messages of a night on one field, in time order."""
    field, night = field or Field(), night or Night()
    return [
        message
        for run in range(night.runs)
        for message in _run(field, night, run, np.random.default_rng([seed, run]))
    ]


def _run(field: Field, night: Night, run: int, rng: np.random.Generator) -> list[Message]:
    target, camera = field.sources[0], field.camera
    east, north = field.wobble * np.array(WOBBLE_DIRECTIONS[run % len(WOBBLE_DIRECTIONS)])
    ra, dec = map(float, unproject(east, north, *_position(target)))
    showers = _showers(field, night, run, (ra, dec), rng)
    _, _, x, y = showers
    kept = np.hypot(x, y) < camera.radius
    for star in field.stars:
        star_x, star_y = project(star.ra, star.dec, ra, dec)
        lost = star.depth * np.exp(-0.5 * (np.hypot(x - star_x, y - star_y) / star.width) ** 2)
        kept &= rng.random(len(x)) >= lost
    seconds, log10_energy, x, y = showers[:, kept]

    stream = StreamKey(target.telescope, target.target)
    zenith, passes = night.zenith(field.zenith, seconds), np.ones(len(x), bool)
    events = recorded(stream, night, run, night.start + seconds, log10_energy, zenith, passes, rng)
    event_ra, event_dec = unproject(x, y, ra, dec)
    response = None
    if field.response and not night.features:
        zeniths = night.run_zeniths(field.zenith, run)
        rate = float(_cosmic_rays(field, zeniths, camera.radius).sum(axis=1).mean())
        response = field_response(camera, tuple(zeniths), rate)
    opening = RunStart(
        stream,
        night.first_run + run,
        night.run_start(run),
        night.live_fraction,
        ra=target.ra,
        dec=target.dec,
        pointing_ra=ra,
        pointing_dec=dec,
        field=response,
    )
    timed = run_messages(opening, replace(events, ra=event_ra, dec=event_dec), night)
    return [message for _, message in timed]


def _showers(
    field: Field, night: Night, run: int, pointing: tuple[float, float], rng: np.random.Generator
) -> Floats:
    """Four rows: seconds into the night, apparent log10 energy, and degrees east and north."""
    changing: list[Cloud | RateJump | Flare] = [*field.clouds, *field.jumps]
    changing += [flare for source in field.sources for flare in source.flares]
    middles, lengths = night.steps(
        run, [t for c in changing for t in (c.start, c.start + c.length)]
    )
    zenith, camera = night.zenith(field.zenith, middles), field.camera
    dimming, jump = np.zeros(len(middles)), np.ones(len(middles))
    for cloud in field.clouds:
        dimming[_during(cloud, middles)] += np.log10(cloud.transmission)
    for change in field.jumps:
        jump[_during(change, middles)] *= change.factor
    apparent = LOG10_ENERGY + dimming[:, None]
    clear = telescope.effective_area(LOG10_ENERGY, zenith[:, None])
    exposure = telescope.effective_area(apparent, zenith[:, None]) / clear
    exposure *= lengths[:, None] * night.live_fraction

    def drawn(rates: Floats) -> tuple[Floats, Floats]:
        expected = rates * exposure
        n = int(rng.poisson(expected.sum()))
        step, log10_energy = draw(expected, n, rng) if n else (np.zeros(0, int), np.zeros(0))
        return middles[step] + lengths[step] * (rng.random(n) - 0.5), log10_energy + dimming[step]

    seconds, log10_energy = drawn(_cosmic_rays(field, zenith) * jump[:, None])
    width, turn = camera.acceptance_width(log10_energy), FIELD_ROTATION * seconds
    # An exponential gradient moves a Gaussian without changing its shape.
    shift = field.gradient * width**2 * np.array([np.sin(turn), np.cos(turn)])
    parts = [[seconds, log10_energy, *rng.normal(shift, width)]]
    for source in field.sources:
        place = np.array(project(*_position(source), *pointing))
        rates = signal_rates(replace(source, zenith=field.zenith), night, middles)
        seconds, log10_energy = drawn(rates * camera.acceptance(np.hypot(*place), LOG10_ENERGY))
        true = rng.normal(place[:, None], source.extent / SIGMAS_IN_EXTENT, (2, len(seconds)))
        parts.append([seconds, log10_energy, *(true + camera.scatter(log10_energy, rng))])
    return np.concatenate(parts, axis=1)


def _cosmic_rays(field: Field, zenith: Floats, radius: float = np.inf) -> Floats:
    """Events a second within `radius` of the pointing, by zenith angle (rows) and true bin."""

    def within(radius: float, zenith: Floats) -> Floats:
        inside = 1 - field.camera.acceptance(radius, LOG10_ENERGY)
        solid_angle = inside * field.camera.acceptance_width(LOG10_ENERGY) ** 2
        return binned_rates(power_law(TYPICAL_INDEX), zenith) * solid_angle

    overhead = within(field.camera.radius, np.zeros(1)).sum()
    return within(radius, zenith) * field.background / overhead


def _during(change: Cloud | RateJump, seconds: Floats) -> Integers:
    return np.flatnonzero((seconds >= change.start) & (seconds < change.start + change.length))


def _position(source: Source) -> tuple[float, float]:
    assert source.ra is not None and source.dec is not None
    return source.ra, source.dec
