"""Calling the readers with a configuration given in place."""

from functools import reduce

import msgspec
import numpy as np

from csea import grid
from csea.response import CELL_EDGES
from flarewatch.config import Config
from flarewatch.data.messages import Events, RunStart, joined
from flarewatch.io.readers import read_messages
from nights import run


def read(*paths, features=(), **sections):
    return list(read_messages(paths, msgspec.convert(sections, Config), features))


def analysed(*paths, **sections):
    """The records of these files."""
    return run(read(*paths, **sections), msgspec.convert(sections, Config))


def events_by_stream(messages):
    batches = {}
    for message in messages:
        if isinstance(message, Events) and len(message):
            batches.setdefault(message.stream, []).append(message)
    return {stream: reduce(joined, parts) for stream, parts in batches.items()}


def only_events(*paths, **options):
    (events,) = events_by_stream(read(*paths, **options)).values()
    return events


def safe_range(start):
    rows = np.flatnonzero(start.field.safe_cells(0.4))
    return 10 ** CELL_EDGES[[rows[0], rows[-1] + 1]]


def area(start, offset=0.4, radius=None):
    """In m2, at 1 TeV."""
    return start.field.matrix(offset, radius)[:, np.searchsorted(grid.CENTERS, 0)].sum() / 1e4


def starts(messages):
    return [message for message in messages if isinstance(message, RunStart)]
