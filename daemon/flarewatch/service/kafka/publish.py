"""Sending recorded events to the events topic."""

import heapq
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from flarewatch.config.service import Kafka
from flarewatch.data.messages import (
    EARLIEST_TIME,
    EndOfInput,
    Events,
    Message,
    RunStart,
    RunStop,
    StreamKey,
)
from flarewatch.service.kafka import client, wire
from flarewatch.service.kafka.topics import events_topic

UNCONFIRMED = 100  # the client buffers without limit
PACE_SECONDS = 0.2
LONGEST_PAUSE = 3600  # of event time; a longer one is daylight, and is skipped


def publish(messages: Iterable[Message], settings: Kafka) -> dict[StreamKey, int]:
    """Send the messages, end each stream, and return the number of events in each."""
    counts: dict[StreamKey, int] = defaultdict(int)
    sent: deque[client.Confirmation] = deque()
    with client.explained(settings):
        topics = events_topic(settings)
        producer = client.producer(settings)

        def send(message: Message) -> None:
            for value in wire.encode(message):
                sent.append(producer.send(topics["events"], value, wire.key_of(message.stream)))
                if len(sent) > UNCONFIRMED:
                    sent.popleft().get()

        for message in messages:
            send(message)
            counts[message.stream] += len(message) if isinstance(message, Events) else 0
        for stream in counts:
            send(EndOfInput(stream))
        for confirmation in sent:
            confirmation.get()
        producer.close()
    return counts


def paced(messages: Iterable[Message], speed: float) -> Iterator[Message]:
    """All streams side by side, `speed` times as fast as they were observed."""
    streams: dict[StreamKey, list[Message]] = defaultdict(list)
    for message in messages:
        streams[message.stream].append(message)
    timed = (_timed(stream, PACE_SECONDS * speed) for stream in streams.values())
    due, previous = time.monotonic(), -np.inf
    for moment, message in heapq.merge(*timed, key=lambda pair: pair[0]):
        if moment - previous <= LONGEST_PAUSE:
            due += (moment - previous) / speed
            time.sleep(max(0, due - time.monotonic()))
        previous = moment
        yield message


def _timed(messages: list[Message], step: float) -> Iterator[tuple[float, Message]]:
    """One stream's messages, cut at multiples of `step`, each with the time when it is complete."""
    clock = EARLIEST_TIME
    for message in messages:
        if isinstance(message, Events):
            yield (
                clock,
                Events(message.stream, np.empty(0), message.on[:0], dropped=message.dropped),
            )
            times = np.fmax.accumulate(np.fmax(message.time, clock))
            cuts = np.flatnonzero(np.diff(times // step, prepend=-1, append=-1))
            for start, stop in pairwise(cuts):
                clock = float(times[stop - 1])
                yield clock, message[start:stop]
        else:
            if isinstance(message, RunStart | RunStop):
                clock = max(clock, message.start if isinstance(message, RunStart) else message.stop)
            yield clock, message
