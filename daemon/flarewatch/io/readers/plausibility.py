"""Refusing a table whose times or energies are plainly in another unit."""

from datetime import UTC, datetime

import numpy as np

from csea.arrays import Floats
from flarewatch.config.columns import Columns
from flarewatch.data.errors import InputError
from flarewatch.data.messages import EARLIEST_TIME, IMPLAUSIBLE_MEDIAN_ENERGY, LATEST_TIME
from flarewatch.io.readers.timescales import TIME_FORMATS, from_time_format


class Plausibility:
    """A tally over a whole file, so that the verdict does not depend on the order of its rows."""

    def __init__(self) -> None:
        self.possible_times = False
        self.rows = self.energies = self.high_energies = 0
        self.example_time = np.nan

    def add(self, time: Floats, energy: Floats | None) -> None:
        self.rows += len(time)
        if not self.possible_times:
            self.possible_times = bool(((time >= EARLIEST_TIME) & (time < LATEST_TIME)).any())
            self.example_time = np.fmax.reduce(time, initial=self.example_time)
        if energy is not None:
            self.energies += int(np.count_nonzero(energy > 0))
            self.high_energies += int(np.count_nonzero(energy > IMPLAUSIBLE_MEDIAN_ENERGY))

    def check(self, columns: Columns) -> None:
        if self.rows and not self.possible_times:
            raise InputError(f"no time lies between 1980 and 2100. {self._time_cure(columns)}")
        if 2 * self.high_energies > self.energies and not columns.energy_unit:
            raise InputError(
                f"most energies are above {IMPLAUSIBLE_MEDIAN_ENERGY:g} TeV, so they are probably "
                'in GeV. Set energy_unit = "GeV" under [columns].'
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
