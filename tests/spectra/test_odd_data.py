import json

import msgspec
import numpy as np
import pytest

from csea.response import FACE_VALUE, Response
from datasets import assuming, conditions, flux_of
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.spectra import SlidingWindows, Spectra
from nights import T0


def odd_conditions(rng, name):
    """From one usable cell to all."""
    first, matrix = rng.integers(10, 75), conditions(rng.choice([0.0, 60.0])).response.matrix.copy()
    matrix[:first] = matrix[first + rng.choice([1, 2, 5, 100]) :] = 0
    return Conditions(name, Response.from_area(matrix))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_counts_give_finite_records(seed):
    rng = np.random.default_rng(seed)
    alpha, spectra = rng.choice([0.02, 0.2, 1, 5]), Spectra(SlidingWindows(60, 60))
    has_off = rng.random() < 0.8
    given = assuming(flux_of(10 ** rng.uniform(-3, 3)))._replace(alpha=alpha if has_off else None)
    for minute in range(8):
        if minute % 4 == 0:
            name = f"run {minute}"
            now = odd_conditions(rng, name) if seed % 4 else Conditions("as is", FACE_VALUE)
        lumpy = (
            rng.gamma(rng.choice([0.01, 0.3, 30]), size=(2, len(now.usable))) + 1e-99
        ) * now.usable
        means = lumpy / lumpy.sum(axis=1, keepdims=True) * 10 ** rng.uniform(-1, 6, (2, 1))
        counts, start = rng.poisson(means) * [[1], [has_off]], T0 + 60 * minute
        piece = OnOffDataset.of_slice(start, start + 60, counts, alpha, 60, now)
        spectra.update(name, piece)
        spectra.test_shape(piece, given)
        found = [
            spectra.compare_window(stop, given) for stop in spectra.close_windows(start + 60, name)
        ]
        if minute % 4 == 3:
            found.append(spectra.end_run(name, given))
        for comparison in found:
            fields = comparison.record_fields() | {"counts": None}
            json.dumps(msgspec.to_builtins(fields), allow_nan=False)
            if fields["flux"] is not None:
                assert (fields["flux_upper_limit"] or np.inf) > fields["flux"] >= 0
        assert np.isfinite(spectra.test.statistic).all()
