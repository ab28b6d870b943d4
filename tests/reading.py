"""Calling the readers with a configuration given in place."""

from functools import reduce

import msgspec

from flarewatch.config import Config
from flarewatch.data.messages import Events, joined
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
