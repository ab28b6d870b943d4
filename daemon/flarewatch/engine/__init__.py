"""The engine: messages in, records out. It has no clock, socket or file.

Equal input gives equal records, however the events are batched: a replay equals the live run.
"""

from flarewatch.engine.engine import FIELD, MAX_NAME_LENGTH, MAX_STREAMS, Engine

__all__ = ["FIELD", "MAX_NAME_LENGTH", "MAX_STREAMS", "Engine"]
