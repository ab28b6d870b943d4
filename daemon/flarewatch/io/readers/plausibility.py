"""Refusing a table whose times, energies or directions are plainly in another unit."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from csea.arrays import Floats
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import EARLIEST_TIME, IMPLAUSIBLE_MEDIAN_ENERGY, LATEST_TIME
from flarewatch.io.readers.timescales import TIME_FORMATS, from_time_format

MIN_DIRECTIONS = 30
"""So many, all within a thousandth of the sky around (0, 0), are taken for a sign of radians."""


class Plausibility:
    """Counts over a whole file, so that the verdict does not depend on the order of its rows."""

    def __init__(self) -> None:
        self.possible_times = False
        self.rows = self.energies = self.high_energies = 0
        self.example_time = np.nan
        self.directions = 0
        self.like_radians = True

    def add(self, read: Callable[[str], Floats | None]) -> None:
        """`read` gives a batch's standard columns, and None for those that it lacks."""
        time, energy, ra, dec = map(read, ("time", "energy", "ra", "dec"))
        assert time is not None
        self.rows += len(time)
        if not self.possible_times:
            self.possible_times = bool(((time >= EARLIEST_TIME) & (time < LATEST_TIME)).any())
            self.example_time = np.fmax.reduce(time, initial=self.example_time)
        if energy is not None:
            self.energies += int(np.count_nonzero(energy > 0))
            self.high_energies += int(np.count_nonzero(energy > IMPLAUSIBLE_MEDIAN_ENERGY))
        if self.like_radians and ra is not None and dec is not None:
            known = (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
            ra, dec = (ra[known] + 180) % 360 - 180, dec[known]
            self.directions += len(ra)
            self.like_radians = bool(
                (np.abs(ra) <= 2 * np.pi).all() and (np.abs(dec) <= np.pi / 2).all()
            )

    def check(self, columns: Columns) -> None:
        if self.rows and not self.possible_times:
            raise InputError(f"no time lies between 1980 and 2100. {self._time_cure(columns)}")
        if 2 * self.high_energies > self.energies and not columns.energy_unit:
            raise InputError(
                f"most energies are above {IMPLAUSIBLE_MEDIAN_ENERGY:g} TeV, so they are probably "
                'in GeV. Set energy_unit = "GeV" under [columns].'
            )
        if self.like_radians and self.directions >= MIN_DIRECTIONS and not columns.direction_unit:
            raise InputError(
                "all directions are small enough to be in radians. "
                'Set direction_unit = "rad" or "deg" under [columns].'
            )

    def _time_cure(self, columns: Columns) -> str:
        time = self.example_time
        if configured := columns.time_format:
            return f'Check that they are in time_format = "{configured}".'
        cures = [
            f'{datetime.fromtimestamp(int(unix), UTC):%F} as {words} (set time_format = "{key}")'
            for key, (words, *_) in TIME_FORMATS.items()
            if EARLIEST_TIME <= (unix := from_time_format(np.array(time), key)) <= LATEST_TIME
        ]
        if cures:
            return f"{time:.15g} would be {' or '.join(cures)}; the key goes under [columns]."
        return f"Give Unix seconds or ISO 8601, not values such as {time:.15g}."
