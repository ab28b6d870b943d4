"""The engine: messages in, records out. It has no clock, socket or file.

Equal input gives equal records, however the events are batched: a replay equals the live run.
"""

from flarewatch.engine.engine import MAX_NAME_LENGTH, MAX_STREAMS, Engine
from flarewatch.engine.settings import FIELD

__all__ = ["FIELD", "MAX_NAME_LENGTH", "MAX_STREAMS", "Engine"]
