"""Which columns of a simulation table are features, when nobody has named them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from csea.arrays import Floats

NO_IMAGE_PARAMETER = re.compile(
    r"""
    # What only a simulation knows
      corsika | ceres | (^|_)(mc|true|truth|sim|simulated|thrown)(_|$) | ^mmc | ^incident_angle
    | (^|_)weights?$ | ^disp_ | ^src_[xy]$
    # What another model has predicted
    | energy | ^(log(10)?_?)?e$ | gammaness | hadronness | prediction | (^|_)reco(_|$)
    # When, where and which
    | ^(event_|trigger_|unix_|dragon_|ucts_|tib_)?time(stamp)?$ | ^unix_?time | mjd | ^night$
    | (^|_)(id|index|idx|type)$ | ^(event|run|obs)(_?(num|number|no|id))?$ | ^unnamed | ^_?$
    | (^|_)level_\d+_*$ | ^row_?(num|number|names?)?$ | ^_\d+$  # row labels of pandas and R
    | ^(region|on|telescope|target|ra|dec|az|azimuth|theta(2|_deg.*)?|(sin_)?az_tel)$
    | ^source_position_ | pointing_position_az | ^az_?pointing
    """,
    re.VERBOSE,
)
"""Matches the names, in snake case, of columns that are no features unless asked for."""

MAX_DEFAULT_FEATURES = 24
MAX_MISSING_SHARE = 0.1
MIN_RISING_SHARE = 0.9
COPY_CORRELATION = 0.999


def default_features(
    table: Mapping[str, Any], log10_energy: Floats, taken: Sequence[Floats] = ()
) -> dict[str, Floats]:
    """The numeric columns that an observation would have too; of very many, the most relevant.

    A copy of the true energy or of a column in `taken`, in whatever unit or scale, is none.
    """
    candidates = {
        name: column.astype(float, copy=False)
        for name, column in table.items()
        if column.dtype.kind in "fiub"
        and not NO_IMAGE_PARAMETER.search(_snake_case(name))
        and _varies(column)
        and not any(_is_copy(column, other) for other in (log10_energy, *taken))
    }
    if len(candidates) <= MAX_DEFAULT_FEATURES:
        return candidates

    from csea.regression.relevance import relevance

    rows = _sample(len(log10_energy))
    X = np.column_stack([column[rows] for column in candidates.values()])
    X[~(np.abs(X) < 1e30)] = np.nan
    shares = relevance(X, log10_energy[rows], np.ones(len(X)), np.random.RandomState(0), 20)
    best = np.argsort(-shares, kind="stable")[:MAX_DEFAULT_FEATURES]
    return {name: column for i, (name, column) in enumerate(candidates.items()) if i in best}


def _varies(column: Floats) -> bool:
    """False if it is often missing, constant or a row number."""
    values = column[np.isfinite(column)].astype(float)
    if len(values) < (1 - MAX_MISSING_SHARE) * len(column):
        return False
    # Row numbers start again where tables were joined.
    row_number = (
        np.mean(np.diff(values) > 0) > MIN_RISING_SHARE and (values == values.round()).all()
    )
    return bool(np.ptp(values) > 0 and not row_number)


def _is_copy(column: Floats, other: Floats) -> bool:
    pair = np.array([values[_sample(len(column))] for values in (column, other)], float)
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    if pair.shape[1] < 10 or not np.ptp(pair, axis=1).all():
        return False
    ranks = np.array([np.searchsorted(np.sort(values), values) for values in pair])
    return np.abs(np.corrcoef(ranks)).min() > COPY_CORRELATION


def _sample(length: int) -> slice:
    return slice(None, None, length // 10_000 + 1)


def _snake_case(name: str) -> str:
    name = re.sub(r"\s*[\[(].*", "", name.strip())  # a unit
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])|(?<=MC)(?=[A-Z][a-z])", "_", name).lower()
